/* Blurs, resizes, mirrors and normalises a crop in one pass over its rows.
 *
 * The arithmetic is that of OpenCV's 8-bit GaussianBlur and linear resize, so the result is what readers/resizing.py
 * gives, bit for bit.
 */
#include "crop_resize.h"

#include <immintrin.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

enum { MOST_TAPS = 31, BLUR_ONE = 256, WEIGHT_ONE = 2048, PIXEL = 4 };

typedef struct {
    int taps;
    uint16_t weights[MOST_TAPS];
} Blur;

/* An output's place between the source's pixel `first` and the next. */
typedef struct {
    int32_t first;
    int16_t weights[2];
} Sampling;

static bool make_blur(Blur *blur, size_t length, size_t side)
{
    double reduction = (double)length / (double)side, variance = (reduction * reduction - 1) / 6;
    if (2 * ceil(reduction) - 1 > MOST_TAPS)
        return false;
    blur->taps = variance < 0.01 ? 1 : reduction > 2 ? 2 * (int)ceil(reduction) - 1 : 3;
    if (blur->taps == 3)
        variance = -0.5 / log(variance / (2 - 2 * variance));
    int reach = blur->taps / 2, rest = BLUR_ONE;
    double bell[MOST_TAPS], total = 1, error = 0;
    for (int tap = 0; tap < reach; tap++)
        total += 2 * (bell[tap] = exp(-0.5 * (reach - tap) * (reach - tap) / variance));
    for (int tap = 0; tap < reach; tap++) { /* Each weight takes on the rounding error of the one before it. */
        double wanted = bell[tap] / total * BLUR_ONE + error;
        int weight = (int)lrint(wanted);
        blur->weights[tap] = blur->weights[blur->taps - 1 - tap] = (uint16_t)weight;
        error = wanted - weight, rest -= 2 * weight;
    }
    blur->weights[reach] = (uint16_t)rest;
    return (size_t)reach < length;
}

static inline Sampling sampling_of(size_t at, double scale, size_t length, bool stays_inside)
{
    float place = (float)(((double)at + 0.5) * scale - 0.5), first = floorf(place), share = place - first;
    if (stays_inside && (first < 0 || first >= (float)(length - 1)))
        first = first < 0 ? 0 : (float)(length - 1), share = 0;
    return (Sampling){(int32_t)first, {(int16_t)rintf((1 - share) * WEIGHT_ONE), (int16_t)rintf(share * WEIGHT_ONE)}};
}

static inline ptrdiff_t reflected(ptrdiff_t at, ptrdiff_t length)
{
    return at < 0 ? -1 - at : at >= length ? 2 * length - 1 - at : at;
}

static inline __m256i load(const void *from) { return _mm256_loadu_si256(from); }

/* With constant tap counts, the compiler unrolls the inner loops. `sums` has room for MOST_TAPS pixels on each side. */
static inline void blur_row_with(uint8_t *out, const uint8_t *const *rows, size_t width, const Blur *down,
                                 int down_taps, const Blur *across, int across_taps, uint16_t *sums)
{
    /* The sums are moved down by half their range, as the next step multiplies signed numbers. */
    for (size_t x = 0; x < PIXEL * width; x += 16) {
        __m256i sum = _mm256_set1_epi16(INT16_MIN);
        for (int tap = 0; tap < down_taps; tap++) {
            __m256i values = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)(rows[tap] + x)));
            sum = _mm256_add_epi16(sum, _mm256_mullo_epi16(values, _mm256_set1_epi16((int16_t)down->weights[tap])));
        }
        _mm256_storeu_si256((__m256i *)(sums + x), sum);
    }
    const int reach = across_taps / 2;
    for (ptrdiff_t step = 1, last = (ptrdiff_t)width - 1; step <= reach; step++) {
        memcpy(sums - PIXEL * step, sums + PIXEL * (step - 1), PIXEL * sizeof *sums);
        memcpy(sums + PIXEL * (last + step), sums + PIXEL * (last + 1 - step), PIXEL * sizeof *sums);
    }
    __m256i pairs[MOST_TAPS / 2 + 1];
    for (int tap = 0; tap < across_taps; tap += 2)
        pairs[tap / 2] =
            _mm256_set1_epi32(across->weights[tap] | (tap + 1 < across_taps ? across->weights[tap + 1] << 16 : 0));
    for (size_t x = 0; x < PIXEL * width; x += 16) {
        __m256i low = _mm256_set1_epi32((BLUR_ONE + 1) << 15), high = low;
        for (int tap = 0; tap < across_taps; tap += 2) {
            const uint16_t *from = sums + x + PIXEL * (tap - reach);
            __m256i one = load(from), next = tap + 1 < across_taps ? load(from + PIXEL) : one;
            low = _mm256_add_epi32(low, _mm256_madd_epi16(_mm256_unpacklo_epi16(one, next), pairs[tap / 2]));
            high = _mm256_add_epi32(high, _mm256_madd_epi16(_mm256_unpackhi_epi16(one, next), pairs[tap / 2]));
        }
        __m256i words = _mm256_packus_epi32(_mm256_srli_epi32(low, 16), _mm256_srli_epi32(high, 16));
        _mm_storeu_si128((__m128i *)(out + x),
                         _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
    }
}

