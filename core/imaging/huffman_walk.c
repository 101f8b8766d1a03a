/* Follows every Huffman code of an ordinary JPEG to the end of its last block, keeping no coefficient.
 *
 * Not needing the values, it takes several codes per table look-up, which a decoder cannot. It only ever
 * vouches for a file: whatever is unusual or wrong gets "no", and libjpeg then has the last word.
 */
#include "huffman_walk.h"

#include <stdlib.h>
#include <string.h>

enum { SOF0 = 0xC0, SOF1 = 0xC1, DHT = 0xC4, RST0 = 0xD0, SOI = 0xD8, EOI = 0xD9 };
enum { SOS = 0xDA, DQT = 0xDB, DRI = 0xDD, APP0 = 0xE0, APP15 = 0xEF, COM = 0xFE };
enum { DC, AC };
enum { LONGEST_CODE = 16, COEFFICIENTS = 64, MOST_MCU_BLOCKS = 6, TABLE_SLOTS = 4 };

/* Wider tables cost more to build, for each file, than they save. */
#define WINDOW 11
/* A block is 64 codes of at most 31 bits, so the end of the data need only be tested between blocks. */
#define SLACK 320

/* A step is one or more codes: bits in the low byte, coefficients above. Steps add up. The two flags
 * count as more coefficients than a block has, so that one comparison finds every special case. */
typedef uint32_t Step;
enum { END_OF_BLOCK = 1 << 10, UNKNOWN = 1 << 11 };
#define STEP(bits, coefficients) ((Step)(bits) | (Step)(coefficients) << 8)
#define BITS(step) ((step) & 0xFF)
#define ADVANCE(step) ((step) >> 8)

typedef struct {
    const uint8_t *counts; /* Of the codes of each length, followed by their symbols. NULL if never defined. */
    int kind;
    bool built;
    /* For each width w up to WINDOW, from index 1 << w: what the next w bits are known to hold. */
    Step steps[2 << WINDOW];
} Table;

typedef struct {
    Table tables[2][TABLE_SLOTS];
    const uint8_t *frame;
    bool has_quantiser[TABLE_SLOTS];
    size_t mcus, restart_interval;
    int blocks;
    const Table *block_tables[MOST_MCU_BLOCKS][2];
} Picture;

static size_t big_endian16(const uint8_t *p) { return (size_t)p[0] << 8 | p[1]; }

static inline uint64_t big_endian64(const uint8_t *p)
{
    return (uint64_t)p[0] << 56 | (uint64_t)p[1] << 48 | (uint64_t)p[2] << 40 | (uint64_t)p[3] << 32 |
           (uint64_t)p[4] << 24 | (uint64_t)p[5] << 16 | (uint64_t)p[6] << 8 | p[7];
}

/* Tables */

/* A symbol's low half is the number of value bits after the code, and its high half the zeros skipped. */
static Step step_of(int kind, int length, uint8_t symbol)
{
    int size = symbol & 15, zeros = symbol >> 4;
    return STEP(length + size, kind == DC || size || zeros == 15 ? zeros + 1 : END_OF_BLOCK);
}

/* The one code at the top of `bits`. */
static Step single_step(const Table *table, uint64_t bits)
{
    const uint8_t *symbols = table->counts + LONGEST_CODE;
    uint32_t first = 0;
    for (int length = 1; length <= LONGEST_CODE; length++) {
        uint32_t count = table->counts[length - 1], rank = (uint32_t)(bits >> (64 - length)) - first;
        if (rank < count)
            return step_of(table->kind, length, symbols[rank]);
        symbols += count;
        first = (first + count) << 1;
    }
    return STEP(0, UNKNOWN);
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
    if (table->built)
        return true;
    if (!table->counts || !codes_are_valid(table))
        return false;
    for (int width = 0; width <= WINDOW; width++)
        if (table->kind == AC || width == 0 || width == WINDOW)
            fill_width(table, width);
    return table->built = true;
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
        picture->tables[kind][slot].counts = p + 1;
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
        picture->has_quantiser[slot] = true;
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
    picture->mcus = ((big_endian16(frame + 1) + 8 * down - 1) / (8 * down)) *
                    ((big_endian16(frame + 3) + 8 * across - 1) / (8 * across));
    for (int number = 0; number < frame[5]; number++) {
        const uint8_t *component = frame + 6 + 3 * number, *in_scan = p + 1 + 2 * number;
        int dc = in_scan[1] >> 4, ac = in_scan[1] & 15, quantiser = component[2];
        if (in_scan[0] != component[0] || (number && component[1] != 0x11))
            return false;
        if (dc >= TABLE_SLOTS || ac >= TABLE_SLOTS || quantiser >= TABLE_SLOTS || !picture->has_quantiser[quantiser])
            return false;
        if (!build(&picture->tables[DC][dc]) || !build(&picture->tables[AC][ac]))
            return false;
        for (size_t left = number ? 1 : across * down; left; left--, picture->blocks++) {
            picture->block_tables[picture->blocks][DC] = &picture->tables[DC][dc];
            picture->block_tables[picture->blocks][AC] = &picture->tables[AC][ac];
        }
    }
    return picture->mcus > 0;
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
        if (!is_fine)
            return NULL;
    }
    return NULL;
}

