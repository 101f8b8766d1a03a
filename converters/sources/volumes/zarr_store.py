"""A zarr store over our own requests. With zarr's, an outage could not be told from a damaged chunk."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from dataprep.core.storage.paths import AnyPath, walk_files
from dataprep.core.storage.remote import RemotePath


def store_at(path: AnyPath) -> Path | Store:
    return _RemoteStore(path) if isinstance(path, RemotePath) else path


class _RemoteStore(Store):
    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, root: RemotePath) -> None:
        super().__init__(read_only=True)
        self._root = root

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _RemoteStore) and other._root == self._root

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        try:
            return prototype.buffer.from_bytes(await asyncio.to_thread(_read, self._root / key, byte_range))
        except FileNotFoundError:
            return None

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return (self._root / key).is_file()

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for name, _ in walk_files(self._root / prefix, lambda _: False):
            yield f"{prefix.rstrip('/')}/{name}".lstrip("/")

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for entry in (self._root / prefix).entries():
            yield entry.name

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")


def _read(path: RemotePath, wanted: ByteRequest | None) -> bytes:
    if wanted is None:
        return path.read_bytes()
    if isinstance(wanted, RangeByteRequest):
        return path.read_range(wanted.start, wanted.end - wanted.start)
    size = path.stat().st_size
    start = wanted.offset if isinstance(wanted, OffsetByteRequest) else max(0, size - wanted.suffix)
    return path.read_range(start, size - start)
