"""The Format. A tar has no checksums of its data, so ours come in a table beside it."""

import re
from array import array
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import IO

from dataprep.core.errors import BadItemError, DataError
from dataprep.core.hashing import Buffer, Hasher, crc32c
from dataprep.core.limits import MAX_RECORD_BYTES
from dataprep.core.model.manifest import ClassEntry, SplitEntry
from dataprep.core.model.schema import Record, Schema
from dataprep.core.raw.tar_headers import BLOCK, END, padded, stored_size
from dataprep.core.storage.files import FileSum, SyncedFile
from dataprep.core.storage.paths import AnyPath, read_range
from dataprep.core.storage.pinned import PinnedFile
from dataprep.core.text import storable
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
    TarSample,
    Units,
    WrittenFile,
    locate,
)
from dataprep.formats.checksums import checksums_path, decode_checksums, encode_checksums
from dataprep.formats.compressed import compression_of, inflated
from dataprep.formats.dali_index import index_path
from dataprep.formats.framed import join_id
from dataprep.formats.records import Decoder, RecordFormat, Stored
from dataprep.formats.spelling import Conventions
from dataprep.formats.stock import StockReader, alternate_files, runs_of_records
from dataprep.formats.webdataset import cards, tar
from dataprep.formats.webdataset.fields import KEY, SampleDecoder, SampleEncoder, as_found, member_for
from dataprep.formats.webdataset.index import SPACE_MARK, encode_index, index_line, members_by_sample, sample_sizes

_NATIVE_NUMBER = 2  # OWN_TAR in record_parts.h.
_HOP_BYTES = 4096  # A pax header, its records and the member's own header come in one read.


