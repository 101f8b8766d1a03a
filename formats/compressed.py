"""Shards that went through gzip or zlib as a whole."""

import io
import zlib
from typing import IO, Any

from dataprep.formats.base import DamagedRecordError

_WINDOWS = {"gzip": 16 + zlib.MAX_WBITS, "zlib": zlib.MAX_WBITS}
_BLOCK = 1 << 18


def compression_of(head: bytes) -> str | None:
    for name, window in _WINDOWS.items():
        try:
            stream = zlib.decompressobj(window)
            if stream.decompress(head, 12) or stream.eof:
                return name
        except zlib.error:
            continue
    return None


def inflated(file: IO[bytes]) -> io.BufferedReader:
    """Stricter than TensorFlow, which accepts a lost trailer and stops after the first of several zlib streams."""
    return io.BufferedReader(_Inflater(file), _BLOCK)


class _Inflater(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._pending = file, b""
        self._stream: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = self._pending or self._file.read(_BLOCK)
            if self._stream is None and not packed:
                return 0
            self._stream = stream = self._stream or zlib.decompressobj(32 + zlib.MAX_WBITS)  # Either header.
            try:
                data = stream.decompress(packed, len(buffer))
            except zlib.error as error:
                raise DamagedRecordError(f"the compressed stream is damaged ({error})") from None
            self._pending = stream.unused_data if stream.eof else stream.unconsumed_tail
            if stream.eof:
                self._stream = None
            elif not (data or packed):
                raise DamagedRecordError("the compressed stream is cut short")
            if data:
                buffer[: len(data)] = data
                return len(data)
