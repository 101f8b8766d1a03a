/* Decodes only the blocks of an ordinary JPEG that a window needs. It walks past those above and beside them, and
 * never looks at those below. libjpeg-turbo can skip rows and columns too, but decodes their codes one at a time.
 */
#include "jpeg_crop.h"

#include <string.h>

#include "inverse_dct.h"
#include "ycc_rows.h"

enum { LAST_OF_BLOCK = 128, NO_CODE = 255, LARGEST_SIDE = 65500, NARROWEST_SMOOTHED = 5 };

/* A run of zeros can lead up to 15 places past the block's end before that is noticed. */
static const uint8_t FROM_ZIGZAG[COEFFICIENTS + 16] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

/* One component, while it is decoded. */
typedef struct {
    const Table *tables[2];
    const Code *codes[2];
    uint32_t quantiser[COEFFICIENTS], dc;
    size_t across, down, stride;
    uint8_t *samples;
} Plane;

/* The groups of blocks that are kept: from the first row and column, up to the ends. */
typedef struct {
    size_t first_row, end_row, first_column, end_column;
} Region;

/* Codes */

static Code code_of(int kind, int length, uint8_t symbol)
{
    Step step = step_of(kind, length, symbol);
    return (Code){BITS(step), ADVANCE(step) == END_OF_BLOCK ? LAST_OF_BLOCK : ADVANCE(step), (1 << (symbol & 15)) - 1};
}

static const Code *codes_of(Codes *codes, const Table *table)
{
    if (codes->edition != table->edition) {
        const uint8_t *symbol = table->counts + LONGEST_CODE;
        Code *entry = codes->codes;
        for (int length = 1; length <= CODE_WINDOW; length++)
            for (int left = table->counts[length - 1]; left; left--) {
                Code code = code_of(table->kind, length, *symbol++);
                for (int span = 1 << (CODE_WINDOW - length); span; span--)
                    *entry++ = code;
            }
        while (entry < codes->codes + (1 << CODE_WINDOW))
            *entry++ = (Code){0, NO_CODE, 0};
        codes->edition = table->edition;
    }
    return codes->codes;
}

static __attribute__((noinline, cold)) Code long_code(const Table *table, uint64_t bits)
{
    uint8_t symbol;
    int length = find_code(table, bits, &symbol);
    return length ? code_of(table->kind, length, symbol) : (Code){0, NO_CODE, 0};
}

/* A value whose first bit is 0 is negative. */
static inline int take_value(Stream *stream, Code code)
{
    int value = (int)(stream->bits >> (-code.bits & 63)) & code.mask;
    stream->bits <<= code.bits;
    stream->count -= code.bits;
    return value - (code.mask & (2 * value - code.mask) >> 31);
}

static inline bool read_dc(Stream *stream, Plane *plane)
{
    refill(stream);
    Code code = plane->codes[DC][stream->bits >> (64 - CODE_WINDOW)];
    if (!code.bits && !(code = long_code(plane->tables[DC], stream->bits)).bits)
        return false;
    plane->dc += (uint32_t)take_value(stream, code);
    return true;
}

static inline bool read_ac(Stream *stream, const Plane *plane, int16_t *block)
{
    const Code *codes = plane->codes[AC];
    unsigned at = 0;
    while (at < COEFFICIENTS - 1) {
        /* Enough bits are left for this, so the look-up need not wait for the refill. */
        const Code *entry = codes + (stream->bits >> (64 - CODE_WINDOW));
        Code code = {entry->bits, entry->advance, entry->mask};
        refill(stream);
        if (__builtin_expect(code.advance >= LAST_OF_BLOCK, 0)) {
            if (code.advance == NO_CODE)
                code = long_code(plane->tables[AC], stream->bits);
            if (code.advance >= LAST_OF_BLOCK) {
                take_value(stream, code);
                return code.advance == LAST_OF_BLOCK;
            }
        }
        at += code.advance;
        block[FROM_ZIGZAG[at]] = (int16_t)take_value(stream, code);
    }
    return at == COEFFICIENTS - 1;
}

/* Blocks. Each of these two keeps the stream in registers, and `last` is the furthest that it may have read. */

static __attribute__((noinline)) bool pass_mcus(Stream *shared, const uint8_t *last, Plane *planes, int count,
                                                size_t mcus)
{
    Stream stream = *shared;
    for (; mcus; mcus--)
        for (Plane *plane = planes; plane < planes + count; plane++)
            for (size_t left = plane->across * plane->down; left; left--)
                if (stream.next > last || !read_dc(&stream, plane) || !walk_ac(&stream, plane->tables[AC]))
                    return false;
    *shared = stream;
    return true;
}