static const uint8_t *blurred_row(uint8_t *out, const uint8_t *pixels, size_t y, size_t height, size_t width,
                                  const Blur *down, const Blur *across, uint16_t *sums)
{
    const uint8_t *rows[MOST_TAPS];
    for (int tap = 0; tap < down->taps; tap++)
        rows[tap] = pixels + PIXEL * width * (size_t)reflected((ptrdiff_t)y + tap - down->taps / 2, (ptrdiff_t)height);
    if (down->taps == 1 && across->taps == 1)
        return rows[0];
    const Blur own_down = *down; /* Nothing that the loops store can then change the weights. */
    if (down->taps == 3 && across->taps == 3)
        blur_row_with(out, rows, width, &own_down, 3, across, 3, sums);
    else
        blur_row_with(out, rows, width, &own_down, down->taps, across, across->taps, sums);
    return out;
}

/* Two outputs, from the two neighbouring pixels that each lies between. */
static inline __m256i two_samples(const uint8_t *row, const int32_t *firsts, const int32_t *weights)
{
    const __m256i by_channel = _mm256_setr_epi8(0, -1, 4, -1, 1, -1, 5, -1, 2, -1, 6, -1, -1, -1, -1, -1, /**/
                                                0, -1, 4, -1, 1, -1, 5, -1, 2, -1, 6, -1, -1, -1, -1, -1);
    __m256i pixels = _mm256_loadu2_m128i((const __m128i *)(row + firsts[2]), (const __m128i *)(row + firsts[0]));
    return _mm256_srai_epi32(_mm256_madd_epi16(_mm256_shuffle_epi8(pixels, by_channel), load(weights)), 4);
}

static void resize_row(int16_t *out, const uint8_t *row, const int32_t *firsts, const int32_t *weights, size_t side)
{
    for (size_t x = 0; x < side; x += 4) {
        __m256i even = two_samples(row, firsts + x, weights + PIXEL * x);
        __m256i odd = two_samples(row, firsts + x + 1, weights + PIXEL * x + 8);
        _mm256_storeu_si256((__m256i *)(out + PIXEL * x), _mm256_packs_epi32(even, odd));
    }
}

static void mix_rows(uint16_t *out, const int16_t *upper, const int16_t *lower, Sampling sampling, size_t side)
{
    __m256i of_upper = _mm256_set1_epi16(sampling.weights[0]), of_lower = _mm256_set1_epi16(sampling.weights[1]);
    for (size_t x = 0; x < PIXEL * side; x += 16) {
        __m256i sum = _mm256_add_epi16(_mm256_mulhi_epi16(load(upper + x), of_upper),
                                       _mm256_mulhi_epi16(load(lower + x), of_lower));
        sum = _mm256_srai_epi16(_mm256_add_epi16(sum, _mm256_set1_epi16(2)), 2);
        _mm256_storeu_si256((__m256i *)(out + x), _mm256_min_epu16(sum, _mm256_set1_epi16(255)));
    }
}

