#pragma once

#include "jpeg_scan.h"
#include "scratch.h"

#define CODE_WINDOW 10

/* `bits` counts a code with the value after it, which `mask` covers. It is 0 for a code longer than the window. */
typedef struct {
    uint8_t bits, advance;
    uint16_t mask;
} Code;

typedef struct {
    unsigned edition;
    Code codes[1 << CODE_WINDOW];
} Codes;

/* It starts as zeros, and serves one file after another until it is released. */
typedef struct {
    Picture picture;
    Codes codes[2][TABLE_SLOTS];
    Scratch coded, samples, pixels;
} Decoder;

typedef struct {
    size_t top, left, height, width;
} Window;

/* The window's pixels as libjpeg-turbo gives them, each as R, G, B and a spare byte, until the decoder's next use.
 * NULL if the file is unusual or damaged, or the window does not lie in it. */
const uint8_t *decode_window(Decoder *decoder, const uint8_t *data, size_t size, Window window);

void release_decoder(Decoder *decoder);
