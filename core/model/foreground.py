"""Some voxels of each class of each volume, noted while converting, so that a reader can aim crops with no scan."""

from typing import TYPE_CHECKING

import msgspec

from dataprep.core.errors import DataError

if TYPE_CHECKING:
    from dataprep.core.model.arrays import Array

VERSION = 1


class ClassVoxels(msgspec.Struct, frozen=True, array_like=True):
    """A class has `count` voxels. `packed` has the D, H, W of some, as little-endian uint32."""

    count: int
    packed: bytes

    @property
    def voxels(self) -> "Array":
        import numpy as np  # verify starts faster without it.

        return np.frombuffer(self.packed, "<u4").reshape(-1, 3)


Foreground = dict[str, dict[int, ClassVoxels]]  # By volume, then by class.


class _File(msgspec.Struct):
    version: int
    volumes: msgspec.Raw


def foreground_path(split: str) -> str:
    return f"foreground/{split}.msgpack"


def encode_foreground(volumes: Foreground) -> bytes:
    return msgspec.msgpack.encode(_File(VERSION, msgspec.Raw(msgspec.msgpack.encode(dict(sorted(volumes.items()))))))


def decode_foreground(data: bytes, where: object) -> Foreground:
    try:
        file = msgspec.msgpack.decode(data, type=_File)
        if file.version > VERSION:
            problem = f"{where} has version {file.version}, and this dataprep reads up to {VERSION}."
            raise DataError(problem, remedy="Upgrade dataprep.")
        volumes = msgspec.msgpack.decode(file.volumes, type=Foreground)
        if not all(len(each.voxels) for classes in volumes.values() for each in classes.values()):
            raise ValueError("a class has no voxel")
    except (msgspec.DecodeError, ValueError) as error:
        raise DataError(f"{where} is damaged: {error}.", remedy="Convert again with --overwrite.") from None
    return volumes
