/* The layouts are described in tfrecord.py, ofrecord.py, features.py and webdataset/tar.py. */
#include "record_parts.h"

#include <nmmintrin.h>
#include <string.h>

enum { BLOCK = 512, NAME_BYTES = 100, SIZE_AT = 124, SIZE_DIGITS = 11, KIND_AT = 156, LONGEST_NUMBER = 18 };
enum { FIRST_FIELD = 0x0A, SECOND_FIELD = 0x12, LONE_NUMBER = 0x08 };
enum { TF_INT64 = 0x1A, OF_INT32 = 0x22, OF_INT64 = 0x2A };

static size_t size_of(Bytes bytes) { return (size_t)(bytes.end - bytes.at); }

static bool equal(Bytes a, Bytes b) { return size_of(a) == size_of(b) && !memcmp(a.at, b.at, size_of(a)); }

static uint64_t little_endian(const uint8_t *p, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, p, size);
    return value;
}

uint32_t crc32c(Bytes bytes)
{
    uint64_t crc = UINT32_MAX;
    for (; size_of(bytes) >= 8; bytes.at += 8)
        crc = _mm_crc32_u64(crc, little_endian(bytes.at, 8));
    for (; bytes.at < bytes.end; bytes.at++)
        crc = _mm_crc32_u8((uint32_t)crc, *bytes.at);
    return ~(uint32_t)crc;
}

static uint32_t masked(uint32_t crc) { return (crc >> 15 | crc << 17) + 0xA282EAD8u; }

/* Feature maps */

static bool take_varint(Bytes *from, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; from->at < from->end && shift < 64; shift += 7) {
        uint8_t byte = *from->at++;
        *value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            return shift < 63 || byte < 2;
    }
    return false;
}

static bool take_field(Bytes *from, uint8_t tag, Bytes *body)
{
    uint64_t size;
    if (from->at == from->end || *from->at++ != tag || !take_varint(from, &size) || size > size_of(*from))
        return false;
    *body = (Bytes){from->at, from->at + size};
    from->at += size;
    return true;
}

/* `message` becomes the body of its only field. */
static bool enter(Bytes *message, uint8_t tag)
{
    Bytes rest = *message;
    return take_field(&rest, tag, message) && rest.at == rest.end;
}

static bool only_number(Container container, Bytes feature, int64_t *number)
{
    uint64_t value;
    bool is_narrow = container == OFRECORD && size_of(feature) && *feature.at == OF_INT32;
    if (!enter(&feature, is_narrow ? OF_INT32 : container == OFRECORD ? OF_INT64 : TF_INT64) || !size_of(feature))
        return false;
    if (*feature.at == LONE_NUMBER)
        feature.at++;
    else if (!enter(&feature, FIRST_FIELD))
        return false;
    if (!take_varint(&feature, &value) || size_of(feature))
        return false;
    *number = is_narrow ? (int32_t)value : (int64_t)value;
    return true;
}

static bool in_features(Container container, Bytes map, Bytes image_key, Bytes label_key, Bytes *image, int64_t *label)
{
    int images = 0, labels = 0;
    while (size_of(map)) {
        Bytes entry, key;
        if (!take_field(&map, FIRST_FIELD, &entry) || !take_field(&entry, FIRST_FIELD, &key) ||
            !enter(&entry, SECOND_FIELD))
            return false;
        for (const uint8_t *letter = key.at; letter < key.end; letter++)
            if (*letter > 127)
                return false;
        if (equal(key, image_key)) {
            if (!enter(&entry, FIRST_FIELD) || !enter(&entry, FIRST_FIELD))
                return false;
            *image = entry, images++;
        } else if (equal(key, label_key)) {
            if (!only_number(container, entry, label))
                return false;
            labels++;
        }
    }
    return images == 1 && labels == 1;
}

/* Tars */

static bool from_digits(Bytes text, int base, int64_t *number)
{
    if (!size_of(text) || size_of(text) > LONGEST_NUMBER)
        return false;
    for (*number = 0; text.at < text.end; text.at++) {
        if (*text.at < '0' || *text.at >= '0' + base)
            return false;
        *number = *number * base + (*text.at - '0');
    }
    return true;
}

/* What follows the first dot after the last slash. */
static bool field_of(const uint8_t *header, Bytes *field)
{
    *field = (Bytes){NULL, header + NAME_BYTES};
    while (field->end > header && !field->end[-1])
        field->end--;
    for (const uint8_t *letter = field->end; letter > header && letter[-1] != '/'; letter--)
        if (letter[-1] == '.')
            field->at = letter;
    return field->at;
}

static bool in_members(Bytes frame, Bytes image_key, Bytes label_key, Bytes *image, int64_t *label)
{
    int images = 0, labels = 0;
    while (size_of(frame)) {
        Bytes field;
        int64_t size;
        if (size_of(frame) < BLOCK || frame.at[KIND_AT] != '0' || !field_of(frame.at, &field) ||
            !from_digits((Bytes){frame.at + SIZE_AT, frame.at + SIZE_AT + SIZE_DIGITS}, 8, &size))
            return false;
        size_t padded = ((size_t)size + BLOCK - 1) / BLOCK * BLOCK;
        frame.at += BLOCK;
        if (padded > size_of(frame))
            return false;
        Bytes body = {frame.at, frame.at + size};
        frame.at += padded;
        if (equal(field, image_key))
            *image = body, images++;
        else if (equal(field, label_key) && (labels++, !from_digits(body, 10, label)))
            return false;
    }
    return images == 1 && labels == 1;
}

bool find_parts(Container container, Bytes frame, int64_t crc, Bytes image_key, Bytes label_key, Bytes *image,
                int64_t *label)
{
    if (container == OWN_TAR)
        return crc == crc32c(frame) && in_members(frame, image_key, label_key, image, label);
    size_t header = container == TFRECORD ? 12 : 8, footer = container == TFRECORD ? 4 : 0;
    if (size_of(frame) <= header + footer || little_endian(frame.at, 8) != size_of(frame) - header - footer)
        return false;
    Bytes payload = {frame.at + header, frame.end - footer};
    uint32_t found = crc32c(payload);
    if (crc >= 0 && crc != found)
        return false;
    if (container == TFRECORD &&
        (little_endian(frame.at + 8, 4) != masked(crc32c((Bytes){frame.at, frame.at + 8})) ||
         little_endian(payload.end, 4) != masked(found) || !enter(&payload, FIRST_FIELD)))
        return false;
    return in_features(container, payload, image_key, label_key, image, label);
}
