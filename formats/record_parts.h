#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { TFRECORD, OFRECORD, OWN_TAR } Container;

typedef struct {
    const uint8_t *at, *end;
} Bytes;

uint32_t crc32c(Bytes bytes);

/* Checks a record, and finds its one image and one label. `crc` is that of the checksum table, or -1 without one.
 * It only ever vouches for a record: whatever is unusual or wrong gets false, and Python then has the last word. */
bool find_parts(Container container, Bytes frame, int64_t crc, Bytes image_key, Bytes label_key, Bytes *image,
                int64_t *label);
