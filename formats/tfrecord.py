"""TFRecord: uint64 length, its masked CRC, a tf.train.Example, its masked CRC. All little-endian."""

from dataprep.core.hashing import crc32c
from dataprep.core.model.schema import Schema
from dataprep.formats.base import Conventions, DamagedRecordError
from dataprep.formats.features import FeatureCodec
from dataprep.formats.framed import FramedFormat


def _masked(crc: int) -> bytes:
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


class TFRecord(FramedFormat):
    name = "tfrecord"
    conventions = Conventions("tensorflow", first_label=1)  # 0 is for a background class that no image has.
    codec = FeatureCodec({"bytes": 1, "float32": 2, "int64": 3}, wrapped=True)
    header_size = 12
    footer_size = 4

    def header(self, length: int) -> bytes:
        encoded = length.to_bytes(8, "little")
        return encoded + _masked(crc32c(encoded))

    def footer(self, crc: int) -> bytes:
        return _masked(crc)

    def payload_length(self, header: bytes) -> int:
        if header[8:] != _masked(crc32c(header[:8])):
            raise DamagedRecordError("length checksum is wrong")
        return int.from_bytes(header[:8], "little")

    def starts_file(self, head: bytes, file_size: int) -> bool:
        return head[8:12] == _masked(crc32c(head[:8]))

    def shard_files(self, split: str, number: int, total: int, schema: Schema) -> tuple[str, ...]:
        return (f"{split}-{number:05d}-of-{total:05d}.tfrecord",)


FORMAT = TFRecord()
