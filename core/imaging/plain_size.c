#include "plain_size.h"

#include <string.h>

#include "jpeg_scan.h"

enum { ORIENTATION_TAG = 0x0112, SHORT = 3, ENTRY_BYTES = 12, TIFF_HEADER_BYTES = 8 };

static size_t number(const uint8_t *p, int bytes, bool is_little)
{
    size_t value = 0;
    for (int at = 0; at < bytes; at++)
        value = value << 8 | p[is_little ? bytes - 1 - at : at];
    return value;
}

/* EXIF is a TIFF: byte order, 42, and the offset of a directory of entries with a tag, type, count and value. */
static bool is_plainly_upright(const uint8_t *tiff, size_t size)
{
    bool is_little = !memcmp(tiff, "II", 2);
    size_t at = number(tiff + 4, 4, is_little);
    if (at > size - 2)
        return false;
    size_t entries = number(tiff + at, 2, is_little);
    for (at += 2; entries && size - at >= ENTRY_BYTES; entries--, at += ENTRY_BYTES)
        if (number(tiff + at, 2, is_little) == ORIENTATION_TAG &&
            (number(tiff + at + 2, 2, is_little) != SHORT || number(tiff + at + 8, 2, is_little) > 1))
            return false;
    return true;
}

bool plain_size(const uint8_t *data, size_t size, int64_t *height, int64_t *width)
{
    if (size < 4 || data[0] != 0xFF || data[1] != SOI || data[size - 2] != 0xFF || data[size - 1] != EOI)
        return false;
    *height = *width = 0;
    for (const uint8_t *p = data + 2, *end = data + size; end - p >= 4 && p[0] == 0xFF;) {
        size_t length = big_endian16(p + 2);
        if (length < 2 || length > (size_t)(end - p - 2))
            return false;
        const uint8_t marker = p[1], *body = p + 4;
        p += 2 + length;
        if (marker == SOS)
            return *height && *width;
        if (marker >= SOF0 && marker <= SOF2) {
            if (p - body < 6 || body[0] != 8 || (body[5] != 1 && body[5] != 3))
                return false;
            *height = (int64_t)big_endian16(body + 1), *width = (int64_t)big_endian16(body + 3);
        } else if (marker == APP1 && p - body >= 5 && !memcmp(body, "Exif", 5)) {
            if (p - body < 6 + TIFF_HEADER_BYTES || !is_plainly_upright(body + 6, (size_t)(p - body - 6)))
                return false;
        } else if (marker != DHT && marker != DQT && marker != DRI && marker != COM &&
                   (marker < APP0 || marker > APP15))
            return false;
    }
    return false;
}