class WebDataset(RecordFormat):
    name = "webdataset"
    title = "WebDataset"
    conventions = Conventions()
    file_name = re.compile(r"(?i)\.(tar|tgz|tar\.gz)$")
    stock_readers: tuple[StockReader, ...] = (
        StockReader("webdataset, split by node", alternate_files, "files", harm="hang, or drop records"),
        StockReader("DALI's readers.webdataset", runs_of_records, "records", pads=True),
    )
    record_overhead = 3000
    compressible = True
    empty_harm = "DALI cannot index"
    dali_keywords = ("paths", "index_paths")

    def starts_file(self, head: bytes, file_size: int) -> bool:
        try:
            return len(head) >= BLOCK and head[:BLOCK] != END and stored_size(head[:BLOCK], {}) >= 0
        except ValueError:
            return False

    def shard_files(self, split: str, number: int, total: int, schema: Schema) -> tuple[str, ...]:
        return (f"{split}/{split}-{number:06d}.tar",)

    def sidecar_names(self, file: str) -> tuple[str, ...]:
        stem = file.removesuffix(".tar")  # Hugging Face opens any file with that in its name as a tar.
        return index_path(stem), checksums_path(stem)

    def sidecars(self, file: str, units: Units) -> dict[str, bytes]:
        return dict(
            zip(self.sidecar_names(file), (encode_index(units.lines), encode_checksums(units.crcs)), strict=True)
        )

    def dataset_sidecars(self, splits: Mapping[str, SplitEntry], classes: Sequence[ClassEntry]) -> dict[str, bytes]:
        return {"_info.json": cards.timm_info(splits), "README.md": cards.hub_card(splits, classes)}

    def usage_hint(self, split: str, shards: int) -> str:
        return f"webdataset: {split}/{split}-{{000000..{shards - 1:06d}}}.tar"

    def encoder(self, schema: Schema) -> Callable[[Record], TarSample]:
        return SampleEncoder(schema)

    def decoder(self, schema: Schema | None) -> Decoder:
        return as_found if schema is None or KEY in schema.names else SampleDecoder(schema)

    @contextmanager
    def writer(self, paths: Sequence[AnyPath], schema: Schema, expected: int) -> Iterator["_Writer"]:
        with SyncedFile(paths[0]) as file:
            yield _Writer(file, self.encoder(schema))

    def reader(
        self, files: Sequence[PinnedFile], schema: Schema | None, sidecars: Sequence[bytes], fetch: Fetch
    ) -> "_Reader":
        crcs = decode_checksums(sidecars[1]) if len(sidecars) > 1 else None
        return _Reader(files[0], sample_sizes(sidecars[0]), crcs, fetch, self.decoder(schema))

    def record_sizes(self, index: bytes) -> list[int]:
        return sample_sizes(index)

    def count(self, index: bytes) -> int:
        return super().count(index.strip())

    def places(self, index: bytes) -> Iterator[tuple[int, int]]:
        sizes = sample_sizes(index)
        return zip(accumulate(sizes, initial=0), sizes, strict=False)

    def payload_of(self, data: bytes) -> TarSample:
        return tar.only_sample(data)

    def checksum(self, payload: TarSample) -> str:
        return _digest(payload).hex()

    def index_of(self, path: AnyPath, given: bytes | None = None) -> bytes:
        if given is None:
            if faults := (scan := self._hop(path)).faults:
                raise DataError(f"{locate(path, *faults[0][1:])}: {faults[0].problem}.")
            return encode_index(scan.units.lines)
        end = sum(sample_sizes(given))
        try:
            if next(tar.samples(lambda offset, size: read_range(path, end + offset, size)), None):
                raise DataError(f"it ends at byte {end:,}, and more samples follow there")
        except DamagedRecordError:
            raise DataError(f"it ends at byte {end:,}, and the tar does not") from None
        return given

    def index_problem(self, text: bytes, units: Units) -> str | None:
        if problem := super().index_problem(text, units):
            return problem
        pairs = zip(members_by_sample(text), members_by_sample(encode_index(units.lines)), strict=True)
        wrong = next((number for number, (listed, found) in enumerate(pairs) if listed != found), None)
        return None if wrong is None else f"it gives record {wrong:,} other files than the shard has"

    def why_not_indexable(self, units: Units) -> str | None:
        spaced = next((number for number, line in enumerate(units.lines) if SPACE_MARK in line), None)
        if spaced is not None:
            return f"a name in record {spaced:,} has white space or no field, which DALI's index cannot hold"
        return None if units.lines else "it has no sample, and DALI's index needs one"

    def stream(self, file: IO[bytes], name: object, passed_over: list[str] | None = None) -> Iterator[Stored]:
        tape, number, offset = tar.Tape(file), 0, 0
        try:
            for place in tar.samples(tape.read, passed_over):
                yield Stored(place.start, place.end - place.start, tar.sample_at(place, tape.take(place.end)))
                number, offset = number + 1, place.end
        except DamagedRecordError as error:
            raise DataError(f"{locate(name, number, offset)}: {error}.", remedy=REFETCH) from None

    def scan(self, path: AnyPath, schema: Schema, sizes: Sequence[int] | None = None, hashed: bool = True) -> Scan:
        if not hashed:
            return self._hop(path)
        scan, hasher = Scan(), Hasher()
        id_keys = schema.id_fields if schema.fields else ()
        decode = self.decoder(schema) if id_keys else as_found
        with path.open("rb", buffering=0) as file:
            head = read_range(path, 0, _HOP_BYTES)
            tape = tar.Tape(inflated(file) if not self.starts_file(head, 0) and compression_of(head) else file)
            try:
                for place, frame in _frames(tape, sizes, scan):
                    hasher.update(frame)
                    _note(place, frame, decode, id_keys, scan)
                    if not schema.fields:  # Another writer's shards may each count their keys from 0.
                        scan.ids[-1] = storable(f"{place.key} in {path.parent.name}/{path.name}")
            except tar.BrokenTarError as error:
                scan.faults.append(Fault(str(error), len(scan.ids), error.offset))
                return scan
            hasher.update(tape.take())
        scan.sum = FileSum(path.stat().st_size, hasher.hexdigest())
        return scan

    def _hop(self, path: AnyPath) -> Scan:
        """From header to header."""

        def read(offset: int, size: int) -> bytes:
            file.seek(offset)
            return file.read(size)

        scan = Scan()
        with path.open("rb", buffering=_HOP_BYTES) as file:
            try:
                for key, members, start, end in tar.samples(read, scan.passed_over):
                    if len({member[0].lower() for member in members}) < len(members):
                        scan.faults.append(Fault(f"the sample {key} has a field twice", len(scan.units.sizes), start))
                    scan.units.sizes.append(end - start)
                    scan.units.lines.append(index_line(members))
            except tar.BrokenTarError as error:
                scan.faults.append(Fault(str(error), len(scan.units.sizes), error.offset))
        return scan


