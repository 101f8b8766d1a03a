"""TFRecord: uint64 length, its masked CRC, a tf.train.Example, its masked CRC. All little-endian."""

import re

from dataprep.core.hashing import crc32c
from dataprep.core.model.schema import Schema
from dataprep.formats.base import DamagedRecordError
from dataprep.formats.features import FeatureCodec
from dataprep.formats.framed import FramedFormat
from dataprep.formats.spelling import TENSORFLOW_PREFIX, Conventions
from dataprep.formats.stock import StockReader, alternate_files, runs_of_records


def _masked(crc: int) -> bytes:
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


class TFRecord(FramedFormat):
    name = "tfrecord"
    title = "TFRecord"
    conventions = Conventions(TENSORFLOW_PREFIX, first_label=1)  # 0 is for a background class that no image has.
    file_name = re.compile(r"(?i)(\.(tfr(ec(ords?)?)?|record)(-\d+)?|-\d+-of-\d+)(\.(gz|gzip|z|zz|zlib))?$")
    stock_readers: tuple[StockReader, ...] = (
        StockReader("tf.data, sharded by file", alternate_files, "files", harm="hang, or drop records"),
        StockReader("DALI's readers.tfrecord", runs_of_records, "records", pads=True),
    )
    compressible = has_checksums = True
    dali_keywords = ("path", "index_path")
    codec = FeatureCodec({"bytes": 1, "float32": 2, "int64": 3}, wrapped=True)
    header_size = 12
    footer_size = 4
    native_number = 0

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
