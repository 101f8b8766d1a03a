#include <assert.h>

#include "../../core/imaging/row_flips.c"

/* The first two bytes are the mask's height and width. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    int64_t *flips, count = row_flips(data + 2, size - 2, data[0], data[1], 0, &flips);
    assert(count < 0 || count % 2 == 0);
    for (int64_t at = 0; at < count; at++)
        assert(flips[at] > (at ? flips[at - 1] : 0) && flips[at] <= data[0] * (data[1] + 1));
    free(flips);
    return 0;
}
