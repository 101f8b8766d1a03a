/* Rows of a JPEG's samples as rows of pixels, rounded as libjpeg rounds them. A pixel is R, G, B and a spare byte. */
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Colour at half the height: three parts of the nearer row and one of the further. */
static inline void blend_rows(uint8_t *restrict out, const uint8_t *near, const uint8_t *far, size_t count,
                              bool is_lower)
{
    for (size_t x = 0; x < count; x++)
        out[x] = (uint8_t)((3 * near[x] + far[x] + 1 + is_lower) >> 2);
}

/* Colour at half the width, and perhaps half the height. `sums` has room for `count` + 2. */
static inline void widen_row(uint8_t *restrict out, const uint8_t *near, const uint8_t *far, size_t count,
                             bool is_half_height, uint16_t *restrict sums)
{
    for (size_t x = 0; x < count; x++)
        sums[x + 1] = (uint16_t)(3 * near[x] + far[x]);
    sums[0] = sums[1], sums[count + 1] = sums[count];
    const uint16_t even_bias = is_half_height ? 8 : 4, odd_bias = is_half_height ? 7 : 8;
    for (size_t x = 0; x < count; x++) {
        out[2 * x] = (uint8_t)((uint16_t)(3 * sums[x + 1] + sums[x] + even_bias) >> 4);
        out[2 * x + 1] = (uint8_t)((uint16_t)(3 * sums[x + 1] + sums[x + 2] + odd_bias) >> 4);
    }
}

static inline void grey_row(uint8_t *restrict out, const uint8_t *luma, size_t count)
{
    for (size_t x = 0; x < count; x++)
        ((uint32_t *)out)[x] = luma[x] * 0x010101u;
}

static inline __m256i widened(const uint8_t *bytes)
{
    return _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)bytes));
}

/* The rounded 65,536ths of `of_blue * blue + of_red * red`. */
static inline __m256i weighed(__m256i blue, __m256i red, int16_t of_blue, int16_t of_red)
{
    __m256i factors = _mm256_unpacklo_epi16(_mm256_set1_epi16(of_blue), _mm256_set1_epi16(of_red));
    __m256i half = _mm256_set1_epi32(1 << 15);
    __m256i low = _mm256_add_epi32(_mm256_madd_epi16(_mm256_unpacklo_epi16(blue, red), factors), half);
    __m256i high = _mm256_add_epi32(_mm256_madd_epi16(_mm256_unpackhi_epi16(blue, red), factors), half);
    return _mm256_packs_epi32(_mm256_srai_epi32(low, 16), _mm256_srai_epi32(high, 16));
}

/* It takes 16 pixels at a time, and so reads and writes past `count`. */
static inline void colour_row(uint8_t *out, const uint8_t *luma, const uint8_t *cb, const uint8_t *cr, size_t count)
{
    const __m256i centre = _mm256_set1_epi16(128);
    for (size_t x = 0; x < count; x += 16) {
        __m256i y = widened(luma + x);
        __m256i blue = _mm256_sub_epi16(widened(cb + x), centre), red = _mm256_sub_epi16(widened(cr + x), centre);
        /* JFIF's factors 1.402, -0.34414, -0.71414 and 1.772, with their whole parts apart so that they fit 16 bits. */
        __m256i r = _mm256_add_epi16(_mm256_add_epi16(y, red), weighed(blue, red, 0, 26345));
        __m256i g = _mm256_add_epi16(_mm256_sub_epi16(y, red), weighed(blue, red, -22554, 18734));
        __m256i b = _mm256_add_epi16(_mm256_add_epi16(y, _mm256_add_epi16(blue, blue)), weighed(blue, red, -14942, 0));
        __m256i rb = _mm256_packus_epi16(r, b), g0 = _mm256_packus_epi16(g, _mm256_setzero_si256());
        __m256i rg = _mm256_unpacklo_epi8(rb, g0), b0 = _mm256_unpackhi_epi8(rb, g0);
        __m256i low = _mm256_unpacklo_epi16(rg, b0), high = _mm256_unpackhi_epi16(rg, b0);
        _mm256_storeu_si256((__m256i *)(out + 4 * x), _mm256_permute2x128_si256(low, high, 0x20));
        _mm256_storeu_si256((__m256i *)(out + 4 * x + 32), _mm256_permute2x128_si256(low, high, 0x31));
    }
}
