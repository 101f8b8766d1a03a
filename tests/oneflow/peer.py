"""Runs under OneFlow's Python. It shares nothing with dataprep but files."""

import struct
import sys

import numpy as np
import oneflow as flow
from oneflow.core.record import record_pb2


def read(folder, part_count, suffix_length, count, label_key, result):
    reader = flow.nn.OFRecordReader(
        folder, batch_size=1, data_part_num=int(part_count), part_name_suffix_length=int(suffix_length)
    )
    decode_image = flow.nn.OFRecordImageDecoder("encoded", color_space="RGB")
    decode_label = flow.nn.OFRecordRawDecoder(
        label_key, shape=(), dtype=flow.int32, truncate=label_key != "class/label"
    )
    arrays = {}
    for number in range(int(count)):
        batch = reader()
        [arrays[f"image{number}"]] = decode_image(batch).numpy()
        [arrays[f"label{number}"]] = decode_label(batch).numpy()
    np.savez(result, **arrays)


def reserialize(source, target):
    """Parse each record with OneFlow's protobuf class, add every numeric kind, and write it again."""
    with open(source, "rb") as old, open(target, "wb") as new:
        while header := old.read(8):
            record = record_pb2.OFRecord.FromString(old.read(struct.unpack("<q", header)[0]))
            record.feature["i32"].int32_list.value.extend([-1, 2**31 - 1])
            record.feature["i64"].int64_list.value.extend([-(2**63), 5])
            record.feature["f64"].double_list.value.extend([0.1])
            payload = record.SerializeToString()
            new.write(struct.pack("<q", len(payload)) + payload)


if __name__ == "__main__":
    {"read": read, "reserialize": reserialize}[sys.argv[1]](*sys.argv[2:])
