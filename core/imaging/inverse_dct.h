/* The accurate integer inverse DCT of libjpeg, which is Loeffler's with 13-bit factors, eight columns at a time. */
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Unsigned, so that sums may wrap. */
typedef uint32_t Lanes __attribute__((vector_size(32)));

/* libjpeg-turbo adds pairs of values in 16 bits. No real picture reaches this, and past it our results would differ. */
enum { LARGEST_EXACT = (1 << 14) - 1 };

static inline Lanes magnitude(Lanes values) { return (Lanes)_mm256_abs_epi32((__m256i)values); }

static inline void inverse_pass(Lanes rows[8], int shift)
{
    Lanes shared = (rows[2] + rows[6]) * 4433, wide = shared + rows[2] * 6270, narrow = shared - rows[6] * 15137;
    Lanes sum = ((rows[0] + rows[4]) << 13) + (1u << (shift - 1));
    Lanes difference = ((rows[0] - rows[4]) << 13) + (1u << (shift - 1));
    Lanes even[4] = {sum + wide, difference + narrow, difference - narrow, sum - wide};

    Lanes all = (rows[1] + rows[3] + rows[5] + rows[7]) * 9633;
    Lanes of_3_7 = all - (rows[3] + rows[7]) * 16069, of_1_5 = all - (rows[1] + rows[5]) * 3196;
    Lanes of_1_7 = (rows[1] + rows[7]) * 7373, of_3_5 = (rows[3] + rows[5]) * 20995;
    Lanes odd[4] = {rows[1] * 12299 - of_1_7 + of_1_5, rows[3] * 25172 - of_3_5 + of_3_7,
                    rows[5] * 16819 - of_3_5 + of_1_5, rows[7] * 2446 - of_1_7 + of_3_7};
    for (int k = 0; k < 4; k++) {
        rows[k] = (Lanes)_mm256_srai_epi32((__m256i)(even[k] + odd[k]), shift);
        rows[7 - k] = (Lanes)_mm256_srai_epi32((__m256i)(even[k] - odd[k]), shift);
    }
}

static inline void transpose(Lanes rows[8])
{
    __m256i pairs[8], fours[8];
    for (int k = 0; k < 8; k += 2) {
        pairs[k] = _mm256_unpacklo_epi32((__m256i)rows[k], (__m256i)rows[k + 1]);
        pairs[k + 1] = _mm256_unpackhi_epi32((__m256i)rows[k], (__m256i)rows[k + 1]);
    }
    for (int k = 0; k < 4; k++) {
        int first = k / 2 * 4 + k % 2;
        fours[2 * k] = _mm256_unpacklo_epi64(pairs[first], pairs[first + 2]);
        fours[2 * k + 1] = _mm256_unpackhi_epi64(pairs[first], pairs[first + 2]);
    }
    for (int k = 0; k < 4; k++) {
        rows[k] = (Lanes)_mm256_permute2x128_si256(fours[k], fours[k + 4], 0x20);
        rows[k + 4] = (Lanes)_mm256_permute2x128_si256(fours[k], fours[k + 4], 0x31);
    }
}

/* Four columns as bytes from 0 to 255, row by row: rows 0 to 3 in the low half, and the others in the high one. */
static inline __m256i as_bytes(const Lanes columns[4])
{
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)columns[0], (__m256i)columns[1]),
                                       _mm256_packs_epi32((__m256i)columns[2], (__m256i)columns[3]));
    __m128i by_row = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm256_shuffle_epi8(_mm256_xor_si256(bytes, _mm256_set1_epi8(-128)), _mm256_broadcastsi128_si256(by_row));
}

static inline void store_two_rows(__m128i two, uint8_t *out, size_t stride)
{
    _mm_storel_epi64((__m128i *)out, two);
    _mm_storel_epi64((__m128i *)(out + stride), _mm_unpackhi_epi64(two, two));
}

/* Writes 8 x 8 samples. Returns whether they are those that libjpeg-turbo would give. */
static inline bool inverse_dct(const int16_t *block, const uint32_t *quantiser, uint8_t *out, size_t stride)
{
    Lanes rows[8], seen = {0};
    for (int k = 0; k < 8; k++) {
        rows[k] = (Lanes)_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)(block + 8 * k))) *
                  (Lanes)_mm256_loadu_si256((const __m256i *)(quantiser + 8 * k));
        seen |= magnitude(rows[k]);
    }
    inverse_pass(rows, 11);
    for (int k = 0; k < 8; k++)
        seen |= magnitude(rows[k]);
    transpose(rows);
    inverse_pass(rows, 18);
    __m256i left = as_bytes(rows), right = as_bytes(rows + 4);
    __m256i upper = _mm256_unpacklo_epi32(left, right), lower = _mm256_unpackhi_epi32(left, right);
    store_two_rows(_mm256_castsi256_si128(upper), out, stride);
    store_two_rows(_mm256_castsi256_si128(lower), out + 2 * stride, stride);
    store_two_rows(_mm256_extracti128_si256(upper, 1), out + 4 * stride, stride);
    store_two_rows(_mm256_extracti128_si256(lower, 1), out + 6 * stride, stride);
    return _mm256_testz_si256((__m256i)seen, _mm256_set1_epi32(~LARGEST_EXACT));
}
