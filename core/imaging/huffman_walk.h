#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether `data` is a one-scan, 8-bit JPEG whose codes are all valid and fill exactly its blocks. */
bool walk_file(const uint8_t *data, size_t size);
