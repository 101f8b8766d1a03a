"""Packed values as a stream, in bounded memory."""

import io
import zlib
from collections import deque
from collections.abc import Callable, Generator
from typing import IO

_BLOCK_BYTES = 1 << 20


class Inflated(io.RawIOBase):
    """A zlib stream. The standard library has a file object only for gzip."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)  # With zlib's header or gzip's.

    def read(self, size: int = _BLOCK_BYTES) -> bytes:
        data = b""
        while len(data) < size and not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(_BLOCK_BYTES)
            data += (more := self._inflater.decompress(packed, size - len(data)))
            if not (packed or more or self._inflater.eof):
                raise EOFError("it ends before its values do")
        return data


class ForwardFile:
    """Enough of a file for `read_box`, over blocks that come in order. Going back starts them anew."""

    def __init__(self, blocks: Callable[[], Generator[bytes]]) -> None:
        self._start, self._blocks = blocks, blocks()
        self._block, self._block_at, self._position = memoryview(b""), 0, 0

    def seek(self, position: int) -> None:
        if position < self._block_at:
            self.close()
            self._blocks, self._block, self._block_at = self._start(), memoryview(b""), 0
        self._position = position

    def readinto(self, buffer: memoryview) -> int:
        filled = 0
        while filled < len(buffer):
            if piece := self._block[self._position - self._block_at :][: len(buffer) - filled]:
                buffer[filled : filled + len(piece)] = piece
                filled, self._position = filled + len(piece), self._position + len(piece)
            elif block := next(self._blocks, None):
                self._block, self._block_at = memoryview(block), self._block_at + len(self._block)
            else:
                break
        return filled

    def finish(self) -> None:
        """Reading to the end tests the checksum."""
        deque(self._blocks, 0)

    def close(self) -> None:
        self._blocks.close()
