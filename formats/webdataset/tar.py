"""Finding the samples of anyone's tar, and writing ours."""

from collections.abc import Callable, Iterator
from typing import IO, NamedTuple
from zlib import adler32

from dataprep.core.hashing import Buffer
from dataprep.core.limits import MAX_RECORD_BYTES
from dataprep.core.raw.tar_headers import (
    BLOCK,
    END,
    MAX_NAME_BYTES,
    PAX_RECORD,
    Overrides,
    padded,
    stored_name,
    stored_size,
)
from dataprep.formats.base import DamagedRecordError, TarSample

Read = Callable[[int, int], bytes]  # Takes an offset and a size. The offsets never fall.
Member = tuple[str, int, int, str]  # Its field, the offset and size of its data, and its whole name.

TRAILER = 2 * END
MAX_NAME = 100  # Of a ustar header. Only another writer's keys make longer names.
_CHUNK = 1 << 20
# Mode 0444, owner 0 and time 0, so that nothing of the machine gets into the bytes.
_OWNER = b"0000444\x000000000\x000000000\0"
_TAIL = b"0" + bytes(100) + b"ustar\x0000" + bytes(247)
_FIXED_SUM = sum(_OWNER + _TAIL) + 8 * ord(" ")


class Place(NamedTuple):
    """A sample lies from `start`, where the one before it ends, to `end`."""

    key: str
    members: list[Member]
    start: int
    end: int


class BrokenTarError(DamagedRecordError):
    """Nothing can be found past the damage. `offset` is where the sample starts that it spoils."""


def samples(read: Read, passed_over: list[str] | None = None, end: int | None = None) -> Iterator[Place]:
    """As the webdataset library groups them. With an `end`, the bytes are a part of a tar and have no end marker."""
    key, members, start, stop = "", list[Member](), 0, 0
    try:
        for name, offset, size in _files(read, end):
            dot = name.find(".", base := name.rfind("/") + 1)
            if size < 0 or dot <= base or (name.startswith("__") and name.partition("/")[0].endswith("__")):
                if passed_over is not None:
                    passed_over.append(name)
                continue
            if members and name[:dot] != key:
                yield Place(key, members, start, stop)
                members, start = [], stop
            key, stop = name[:dot], offset + padded(size)
            members.append((name[dot + 1 :], offset, size, name))
            if stop - start > MAX_RECORD_BYTES:
                raise BrokenTarError(f"the sample {key} is over the limit of {MAX_RECORD_BYTES:,} bytes")
    except DamagedRecordError as error:
        broken = BrokenTarError(str(error))
        broken.offset = start
        raise broken from None
    if members:
        yield Place(key, members, start, stop)


def _files(read: Read, end: int | None) -> Iterator[tuple[str, int, int]]:
    """Each name, with its data's offset and size. Links and sparse files have a size of -1."""
    at, name, overrides = 0, "", Overrides()
    while at != end:
        if len(header := read(at, BLOCK)) < BLOCK:
            where = f"in or just after {name}" if name else "inside its first header"
            raise DamagedRecordError(f"the tar is cut short: it ends {where}, with no end marker")
        if header == END:
            _refuse_more(read, at)
            return
        try:
            kind, size = header[156:157], stored_size(header, overrides)
            if not 0 <= size <= MAX_RECORD_BYTES:
                raise ValueError
        except ValueError:
            after = f", after {name}," if name else ""
            raise DamagedRecordError(f"the tar header at byte {at:,}{after} is damaged") from None
        start = at + BLOCK
        at = start + (0 if kind == b"1" else padded(size))  # Some writers give a hard link its target's size.
        if kind == b"x":
            overrides.update(PAX_RECORD.findall(read(start, min(size, MAX_NAME_BYTES))))
        elif kind == b"L":
            overrides[b"path"] = read(start, min(size, MAX_NAME_BYTES)).rstrip(b"\0")
        elif kind not in b"gK":
            name = stored_name(header, overrides)
            is_file = kind in b"0\x007" and not (overrides and any(key.startswith(b"GNU") for key in overrides))
            overrides = {}
            if kind != b"5" and not name.endswith("/"):
                yield name, start, size if is_file else -1


def _refuse_more(read: Read, marker: int) -> None:
    at = marker
    while rest := read(at, _CHUNK):
        if rest.strip(b"\0"):
            raise DamagedRecordError(
                f"more data follows the blank header at byte {marker:,}, and readers would stop there: "
                "the tar is damaged, or several were joined with cat"
            )
        at += len(rest)


class Tape:
    """Reads a stream once, and keeps what has passed until it is taken."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._start, self._held = file, 0, bytearray()

    def read(self, offset: int, size: int) -> bytes:
        stop = offset + size - self._start
        while len(self._held) < stop and (more := self._file.read(_CHUNK)):  # No claimed size decides the memory.
            self._held += more
        if len(self._held) > MAX_RECORD_BYTES + 2 * _CHUNK:
            raise DamagedRecordError(f"over {MAX_RECORD_BYTES:,} bytes lie between two samples")
        return bytes(self._held[offset - self._start : stop])

    def take(self, end: int | None = None) -> bytes:
        size = len(self._held) if end is None else end - self._start
        with memoryview(self._held) as held:
            taken = bytes(held[:size])
        del self._held[:size]
        self._start += size
        return taken


def sample_at(place: Place, frame: bytes) -> TarSample:
    """`frame` has the place's bytes."""
    view, fields = memoryview(frame), dict[str, Buffer]()
    for field, offset, size, _ in place.members:
        if field.lower() in fields:
            raise DamagedRecordError(f"the sample {place.key} has {field} twice")
        fields[field.lower()] = view[offset - place.start : offset - place.start + size]
    return TarSample(place.key, fields)


def only_sample(frame: bytes) -> TarSample:
    found = places_in(frame)
    if len(found) != 1 or found[0].end != len(frame):
        raise DamagedRecordError("the index is not this file's")
    return sample_at(found[0], frame)


def own_sample(frame: bytes) -> TarSample:
    """For bytes that we wrote and that their checksum vouches for. It takes a third of the time."""
    view, fields, at, key = memoryview(frame), dict[str, Buffer](), 0, ""
    while at < len(frame):
        if frame[at + 156] != _TAIL[0]:
            return only_sample(frame)
        name, size = (
            frame[at : at + MAX_NAME].rstrip(b"\0").decode(errors="surrogateescape"),
            int(frame[at + 124 : at + 135], 8),
        )
        key = name[: name.find(".", name.rfind("/") + 1)]
        fields[name[len(key) + 1 :]] = view[at + BLOCK : at + BLOCK + size]
        at += BLOCK + padded(size)
    return TarSample(key, fields)


def places_in(frame: bytes) -> list[Place]:
    return list(samples(lambda offset, size: frame[offset : offset + size], end=len(frame)))


def header(name: bytes, size: int) -> bytes:
    own = _header(name[:MAX_NAME], size, b"0")
    if len(name) <= MAX_NAME:
        return own
    return _header(b"././@LongLink", len(name) + 1, b"L") + (name + b"\0").ljust(padded(len(name) + 1), b"\0") + own


def _header(name: bytes, size: int, kind: bytes) -> bytes:
    numbers = b"%011o\x0000000000000\0" % size
    total = _FIXED_SUM + (adler32(name + numbers) & 0xFFFF) - 1 + kind[0] - _TAIL[0]
    return b"%b%b%b%06o\0 %b%b" % (name.ljust(MAX_NAME, b"\0"), _OWNER, numbers, total, kind, _TAIL[1:])


def padding(size: int) -> bytes:
    return END[: -size % BLOCK]
