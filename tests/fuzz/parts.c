#include <stdlib.h>

#include "../../formats/record_parts.c"

/* The first byte chooses the container. The rest gets its checksums here, which a fuzzer would never find. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size--)
        return 0;
    Container container = *data++ % 3;
    size_t header = container == TFRECORD ? 12 : container == OFRECORD ? 8 : 0, footer = container == TFRECORD ? 4 : 0;
    uint8_t *memory = malloc(header + size + footer);
    memcpy(memory + header, data, size);
    memcpy(memory, &size, header ? 8 : 0);
    if (container == TFRECORD) {
        uint32_t of_length = masked(crc32c((Bytes){memory, memory + 8})),
                 of_all = masked(crc32c((Bytes){data, data + size}));
        memcpy(memory + 8, &of_length, 4);
        memcpy(memory + header + size, &of_all, 4);
    }
    const uint8_t *names = (const uint8_t *)"imagelabel";
    Bytes frame = {memory, memory + header + size + footer}, keys[2] = {{names, names + 5}, {names + 5, names + 10}},
          image;
    int64_t label;
    if (find_parts(container, frame, crc32c((Bytes){data, data + size}), keys[0], keys[1], &image, &label) &&
        (image.at < frame.at || image.end > frame.end))
        abort();
    find_parts(container, (Bytes){data, data + size}, -1, keys[0], keys[1], &image, &label);
    free(memory);
    return 0;
}