static __attribute__((noinline)) bool read_mcu(Stream *shared, const uint8_t *last, Plane *planes, int count,
                                               int16_t *block)
{
    Stream stream = *shared;
    for (Plane *plane = planes; plane < planes + count; plane++)
        for (size_t left = plane->across * plane->down; left; left--, block += COEFFICIENTS) {
            for (int part = 0; part < 4; part++)
                _mm256_storeu_si256((__m256i *)block + part, _mm256_setzero_si256());
            if (stream.next > last || !read_dc(&stream, plane) || !read_ac(&stream, plane, block))
                return false;
            block[0] = (int16_t)plane->dc;
        }
    *shared = stream;
    return true;
}

/* `row` and `column` count groups from the region's corner. */
static bool draw_mcu(const Plane *planes, int count, const int16_t *block, size_t row, size_t column)
{
    bool is_exact = true;
    for (const Plane *plane = planes; plane < planes + count; plane++)
        for (size_t y = row * plane->down; y < (row + 1) * plane->down; y++)
            for (size_t x = column * plane->across; x < (column + 1) * plane->across; x++, block += COEFFICIENTS)
                is_exact &=
                    inverse_dct(block, plane->quantiser, plane->samples + 8 * (y * plane->stride + x), plane->stride);
    return is_exact;
}

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* The groups from `mcu` up to `end`, which one stretch of coded data holds. */
static bool read_interval(const Picture *picture, Plane *planes, Region region, Stream *stream, const uint8_t *last,
                          size_t mcu, size_t end)
{
    const size_t across = picture->mcus_across;
    const int count = picture->component_count;
    for (int number = 0; number < count; number++)
        planes[number].dc = 0;
    while (mcu < end) {
        size_t row = mcu / across, column = mcu % across;
        if (row < region.first_row || column < region.first_column || column >= region.end_column) {
            size_t next_row = row < region.first_row ? region.first_row : row + (column >= region.end_column);
            size_t next = smaller(end, next_row * across + region.first_column);
            if (!pass_mcus(stream, last, planes, count, next - mcu))
                return false;
            mcu = next;
            continue;
        }
        for (; column < region.end_column && mcu < end; column++, mcu++) {
            _Alignas(32) int16_t blocks[MOST_MCU_BLOCKS * COEFFICIENTS];
            if (!read_mcu(stream, last, planes, count, blocks) ||
                !draw_mcu(planes, count, blocks, row - region.first_row, column - region.first_column))
                return false;
        }
    }
    return true;
}

/* libjpeg reads every marker, and refuses a file for a wrong one even below the window. `p` is at a marker. */
static bool only_restarts_follow(const uint8_t *p, const uint8_t *end)
{
    while (p && end - p >= 2 && (!p[1] || (p[1] & ~7) == RST0))
        p = memchr(p + 2, 0xFF, (size_t)(end - p - 2));
    return p && end - p >= 2 && p[1] == EOI;
}

static bool read_region(const Picture *picture, Plane *planes, Region region, const uint8_t *p, const uint8_t *end,
                        uint8_t *buffer)
{
    size_t needed = (region.end_row - 1) * picture->mcus_across + region.end_column;
    for (size_t mcu = 0, interval = 0;; interval++, p += 2) {
        size_t size, stop = picture->restart_interval ? smaller(needed, mcu + picture->restart_interval) : needed;
        Stream stream = {buffer, 0, 0};
        if (!(p = unstuff(p, end, buffer, &size)) ||
            !read_interval(picture, planes, region, &stream, buffer + size + 8, mcu, stop))
            return false;
        if ((mcu = stop) == needed)
            return bytes_taken(&stream, buffer) <= size && only_restarts_follow(p, end);
        if (bytes_taken(&stream, buffer) != size || p[1] != RST0 + interval % 8)
            return false;
    }
}

/* Pixels */

/* Colour at half the resolution is smoothed, so a pixel needs the colour of its neighbours too. */
static void groups_around(size_t start, size_t length, int blocks, size_t groups, size_t *first, size_t *end)
{
    size_t margin = blocks > 1, side = 8 * (size_t)blocks;
    *first = (start - smaller(start, margin)) / side;
    *end = smaller(groups, (start + length + margin + side - 1) / side);
}

