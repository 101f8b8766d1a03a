/* Working memory that serves one image after another. */
#pragma once

#include <stdlib.h>

typedef struct {
    void *memory;
    size_t size;
} Scratch;

/* Loops take whole vectors, and so may go this far past what they need. */
enum { OVERRUN = 128 };

/* Its content is lost if it has to grow. NULL if there is no memory. */
static inline void *reserve(Scratch *scratch, size_t size)
{
    if (size + OVERRUN > scratch->size) {
        free(scratch->memory);
        scratch->size = size + OVERRUN;
        if (!(scratch->memory = malloc(scratch->size)))
            scratch->size = 0;
    }
    return scratch->memory;
}
