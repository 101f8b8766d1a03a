"""Vouching for an ordinary JPEG in a fraction of libjpeg's time, where a C compiler was at hand when installing."""

import simplejpeg

from dataprep.core.imaging.decoding import SIMPLEJPEG_REFUSALS

try:
    from dataprep.core.imaging._huffman import walks_to_end
except ImportError:
    IS_COMPILED = False
else:
    IS_COMPILED = True


def is_plainly_whole(data: bytes) -> bool:
    """True only if libjpeg would decode `data` with no complaint. False says nothing."""
    if not IS_COMPILED:
        return False
    try:
        simplejpeg.decode_jpeg_header(data)  # The walk passes over metadata, which libjpeg may mind.
    except SIMPLEJPEG_REFUSALS:
        return False
    return walks_to_end(data)