def _frames(tape: tar.Tape, sizes: Sequence[int] | None, scan: Scan) -> Iterator[tuple[tar.Place, bytes]]:
    """With trusted `sizes`, a sample whose headers are damaged comes with no members."""
    if sizes is None:
        yield from ((place, tape.take(place.end)) for place in tar.samples(tape.read, scan.passed_over))
        return
    start = 0
    for size in sizes:
        tape.read(start, size)
        members, frame = [], tape.take(start + size)
        try:
            found = (member for place in tar.places_in(frame) for member in place.members)
            members = [(field, start + at, length, name) for field, at, length, name in found]
        except tar.BrokenTarError:
            scan.faults.append(Fault("one of its tar headers is damaged", len(scan.ids), start))
        yield tar.Place("", members, start, start + size), frame
        start += size
    tape.read(start, len(tar.TRAILER))


def _note(place: tar.Place, frame: bytes, decode: Decoder, id_keys: Sequence[str], scan: Scan) -> None:
    sample, record_id = TarSample(None, {}), None
    try:
        sample = tar.sample_at(place, frame)
        if id_keys:
            values = decode(sample, id_keys)
            record_id = join_id([_as_bytes(values.get(key)) for key in id_keys])
    except DamagedRecordError as error:
        scan.faults.append(Fault(str(error), len(scan.ids), place.start))
    scan.ids.append(record_id)
    scan.units.add(len(frame), crc32c(frame), _digest(sample))
    scan.units.lines.append(index_line(place.members))


def _as_bytes(value: object) -> object:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def _digest(sample: TarSample) -> bytes:
    """Of the fields and their content. The key is left out, since it depends on the sample's place."""
    hasher = Hasher()
    for field, data in sample.members.items():
        hasher.update(b"%b\0%d\0" % (field.encode(errors="surrogateescape"), len(data)))
        hasher.update(data)
    return hasher.digest()


class _Writer:
    def __init__(self, file: SyncedFile, encode: Callable[[Record], TarSample]) -> None:
        self._file, self._encode, self._units = file, encode, Units()

    def write(self, record: Record | Encoded) -> None:
        sample = self._encode(record) if isinstance(record, dict) else record
        assert isinstance(sample, TarSample)
        if not sample.members:
            raise BadItemError("empty-record", "it has no value at all, and a tar needs one")
        if sum(BLOCK + padded(len(data)) for data in sample.members.values()) > MAX_RECORD_BYTES:
            raise BadItemError("too-large", f"its record would be over the limit of {MAX_RECORD_BYTES:,} bytes")
        # A worker does not know its shard's final number. The place keeps twins apart, and the hash the shards.
        digest, pieces, members = _digest(sample), list[Buffer](), []
        key, at = sample.key or f"{len(self._units.sizes):06d}_{digest[:8].hex()}", self._file.size
        for field, data in sample.members.items():
            header = tar.header((name := f"{key}.{field}").encode(errors="surrogateescape"), len(data))
            pieces += (header, data, tar.padding(len(data)))
            members.append((field, at + len(header), len(data), name))
            at += len(header) + padded(len(data))
        self._file.write(frame := b"".join(pieces))
        self._units.add(len(frame), crc32c(frame), digest)
        self._units.lines.append(index_line(members))

    def finish(self) -> list[WrittenFile]:
        self._file.write(tar.TRAILER)
        return [WrittenFile(self._file.finish(), self._units)]


class _Reader:
    def __init__(
        self, file: PinnedFile, sizes: list[int], crcs: Sequence[int] | None, fetch: Fetch, decode: Decoder
    ) -> None:
        self._file, self._fetch, self._decode = file, fetch, decode
        self._offsets = array("q", accumulate(sizes, initial=0))
        self._crcs = None if crcs is None else array("L", crcs)

    def spans(self, number: int) -> list[Span]:
        return [(self._file, self._offsets[number], self._offsets[number + 1] - self._offsets[number])]

    def labelled_frames(self, image_key: str, label_key: str) -> LabelledFrames | None:
        image, label = (member_for(self._decode, *pair) for pair in ((image_key, "bytes"), (label_key, "number")))
        if self._crcs is None or not image or not label:
            return None
        return LabelledFrames(_NATIVE_NUMBER, image.encode(), label.encode(), self._file, self._offsets, self._crcs)

    def read(self, number: int, keys: Collection[str] | None) -> Record:
        [(file, offset, size)] = self.spans(number)
        try:
            if len(frame := self._fetch(file, offset, size)) < size:
                raise DamagedRecordError("the file is cut short, or the index is not this file's")
            if self._crcs is None:
                return self._decode(tar.only_sample(frame), keys)
            if self._crcs[number] != crc32c(frame):
                raise DamagedRecordError(BAD_PAYLOAD)
            return self._decode(tar.own_sample(frame), keys)
        except DamagedRecordError as error:
            raise error.at(file.path, offset) from None


FORMAT = WebDataset()
