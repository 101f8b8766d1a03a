#include "jpeg_scan.h"

#include <string.h>

/* Tables */

int find_code(const Table *table, uint64_t bits, uint8_t *symbol)
{
    const uint8_t *symbols = table->counts + LONGEST_CODE;
    uint32_t first = 0;
    for (int length = 1; length <= LONGEST_CODE; length++) {
        uint32_t count = table->counts[length - 1], rank = (uint32_t)(bits >> (64 - length)) - first;
        if (rank < count) {
            *symbol = symbols[rank];
            return length;
        }
        symbols += count;
        first = (first + count) << 1;
    }
    return 0;
}

static bool codes_are_valid(const Table *table)
{
    const uint8_t *symbols = table->counts + LONGEST_CODE;
    uint32_t next = 0;
    for (int length = 1; length <= LONGEST_CODE; length++) {
        next = (next << 1) + table->counts[length - 1];
        if (next >= 1u << length) /* No code may be all ones. */
            return false;
        for (int left = table->counts[length - 1]; left; left--)
            if (*symbols++ > 15 && table->kind == DC)
                return false;
    }
    return true;
}

/* Codes ascend, so they fill a width's entries in order. A narrower width says what follows each. */
static void fill_width(Table *table, int width)
{
    const uint8_t *symbols = table->counts + LONGEST_CODE;
    Step *entry = table->steps + (1 << width), *end = table->steps + (2 << width);
    for (int length = 1; length <= width; length++) {
        for (int left = table->counts[length - 1]; left; left--) {
            Step step = step_of(table->kind, length, *symbols++);
            bool is_last = table->kind == DC || ADVANCE(step) == END_OF_BLOCK || (int)BITS(step) >= width;
            size_t followers = (size_t)1 << (is_last ? 0 : width - BITS(step)), span = (size_t)1 << (width - length);
            for (size_t k = 0; k < span; k++)
                entry[k] = step + table->steps[followers + (k & (followers - 1))];
            entry += span;
        }
    }
    while (entry < end)
        *entry++ = width == WINDOW ? STEP(0, UNKNOWN) : 0;
}

static bool build(Table *table)
{
    if (table->is_defined && table->built_edition == table->edition)
        return true;
    if (!table->is_defined || !codes_are_valid(table))
        return false;
    for (int width = 0; width <= WINDOW; width++)
        if (table->kind == AC || width == 0 || width == WINDOW)
            fill_width(table, width);
    table->built_edition = table->edition;
    return true;
}

/* Segments */

static bool read_huffman_tables(Picture *picture, const uint8_t *p, const uint8_t *end)
{
    while (end - p > LONGEST_CODE) {
        int kind = *p >> 4, slot = *p & 15, symbols = 0;
        for (int length = 1; length <= LONGEST_CODE; length++)
            symbols += p[length];
        if (kind > AC || slot >= TABLE_SLOTS || symbols > 256 || end - p < 1 + LONGEST_CODE + symbols)
            return false;
        Table *table = &picture->tables[kind][slot];
        if (!table->edition || memcmp(table->counts, p + 1, LONGEST_CODE + symbols)) {
            memcpy(table->counts, p + 1, LONGEST_CODE + symbols);
            table->edition++;
        }
        table->kind = kind;
        table->is_defined = true;
        p += 1 + LONGEST_CODE + symbols;
    }
    return p == end;
}

static bool read_quantisers(Picture *picture, const uint8_t *p, const uint8_t *end)
{
    while (p < end) {
        int slot = *p & 15, size = 1 + COEFFICIENTS * (*p >> 4 ? 2 : 1);
        if (slot >= TABLE_SLOTS || end - p < size)
            return false;
        picture->quantisers[slot] = p;
        p += size;
    }
    return true;
}

/* Precision, height, width, the number of components, and for each its id, sampling and quantiser. */
static bool read_frame(Picture *picture, const uint8_t *p, const uint8_t *end)
{
    if (picture->frame || end - p < 6 || p[0] != 8 || (p[5] != 1 && p[5] != 3) || end - p != 6 + 3 * p[5])
        return false;
    picture->frame = p;
    return true;
}

