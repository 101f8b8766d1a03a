#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "scratch.h"

/* An image of a batch, of `side` x `side` x 3 values. Each is `value_size` bytes from its channel's 256 in `tables`. */
typedef struct {
    uint8_t *values;
    const uint8_t *tables;
    size_t side, value_size;
    bool channels_first, is_mirrored;
} Slot;

/* From pixels of four bytes, with room for OVERRUN after them. False if there is no memory, or a side is too long. */
bool resize_into(Slot slot, const uint8_t *pixels, size_t height, size_t width, Scratch *scratch);