/* Coded data */

/* `bits` holds the next `count` bits at its top. */
typedef struct {
    const uint8_t *next;
    uint64_t bits;
    unsigned count;
} Stream;

/* Leaves at least 56 bits. */
static inline void refill(Stream *stream)
{
    stream->bits |= big_endian64(stream->next) >> stream->count;
    stream->next += (63 - stream->count) >> 3;
    stream->count |= 56;
}

static inline Step look_up(const Table *table, const Stream *stream)
{
    return table->steps[(1 << WINDOW) + (stream->bits >> (64 - WINDOW))];
}

static inline void take(Stream *stream, Step step)
{
    stream->bits <<= step & 63;
    stream->count -= BITS(step);
}

static inline bool walk_block(Stream *stream, const Table *dc, const Table *ac)
{
    refill(stream);
    Step step = look_up(dc, stream);
    if (ADVANCE(step) == UNKNOWN && ADVANCE(step = single_step(dc, stream->bits)) == UNKNOWN)
        return false;
    take(stream, step);
    for (unsigned done = 1;;) {
        /* Enough bits are left for this, so the look-up need not wait for the refill. */
        step = look_up(ac, stream);
        refill(stream);
        unsigned reached = done + ADVANCE(step);
        if (reached >= COEFFICIENTS) {
            if (reached == COEFFICIENTS || reached - END_OF_BLOCK < COEFFICIENTS)
                break;
            /* A long code, or a full block, whose last codes the step has run together with the next block's. */
            step = single_step(ac, stream->bits);
            reached = done + ADVANCE(step);
            if (reached == COEFFICIENTS || ADVANCE(step) == END_OF_BLOCK)
                break;
            if (reached > COEFFICIENTS)
                return false;
        }
        take(stream, step);
        done = reached;
    }
    take(stream, step);
    return true;
}

/* Whether `mcus` groups of blocks end in the very last byte. SLACK bytes follow `data`. */
static bool walk_interval(const Picture *picture, const uint8_t *data, size_t size, size_t mcus)
{
    Stream stream = {data, 0, 0};
    for (; mcus; mcus--) {
        for (int block = 0; block < picture->blocks; block++) {
            const Table *const *tables = picture->block_tables[block];
            if (stream.next > data + size + 8 || !walk_block(&stream, tables[DC], tables[AC]))
                return false;
        }
    }
    return (size_t)(stream.next - data) - stream.count / 8 == size;
}

/* Copies up to the next marker, with ff 00 as ff. Returns where that marker is, or NULL. */
static const uint8_t *unstuff(const uint8_t *p, const uint8_t *end, uint8_t *out, size_t *size)
{
    const uint8_t *found;
    for (*size = 0; (found = memchr(p, 0xFF, end - p)) && end - found >= 2; p = found + 2) {
        size_t length = found - p + !found[1];
        memcpy(out + *size, p, length);
        *size += length;
        if (found[1])
            return found;
    }
    return NULL;
}

static bool walk_scan(const Picture *picture, const uint8_t *p, const uint8_t *end, uint8_t *buffer)
{
    for (size_t left = picture->mcus, interval = 0; left; interval++, p += 2) {
        size_t size, mcus = picture->restart_interval;
        if (!mcus || mcus > left)
            mcus = left;
        left -= mcus;
        if (!(p = unstuff(p, end, buffer, &size)) || p[1] != (left ? RST0 + interval % 8 : EOI))
            return false;
        memset(buffer + size, 0, SLACK);
        if (!walk_interval(picture, buffer, size, mcus))
            return false;
    }
    return true;
}

bool walk_file(const uint8_t *data, size_t size)
{
    if (size < 2 || data[0] != 0xFF || data[1] != SOI)
        return false;
    Picture *picture = calloc(1, sizeof *picture);
    uint8_t *buffer = malloc(size + SLACK);
    bool is_whole = false;
    if (picture && buffer) {
        for (int slot = 0; slot < TABLE_SLOTS; slot++)
            picture->tables[AC][slot].kind = AC;
        const uint8_t *scan = read_segments(picture, data + 2, data + size);
        is_whole = scan && walk_scan(picture, scan, data + size, buffer);
    }
    free(picture);
    free(buffer);
    return is_whole;
}
