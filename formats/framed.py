"""What TFRecord and OFRecord share: feature maps back to back, each behind its length."""

from abc import abstractmethod
from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, count
from typing import IO, TYPE_CHECKING

from dataprep.core.errors import BadItemError, DataError
from dataprep.core.hashing import Hasher, crc32c, digest, hexdigest
from dataprep.core.limits import MAX_RECORD_BYTES
from dataprep.core.model.schema import Record, Schema
from dataprep.core.storage.files import FileSum, SyncedFile
from dataprep.core.storage.paths import AnyPath, read_fully
from dataprep.core.storage.pinned import PinnedFile
from dataprep.formats.base import (
    BAD_PAYLOAD,
    REFETCH,
    DamagedRecordError,
    Encoded,
    Fault,
    Fetch,
    LabelledFrames,
    Scan,
    Span,
    Units,
    WrittenFile,
    locate,
)
from dataprep.formats.checksums import checksums_path, decode_checksums, encode_checksums
from dataprep.formats.dali_index import decode_index, encode_index, index_path
from dataprep.formats.features import FeatureCodec
from dataprep.formats.records import RecordFormat, Stored

if TYPE_CHECKING:
    from dataprep.formats.values import RecordDecoder


class FramedFormat(RecordFormat):
    """A record is a header that starts with the payload's length, the payload, and a footer."""

    codec: FeatureCodec
    header_size: int
    footer_size: int
    native_number: int | None = None  # As record_parts.h numbers the formats that it reads.

    @abstractmethod
    def header(self, length: int) -> bytes: ...

    @abstractmethod
    def footer(self, crc: int) -> bytes: ...

    @abstractmethod
    def payload_length(self, header: bytes) -> int:
        """Raises DamagedRecordError if the header is not valid."""

    def encoder(self, schema: Schema) -> Callable[[Record], bytes]:
        if all(self.codec.holds_as_it_is(field) and not field.optional for field in schema.fields):
            return partial(self.codec.encode, schema)
        from dataprep.formats.values import encode_typed  # It imports NumPy, as the next one does.

        return partial(encode_typed, self.codec, schema)

    def decoder(self, schema: Schema | None) -> "RecordDecoder":
        # Deferred because NumPy alone takes longer to import than a small dataset takes to verify.
        from dataprep.formats.values import RecordDecoder

        return RecordDecoder(self.codec, schema)

    @contextmanager
    def writer(self, paths: Sequence[AnyPath], schema: Schema, expected: int) -> Iterator["_Writer"]:
        with SyncedFile(paths[0]) as file:
            yield _Writer(self, file, schema)

    def sidecar_names(self, file: str) -> tuple[str, ...]:
        return (index_path(file),) if self.has_checksums else (index_path(file), checksums_path(file))

    def sidecars(self, file: str, units: Units) -> dict[str, bytes]:
        tables = (encode_index(units.sizes), encode_checksums(units.crcs))
        return dict(zip(self.sidecar_names(file), tables, strict=False))

    def reader(
        self, files: Sequence[PinnedFile], schema: Schema | None, sidecars: Sequence[bytes], fetch: Fetch
    ) -> "_Reader":
        crcs = decode_checksums(sidecars[1]) if len(sidecars) > 1 else None
        return _Reader(self, files[0], schema, decode_index(sidecars[0]), crcs, fetch)

    def scan(self, path: AnyPath, schema: Schema, sizes: Sequence[int] | None = None, hashed: bool = True) -> Scan:
        scan, hasher, offset = Scan(), Hasher(), 0
        with path.open("rb", buffering=0) as file:
            end = path.stat().st_size
            header = file.read(self.header_size)
            while offset < end:
                number = len(scan.ids)
                known = sizes[number] - self.header_size - self.footer_size if sizes else None
                try:
                    length = self._checked_length(header, end - offset, known)
                except DamagedRecordError as error:
                    scan.faults.append(Fault(str(error), number, offset))
                    if known is None:
                        return scan
                    length = known
                # One read per record: it brings the next record's header along.
                block = memoryview(read_fully(file, length + self.footer_size + self.header_size))
                body = block[: length + self.footer_size]
                crc = self._scan_payload(body[:length], body[length:], schema.id_fields, scan, offset)
                if hashed:
                    hasher.update(header)
                    hasher.update(body)
                scan.units.add(self.header_size + len(body), crc, digest(body[:length]) if hashed else b"")
                header, offset = bytes(block[len(body) :]), offset + scan.units.sizes[-1]
        scan.sum = FileSum(end, hasher.hexdigest()) if hashed else None
        return scan

    def index_of(self, path: AnyPath, given: bytes | None = None) -> bytes:
        sizes = self._hop(path) if given is None else decode_index(given)
        if sum(sizes) != (size := path.stat().st_size):
            raise DataError(f"it covers {sum(sizes):,} bytes, and the shard has {size:,}")
        return encode_index(sizes)

    def record_sizes(self, index: bytes) -> list[int]:
        return decode_index(index)

    def places(self, index: bytes) -> Iterator[tuple[int, int]]:
        sizes = decode_index(index)
        for offset, size in zip(accumulate(sizes, initial=self.header_size), sizes, strict=False):
            yield offset, size - self.header_size - self.footer_size

    def payload_of(self, data: bytes) -> bytes:
        return data

    def checksum(self, payload: bytes) -> str:
        return hexdigest(payload)

    def _hop(self, path: AnyPath) -> list[int]:
        """Hop from header to header, reading no payload. Raises DataError at a bad one."""
        sizes: list[int] = []
        with path.open("rb", buffering=0) as file:
            offset, end = 0, path.stat().st_size
            while offset < end:
                file.seek(offset)
                try:
                    length = self._checked_length(file.read(self.header_size), end - offset, None)
                except DamagedRecordError as error:
                    raise DataError(f"{locate(path, len(sizes), offset)}: {error}.") from None
                sizes.append(self.header_size + length + self.footer_size)
                offset += sizes[-1]
        return sizes

    def stream(self, file: IO[bytes], name: object, passed_over: list[str] | None = None) -> Iterator[Stored]:
        offset = 0
        for number in count():
            try:
                if not (header := file.read(self.header_size)):
                    return
                length = self._checked_length(header, 2 * MAX_RECORD_BYTES, None)
                body = bytearray()  # It grows only as bytes arrive, whatever the length claims.
                while (rest := length + self.footer_size - len(body)) and (more := file.read(min(rest, 1 << 20))):
                    body += more
                if rest:
                    raise DamagedRecordError(f"the file is cut short: the record lacks {rest:,} bytes")
                if body[length:] != self.footer(crc32c(memoryview(body)[:length])):
                    raise DamagedRecordError(BAD_PAYLOAD)
            except DamagedRecordError as error:
                raise DataError(f"{locate(name, number, offset)}: {error}.", remedy=REFETCH) from None
            yield Stored(offset + self.header_size, length, memoryview(body)[:length])
            offset += self.header_size + len(body)

    def _checked_length(self, header: bytes, remaining: int, known: int | None) -> int:
        if len(header) < self.header_size:
            raise DamagedRecordError(f"the file ends {len(header)} bytes into a record's header")
        length = self.payload_length(header)
        if known is not None and length != known:
            raise DamagedRecordError(f"its length reads {length:,}, and the index says {known:,}")
        if length > MAX_RECORD_BYTES:
            raise DamagedRecordError(f"its length reads {length:,}, over the limit of {MAX_RECORD_BYTES:,} bytes")
        if (needed := self.header_size + length + self.footer_size) > remaining:
            raise DamagedRecordError(f"the file is cut short: the record has {remaining:,} of {needed:,} bytes")
        return length

    def _scan_payload(
        self, payload: memoryview, footer: memoryview, id_fields: Sequence[str], scan: Scan, offset: int
    ) -> int:
        """Notes its id and any fault, and returns its CRC."""
        crc, record_id = crc32c(payload), None
        try:
            if footer != self.footer(crc):
                raise DamagedRecordError(BAD_PAYLOAD)
            if id_fields:
                record_id = join_id(self.codec.first_values(payload, id_fields))
        except DamagedRecordError as error:
            # A TFRecord may hold any bytes at all, and its checksum has vouched for these.
            if str(error) == BAD_PAYLOAD or not self.has_checksums:
                scan.faults.append(Fault(str(error), len(scan.ids), offset))
        scan.ids.append(record_id)
        return crc


