"""OFRecord: little-endian int64 length, then the feature map. It has no checksum of its own."""

import re

from dataprep.core.model.schema import Schema
from dataprep.formats.base import DamagedRecordError
from dataprep.formats.features import FeatureCodec
from dataprep.formats.framed import FramedFormat
from dataprep.formats.spelling import Conventions
from dataprep.formats.stock import StockReader, runs_of_files

_SUFFIX_LENGTH = 5


class OFRecord(FramedFormat):
    name = "ofrecord"
    title = "OFRecord"
    conventions = Conventions(integer="int32", rgb_only=True, position_key="data_id")
    file_name = re.compile(r"(?i)^part-\d+$|\.ofrecords?$")
    stock_readers: tuple[StockReader, ...] = (
        StockReader("OneFlow", runs_of_files, "parts", harm="repeat or miss records"),
    )
    empty_harm = "aborts OneFlow"
    codec = FeatureCodec({"bytes": 1, "float32": 2, "float64": 3, "int32": 4, "int64": 5}, wrapped=False)
    header_size = 8
    footer_size = 0
    native_number = 1

    def header(self, length: int) -> bytes:
        return length.to_bytes(8, "little")

    def footer(self, crc: int) -> bytes:
        return b""

    def payload_length(self, header: bytes) -> int:
        length = int.from_bytes(header, "little", signed=True)
        if length <= 0:
            raise DamagedRecordError(f"its length reads {length:,}, which no record can have")
        return length

    def starts_file(self, head: bytes, file_size: int) -> bool:
        return 0 < int.from_bytes(head[:8], "little") <= file_size - 8 and head[8:9] == b"\n"

    def shard_files(self, split: str, number: int, total: int, schema: Schema) -> tuple[str, ...]:
        return (f"{split}/part-{number:0{_SUFFIX_LENGTH}d}",)

    def shard_bounds(self, records: int, shards: int) -> list[int]:
        """A rank gets a run of parts, so the longer ones are spread out."""
        return [-(-records * number // shards) for number in range(shards + 1)]

    def usage_hint(self, split: str, shards: int) -> str:
        return f"OneFlow: data_part_num={shards}, part_name_suffix_length={_SUFFIX_LENGTH}"


FORMAT = OFRecord()