static bool prepare_planes(Decoder *decoder, Region region, Plane *planes)
{
    const Picture *picture = &decoder->picture;
    size_t rows = region.end_row - region.first_row, columns = region.end_column - region.first_column;
    uint8_t *samples = reserve(&decoder->samples, rows * columns * MOST_MCU_BLOCKS * COEFFICIENTS);
    for (int number = 0; samples && number < picture->component_count; number++) {
        const Component *component = picture->components + number;
        Plane *plane = planes + number;
        for (int kind = DC; kind <= AC; kind++) {
            plane->tables[kind] = &picture->tables[kind][component->slots[kind]];
            plane->codes[kind] = codes_of(&decoder->codes[kind][component->slots[kind]], plane->tables[kind]);
        }
        const uint8_t *stored = component->quantiser;
        for (int at = 0; at < COEFFICIENTS; at++)
            plane->quantiser[FROM_ZIGZAG[at]] = *stored >> 4 ? big_endian16(stored + 1 + 2 * at) : stored[1 + at];
        plane->across = component->across, plane->down = component->down;
        plane->stride = 8 * plane->across * columns, plane->samples = samples;
        samples += 8 * plane->down * rows * plane->stride;
    }
    return samples;
}

/* `window` counts from the region's corner. The region has `height` rows and `width` columns of the picture. */
static const uint8_t *colour(Decoder *decoder, const Plane *planes, Window window, size_t height, size_t width)
{
    const size_t across = planes->across, down = planes->down, room = planes->stride + OVERRUN;
    uint8_t *memory = reserve(&decoder->pixels, 4 * room + 4 * window.height * window.width);
    if (!memory)
        return NULL;
    uint8_t *smoothed[2] = {memory + 2 * room, memory + 3 * room}, *pixels = memory + 4 * room, *out = pixels;
    for (size_t y = window.top; y < window.top + window.height; y++, out += 4 * window.width) {
        const uint8_t *luma = planes->samples + y * planes->stride + window.left, *chroma[2];
        if (decoder->picture.component_count == 1) {
            grey_row(out, luma, window.width);
            continue;
        }
        size_t near = y / down, far = down == 1 ? y : y % 2 ? smaller(near + 1, (height - 1) / 2) : near - (near > 0);
        for (int number = 0; number < 2; number++) {
            const Plane *plane = planes + 1 + number;
            const uint8_t *row = plane->samples + near * plane->stride, *other = plane->samples + far * plane->stride;
            if (across == 2)
                widen_row(smoothed[number], row, other, (width + 1) / 2, down == 2, (uint16_t *)memory);
            else if (down == 2)
                blend_rows(smoothed[number], row, other, width, y % 2);
            chroma[number] = (across * down > 1 ? smoothed[number] : row) + window.left;
        }
        colour_row(out, luma, chroma[0], chroma[1], window.width);
    }
    return pixels;
}

const uint8_t *decode_window(Decoder *decoder, const uint8_t *data, size_t size, Window window)
{
    Picture *picture = &decoder->picture;
    const uint8_t *scan = read_picture(picture, data, size);
    if (!scan || (picture->may_not_be_ycc && picture->component_count > 1))
        return NULL;
    if (picture->width < NARROWEST_SMOOTHED || picture->width > LARGEST_SIDE || picture->height > LARGEST_SIDE)
        return NULL;
    if (window.top >= picture->height || window.height - 1 >= picture->height - window.top ||
        window.left >= picture->width || window.width - 1 >= picture->width - window.left)
        return NULL;
    if (picture->mcus_across * picture->mcus_down > 4 * size) /* A block takes two bits at least. */
        return NULL;

    Region region;
    Plane planes[MOST_COMPONENTS];
    const int across = picture->components->across, down = picture->components->down;
    groups_around(window.top, window.height, down, picture->mcus_down, &region.first_row, &region.end_row);
    groups_around(window.left, window.width, across, picture->mcus_across, &region.first_column, &region.end_column);
    uint8_t *buffer = reserve(&decoder->coded, size + SLACK);
    if (!buffer || !prepare_planes(decoder, region, planes) ||
        !read_region(picture, planes, region, scan, data + size, buffer))
        return NULL;

    size_t top = 8 * down * region.first_row, left = 8 * across * region.first_column;
    window.top -= top, window.left -= left;
    return colour(decoder, planes, window, smaller(picture->height, 8 * down * region.end_row) - top,
                  smaller(picture->width, 8 * across * region.end_column) - left);
}

void release_decoder(Decoder *decoder)
{
    free(decoder->coded.memory);
    free(decoder->samples.memory);
    free(decoder->pixels.memory);
    decoder->coded = decoder->samples = decoder->pixels = (Scratch){0};
}