def join_id(values: list[object]) -> str | None:
    parts, has_text = [], False
    for value in values:
        if isinstance(value, bytes):
            if value:
                parts.append(value.decode(errors="backslashreplace"))
                has_text = True
        elif value is not None:
            parts.append(str(value))
    return "/".join(parts) if has_text else None  # A label alone tells no records apart.


class _Writer:
    def __init__(self, container: FramedFormat, file: SyncedFile, schema: Schema) -> None:
        self._container, self._file, self._encode = container, file, container.encoder(schema)
        self._units = Units()

    def write(self, record: Record | Encoded) -> None:
        payload = self._encode(record) if isinstance(record, dict) else record
        assert isinstance(payload, bytes)
        if len(payload) > MAX_RECORD_BYTES:
            raise BadItemError("too-large", f"its record would be over the limit of {MAX_RECORD_BYTES:,} bytes")
        if not payload and not self._container.has_checksums:  # Without them, zeros would pass for records.
            raise BadItemError("empty-record", f"it has no value at all, and {self._container.name} needs one")
        crc, start = crc32c(payload), self._file.size
        self._file.write(self._container.header(len(payload)))
        self._file.write(payload)
        self._file.write(self._container.footer(crc))
        self._units.add(self._file.size - start, crc, digest(payload))

    def finish(self) -> list[WrittenFile]:
        return [WrittenFile(self._file.finish(), self._units)]


