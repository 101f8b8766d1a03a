#include "../../core/imaging/huffman_walk.c"
#include "../../core/imaging/jpeg_scan.c"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    walk_file(data, size);
    return 0;
}
