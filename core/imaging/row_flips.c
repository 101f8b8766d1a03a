/* Turns COCO's run lengths, which go column by column, into rows. It takes time in step with the mask's outline. */
#include "row_flips.h"

#include <stdbool.h>
#include <stdlib.h>

enum { MORE = 0x20, SIGN = 0x10, MOST_BITS = 40 };

/* Where each run ends. A count is 5-bit groups, lowest first, each plus 48. From the fourth on, it is stored as its
 * difference from the one two places back. */
static int64_t decode(const uint8_t *text, size_t size, int64_t pixels, int64_t *ends)
{
    int64_t count = 0, end = 0, before[2] = {0, 0};
    for (size_t at = 0; at < size;) {
        int64_t run = 0;
        int bits = 0, group = MORE;
        for (; group & MORE; bits += 5) {
            if (at == size || bits == MOST_BITS)
                return FLIPS_INVALID;
            group = text[at++] - 48;
            run |= (int64_t)(group & 0x1F) << bits;
        }
        run += (count > 2 ? before[count & 1] : 0) - (group & SIGN ? (int64_t)1 << bits : 0);
        if (run < 0 || run > pixels - end)
            return FLIPS_INVALID;
        before[count & 1] = run;
        ends[count++] = end += run;
    }
    return end == pixels ? count & ~(int64_t)1 : FLIPS_INVALID;
}

/* A pixel differs from its left neighbour where the mask differs from itself moved one column right. The ends of both,
 * merged, bound those stretches. Each such pixel advances its row's slot, and is written there if `flips` is given. */
static void visit(const int64_t *ends, int64_t count, int64_t height, int64_t width, int64_t offset, int64_t *slots,
                  int64_t *flips)
{
    int64_t start = 0;
    bool differs = false;
    for (int64_t own = 0, moved = 0; moved < count; differs = !differs) {
        int64_t bound = own < count && ends[own] <= ends[moved] + height ? ends[own++] : ends[moved++] + height;
        if (differs && start < bound) {
            for (int64_t column = start / height, row = start % height; start < bound; start++) {
                if (flips)
                    flips[slots[row]] = offset + row * (width + 1) + column + 1;
                slots[row]++;
                if (++row == height)
                    row = 0, column++;
            }
        }
        start = bound;
    }
}

int64_t row_flips(const uint8_t *text, size_t size, int32_t height, int32_t width, int64_t offset, int64_t **flips)
{
    *flips = NULL;
    if (height < 1 || width < 1)
        return FLIPS_INVALID;
    int64_t *ends = calloc(size + 1, sizeof *ends), *slots = calloc((size_t)height + 1, sizeof *slots);
    int64_t count = ends && slots ? decode(text, size, (int64_t)height * width, ends) : FLIPS_NO_MEMORY, total = count;
    if (count >= 0) { /* A counting sort: columns come in order, so each row's flips do too. */
        visit(ends, count, height, width, offset, slots + 1, NULL);
        for (int64_t row = 0; row < height; row++)
            slots[row + 1] += slots[row];
        total = slots[height];
        if ((*flips = calloc((size_t)total + 1, sizeof **flips)))
            visit(ends, count, height, width, offset, slots, *flips);
        else
            total = FLIPS_NO_MEMORY;
    }
    free(ends);
    free(slots);
    return total;
}