class _Reader:
    def __init__(
        self,
        container: FramedFormat,
        file: PinnedFile,
        schema: Schema | None,
        sizes: list[int],
        crcs: Sequence[int] | None,
        fetch: Fetch,
    ) -> None:
        self._container, self._file, self._fetch = container, file, fetch
        self._offsets = array("q", accumulate(sizes, initial=0))
        self._crcs = None if crcs is None else array("L", crcs)
        self._decode = container.decoder(schema)

    def spans(self, number: int) -> list[Span]:
        return [(self._file, self._offsets[number], self._offsets[number + 1] - self._offsets[number])]

    def labelled_frames(self, image_key: str, label_key: str) -> LabelledFrames | None:
        if (number := self._container.native_number) is None:
            return None
        return LabelledFrames(number, image_key.encode(), label_key.encode(), self._file, self._offsets, self._crcs)

    def read(self, number: int, keys: Collection[str] | None) -> Record:
        try:
            return self._read(number, keys)
        except DamagedRecordError as error:
            raise error.at(self._file.path, self._offsets[number]) from None

    def _read(self, number: int, keys: Collection[str] | None) -> Record:
        container = self._container
        [(file, offset, size)] = self.spans(number)
        frame = self._fetch(file, offset, size)
        length = size - container.header_size - container.footer_size
        if len(frame) < size or length < 0:
            raise DamagedRecordError("the file is cut short, or the index is not this file's")
        if container.payload_length(frame[: container.header_size]) != length:
            raise DamagedRecordError("its length differs from the index's")
        payload = memoryview(frame)[container.header_size : container.header_size + length]
        crc = crc32c(payload)
        if not frame.endswith(container.footer(crc)) or (self._crcs and self._crcs[number] != crc):
            raise DamagedRecordError(BAD_PAYLOAD)
        return self._decode(payload, keys)