/* The number of components, for each its id and tables, and then three bytes that only progressive files vary. */
static bool read_scan_header(Picture *picture, const uint8_t *p, const uint8_t *end)
{
    const uint8_t *frame = picture->frame;
    if (!frame || end - p != 4 + 2 * frame[5] || p[0] != frame[5] || memcmp(end - 3, "\x00\x3F\x00", 3))
        return false;
    size_t across = frame[7] >> 4, down = frame[7] & 15;
    if (across < 1 || across > 2 || down < 1 || down > 2)
        return false;
    if (frame[5] == 1) /* A lone component's blocks are not grouped. */
        across = down = 1;
    picture->height = big_endian16(frame + 1);
    picture->width = big_endian16(frame + 3);
    picture->mcus_down = (picture->height + 8 * down - 1) / (8 * down);
    picture->mcus_across = (picture->width + 8 * across - 1) / (8 * across);
    picture->component_count = frame[5];
    for (int number = 0; number < frame[5]; number++) {
        const uint8_t *component = frame + 6 + 3 * number, *in_scan = p + 1 + 2 * number;
        int dc = in_scan[1] >> 4, ac = in_scan[1] & 15, quantiser = component[2];
        if (in_scan[0] != component[0] || (number && component[1] != 0x11))
            return false;
        if (dc >= TABLE_SLOTS || ac >= TABLE_SLOTS || quantiser >= TABLE_SLOTS || !picture->quantisers[quantiser])
            return false;
        if (!build(&picture->tables[DC][dc]) || !build(&picture->tables[AC][ac]))
            return false;
        picture->components[number] =
            (Component){picture->quantisers[quantiser], number ? 1 : (int)across, number ? 1 : (int)down, {dc, ac}};
        picture->may_not_be_ycc |= component[0] != frame[6] + number; /* Ids such as R, G, B name a colour space. */
    }
    return picture->height && picture->width;
}

/* Where the coded data start, or NULL. A segment is ff, its marker, a length that counts itself, and a body. */
static const uint8_t *read_segments(Picture *picture, const uint8_t *p, const uint8_t *end)
{
    while (end - p >= 4 && p[0] == 0xFF) {
        size_t length = big_endian16(p + 2);
        if (length < 2 || length > (size_t)(end - p - 2))
            return NULL;
        const uint8_t marker = p[1], *body = p + 4;
        p += 2 + length;
        bool is_fine = marker == COM || (marker >= APP0 && marker <= APP15);
        if (marker == SOS)
            return read_scan_header(picture, body, p) ? p : NULL;
        if (marker == DHT)
            is_fine = read_huffman_tables(picture, body, p);
        else if (marker == DQT)
            is_fine = read_quantisers(picture, body, p);
        else if (marker == SOF0 || marker == SOF1)
            is_fine = read_frame(picture, body, p);
        else if (marker == DRI && (is_fine = length == 4))
            picture->restart_interval = big_endian16(body);
        else if (marker == APP14) /* Adobe's, whose twelfth byte names the colour space. */
            picture->may_not_be_ycc |= p - body < 12 || body[11] != 1;
        if (!is_fine)
            return NULL;
    }
    return NULL;
}

const uint8_t *read_picture(Picture *picture, const uint8_t *data, size_t size)
{
    if (size < 2 || data[0] != 0xFF || data[1] != SOI)
        return NULL;
    for (int slot = 0; slot < TABLE_SLOTS; slot++) {
        picture->tables[DC][slot].is_defined = picture->tables[AC][slot].is_defined = false;
        picture->quantisers[slot] = NULL;
    }
    picture->frame = NULL;
    picture->may_not_be_ycc = false;
    picture->restart_interval = 0;
    return read_segments(picture, data + 2, data + size);
}

/* Coded data */

const uint8_t *unstuff(const uint8_t *p, const uint8_t *end, uint8_t *out, size_t *size)
{
    const uint8_t *found;
    for (*size = 0; (found = memchr(p, 0xFF, end - p)) && end - found >= 2; p = found + 2) {
        size_t length = found - p + !found[1];
        memcpy(out + *size, p, length);
        *size += length;
        if (found[1]) {
            memset(out + *size, 0, SLACK);
            return found;
        }
    }
    return NULL;
}
