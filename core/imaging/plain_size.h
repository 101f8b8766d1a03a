#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* True, with its size, only for a JPEG that `plain_jpeg` in readers/jpegs.py would leave as it is. */
bool plain_size(const uint8_t *data, size_t size, int64_t *height, int64_t *width);
