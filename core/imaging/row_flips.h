#include <stddef.h>
#include <stdint.h>

enum { FLIPS_INVALID = -1, FLIPS_NO_MEMORY = -2 };

/* Where a mask's value flips when it is read row by row, with a zero in front of each row, counted from `offset`.
 * `text` is COCO's compressed run lengths. Returns how many flips `*flips` holds, which the caller frees, or an error.
 */
int64_t row_flips(const uint8_t *text, size_t size, int32_t height, int32_t width, int64_t offset, int64_t **flips);