static inline void look_up_with(uint8_t *restrict out, const uint16_t *restrict row, const uint8_t *restrict tables,
                                size_t side, size_t pixel_step, size_t channel_step, size_t size)
{
#pragma GCC unroll 4
    for (size_t x = 0; x < side; x++)
        for (size_t channel = 0; channel < 3; channel++)
            memcpy(out + size * (x * pixel_step + channel * channel_step),
                   tables + size * (256 * channel + row[PIXEL * x + channel]), size);
}

static inline void write_row_with(const Slot *slot, size_t y, const uint16_t *row, size_t size)
{
    const size_t side = slot->side;
    if (slot->channels_first)
        look_up_with(slot->values + size * y * side, row, slot->tables, side, 1, side * side, size);
    else
        look_up_with(slot->values + size * y * side * 3, row, slot->tables, side, 3, 1, size);
}

/* Gathering into vectors is slower than these single moves. */
#if !defined(__clang__)
__attribute__((optimize("no-tree-vectorize")))
#endif
static void write_row(const Slot *slot, size_t y, const uint16_t *row)
{
    if (slot->value_size == 4)
        write_row_with(slot, y, row, 4);
    else if (slot->value_size == 2)
        write_row_with(slot, y, row, 2);
    else
        write_row_with(slot, y, row, 1);
}

bool resize_into(Slot slot, const uint8_t *pixels, size_t height, size_t width, Scratch *scratch)
{
    const size_t side = slot.side, padded = (side + 7) / 8 * 8,
                 blur_room = PIXEL * ((width + 7) / 8 * 8 + 4 * MOST_TAPS);
    Blur down, across;
    if (!make_blur(&down, height, side) || !make_blur(&across, width, side))
        return false;
    if (height == 2 * side && width == 2 * side) /* OpenCV has another routine for this. */
        return false;
    int32_t *weights = reserve(scratch, padded * (5 * sizeof(int32_t) + 3 * PIXEL * sizeof(int16_t)) + 3 * blur_room);
    if (!weights)
        return false;
    int32_t *firsts = weights + PIXEL * padded;
    int16_t *narrowed[2] = {(int16_t *)(firsts + padded), (int16_t *)(firsts + padded) + PIXEL * padded};
    uint16_t *mixed = (uint16_t *)(narrowed[1] + PIXEL * padded), *sums = mixed + PIXEL * padded;
    uint8_t *blurred = (uint8_t *)(sums + blur_room);

    const double x_scale = 1 / ((double)side / (double)width), y_scale = 1 / ((double)side / (double)height);
    for (size_t x = 0; x < padded; x++) {
        Sampling sampling = sampling_of(x >= side ? 0 : slot.is_mirrored ? side - 1 - x : x, x_scale, width, true);
        firsts[x] = PIXEL * sampling.first;
        /* Of each four outputs, the first and third share a vector. */
        for (size_t lane = 0, at = x / 4 * 4 + x % 2 * 2 + x / 2 % 2; lane < PIXEL; lane++)
            memcpy(weights + PIXEL * at + lane, sampling.weights, sizeof *weights);
    }
    size_t held[2] = {SIZE_MAX, SIZE_MAX}; /* The source's even and odd row that `narrowed` holds. */
    for (size_t y = 0; y < side; y++) {
        Sampling sampling = sampling_of(y, y_scale, height, false);
        size_t rows[2];
        for (int k = 0; k < 2; k++) {
            ptrdiff_t wanted = sampling.first + k;
            size_t row = rows[k] = wanted < 0 ? 0 : (size_t)wanted < height ? (size_t)wanted : height - 1;
            if (held[row % 2] != row) {
                const uint8_t *source =
                    blurred_row(blurred, pixels, row, height, width, &down, &across, sums + 2 * PIXEL * MOST_TAPS);
                resize_row(narrowed[row % 2], source, firsts, weights, side);
                held[row % 2] = row;
            }
        }
        mix_rows(mixed, narrowed[rows[0] % 2], narrowed[rows[1] % 2], sampling, side);
        write_row(&slot, y, mixed);
    }
    return true;
}
