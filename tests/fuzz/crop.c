#include "../../core/imaging/crop_resize.c"
#include "../../core/imaging/jpeg_crop.c"
#include "../../core/imaging/jpeg_scan.c"
#include "../../core/imaging/plain_size.c"

/* The file's own bytes choose the window and the output. Tables stay from one input to the next, as in a batch. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static Decoder decoder;
    static const uint8_t tables[3 * 256 * 4];
    int64_t height, width;
    if (!plain_size(data, size, &height, &width) && size > 8)
        height = data[size - 7] + 1, width = data[size - 8] + 1;
    if (size <= 8)
        return 0;
    const uint8_t *choices = data + size - 6;
    Window window = {choices[0] % height, choices[1] % width, 0, 0};
    window.height = 1 + choices[2] % (height - window.top), window.width = 1 + choices[3] % (width - window.left);
    const uint8_t *pixels = decode_window(&decoder, data, size, window);
    if (pixels) {
        size_t side = 1 + size % 40, value_size = (size_t)1 << size % 3;
        Slot slot = {malloc(3 * side * side * value_size), tables, side, value_size, size % 7 < 3, size % 11 < 5};
        Scratch scratch = {0};
        resize_into(slot, pixels, window.height, window.width, &scratch);
        free(slot.values);
        free(scratch.memory);
    }
    release_decoder(&decoder);
    return 0;
}
