/* Follows every Huffman code of an ordinary JPEG to the end of its last block, keeping no coefficient.
 *
 * It only ever vouches for a file: whatever is unusual or wrong gets "no", and libjpeg then has the last word.
 */
#include "huffman_walk.h"

#include <stdlib.h>

#include "jpeg_scan.h"

static inline bool walk_block(Stream *stream, const Table *dc, const Table *ac)
{
    refill(stream);
    Step step = look_up(dc, stream);
    if (ADVANCE(step) == UNKNOWN && ADVANCE(step = single_step(dc, stream->bits)) == UNKNOWN)
        return false;
    take(stream, step);
    return walk_ac(stream, ac);
}

/* Whether `mcus` groups of blocks end in the very last byte. SLACK bytes follow `data`. */
static bool walk_interval(const Picture *picture, const uint8_t *data, size_t size, size_t mcus)
{
    const Table *tables[MOST_MCU_BLOCKS][2];
    int blocks = 0;
    for (const Component *each = picture->components; each < picture->components + picture->component_count; each++)
        for (int left = each->across * each->down; left; left--, blocks++)
            for (int kind = DC; kind <= AC; kind++)
                tables[blocks][kind] = &picture->tables[kind][each->slots[kind]];
    Stream stream = {data, 0, 0};
    for (; mcus; mcus--)
        for (int block = 0; block < blocks; block++)
            if (stream.next > data + size + 8 || !walk_block(&stream, tables[block][DC], tables[block][AC]))
                return false;
    return bytes_taken(&stream, data) == size;
}

static bool walk_scan(const Picture *picture, const uint8_t *p, const uint8_t *end, uint8_t *buffer)
{
    for (size_t left = picture->mcus_across * picture->mcus_down, interval = 0; left; interval++, p += 2) {
        size_t size, mcus = picture->restart_interval;
        if (!mcus || mcus > left)
            mcus = left;
        left -= mcus;
        if (!(p = unstuff(p, end, buffer, &size)) || p[1] != (left ? RST0 + interval % 8 : EOI))
            return false;
        if (!walk_interval(picture, buffer, size, mcus))
            return false;
    }
    return true;
}

bool walk_file(const uint8_t *data, size_t size)
{
    Picture *picture = calloc(1, sizeof *picture);
    uint8_t *buffer = malloc(size + SLACK);
    const uint8_t *scan = picture && buffer ? read_picture(picture, data, size) : NULL;
    bool is_whole = scan && walk_scan(picture, scan, data + size, buffer);
    free(picture);
    free(buffer);
    return is_whole;
}
