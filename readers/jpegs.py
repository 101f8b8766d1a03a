"""Stored images as JPEGs that any decoder takes."""

from dataprep.core.imaging import jpeg
from dataprep.core.imaging.images import ImagePolicy, prepare_image
from dataprep.core.imaging.pixels import check_pixel_count


def plain_jpeg(data: bytes) -> tuple[bytes, jpeg.JpegHeader]:
    """Other writers' shards hold PNG, CMYK and EXIF tags. They get the treatment that convert would give them."""
    header = jpeg.read_header(data) if jpeg.is_jpeg(data) and data.endswith(jpeg.END_OF_IMAGE) else None
    if not (header and header.portable and header.channels in (1, 3) and not header.exif_tags and min(header[:2])):
        data = prepare_image(data, ImagePolicy(decode=False)).data
        header = jpeg.read_header(data)
        assert header is not None
    check_pixel_count(header.width, header.height)
    return data, header
