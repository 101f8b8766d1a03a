"""The work folder inside OUT: who may use OUT, and the journalled step that publishes a conversion."""

import logging
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import msgspec

from dataprep.converters.output.locking import LOCK_NAME, holding
from dataprep.core.errors import DataError, OutputError, UsageError
from dataprep.core.model.manifest import (
    MANIFEST_NAME,
    PENDING,
    WORK_FOLDER,
    Manifest,
    decode_manifest,
    find_manifest,
    is_safe_path,
    is_unfinished,
)
from dataprep.core.storage.files import sync_folder, write_atomically, writing_to
from dataprep.core.storage.paths import AnyPath, for_each, is_clutter, is_within, move, remove_tree, walk_files
from dataprep.core.text import abridged, counted
from dataprep.indexers.discovery import would_be_read_as_shard

_log = logging.getLogger("dataprep")
_JOURNAL = "commit.json"
_JOURNAL_VERSION, _APPEND_VERSION = 1, 2


class Journal(msgspec.Struct):
    """A commit that must go through: `moves` maps staged names to final ones, `remove` lists old files."""

    moves: dict[str, str]
    remove: list[str]
    version: int = _JOURNAL_VERSION


class Workspace:
    def __init__(self, out: AnyPath) -> None:
        self.out = out
        self.work = out.absolute() / WORK_FOLDER
        self.scratch = self.work / "scratch"
        self._confirm_hold: Callable[[], None] = lambda: None

    def refuse_overlap(self, raw: AnyPath) -> None:
        out, raw = self.out.resolve(), raw.resolve()
        if is_within(out, raw) or is_within(raw, out):
            raise UsageError(
                f"The output {out} and the input {raw} overlap, and an input is never written to.",
                remedy="Choose a new folder beside it.",
            )

    def finished(self) -> Manifest | None:
        """The output that OUT holds now, if any."""
        return find_manifest(self.out) if (self.out / MANIFEST_NAME).exists() else None

    def refuse_stray_files(self, incoming: Collection[str] = ()) -> None:
        """Refuse an OUT that holds other people's files, unless they were added to ours and do no harm."""
        if not self.out.is_dir():
            if self.out.exists() or (isinstance(self.out, Path) and self.out.is_symlink()):
                raise OutputError(f"{self.out} is not a folder.", remedy="Choose a new or empty folder.")
            return
        manifest, journal = self.finished(), self._journal()
        ours = {MANIFEST_NAME, *manifest.files} if manifest else set()
        if journal:
            ours |= {*journal.moves.values(), *journal.remove}
        with writing_to(self.out):
            strays = sorted(name for name, _ in walk_files(self.out) if name not in ours)
            if not ours and isinstance(self.out, Path) and not is_unfinished(self.out):
                strays = strays or sorted(name for name in os.listdir(self.out) if not is_clutter(name))
        if ours:
            strays = [name for name in strays if name in incoming or would_be_read_as_shard(self.out, name, ())]
        if strays:
            raise OutputError(
                f"{self.out} holds files that are not part of a dataprep output: {abridged(strays)}.",
                remedy="Choose a new or empty folder, or move them away. dataprep never removes them.",
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        with writing_to(self.out), holding(self.work) as self._confirm_hold:
            yield

    def discard_all_but(self, keys: Collection[str]) -> None:
        """Remove staged files whose key is not among `keys`."""
        self._confirm_hold()
        wanted = {*keys, LOCK_NAME}
        stale = [path for path in list[AnyPath](self.work.iterdir()) if path.name.partition(".")[0] not in wanted]
        shards = {path.name.partition(".")[0] for path in stale if path.suffix == ".receipt"}
        if keys and shards:
            _log.warning(
                "The input or the options have changed since the unfinished run: dropping %s of it.",
                counted(len(shards), "shards"),
            )
        for_each(self.work, lambda path: remove_tree(path) if path == self.scratch else path.unlink(True), stale)

    def incoming(self) -> set[str]:
        """The files that an interrupted append is putting in place."""
        journal = self._journal()
        return set(journal.moves.values()) if journal and journal.version == _APPEND_VERSION else set()

    def commit(self, moves: dict[str, str], old: Manifest | None, grows: bool = False) -> None:
        """Publish staged files, the manifest among them. From the journal on, a rerun completes this.

        An output that `grows` keeps its old manifest until the new one takes its place.
        """
        remove = sorted(set(old.files) - set(moves.values())) if old and not grows else []
        journal = Journal(moves, remove, _APPEND_VERSION if grows else _JOURNAL_VERSION)
        self._confirm_hold()
        sync_folder(self.work)
        write_atomically(self.work / _JOURNAL, msgspec.json.encode(journal))
        sync_folder(self.work)
        self.complete_commit()

    def complete_commit(self) -> bool:
        """Carry out the journal, if there is one. Every step may have been done already."""
        journal = self._journal()
        if journal is None:
            return False
        [staged_manifest] = [self.work / staged for staged, name in journal.moves.items() if name == MANIFEST_NAME]
        left = {path.name for path in self.work.iterdir()} - {staged_manifest.name}
        moves = {staged: name for staged, name in journal.moves.items() if staged in left}
        pending = {staged: moves.pop(staged) for staged in list(moves) if staged.startswith(PENDING)}
        if staged_manifest.exists():
            if journal.version != _APPEND_VERSION:
                (self.out / MANIFEST_NAME).unlink(missing_ok=True)
                sync_folder(self.out)
            self._remove(journal.remove)
            self.move_into_place(moves)
            self._refuse_gaps(decode_manifest(staged_manifest.read_bytes(), str(staged_manifest)), pending.values())
            self._confirm_hold()
            move(staged_manifest, self.out / MANIFEST_NAME)
            sync_folder(self.out)
        self.move_into_place(pending)
        (self.work / _JOURNAL).unlink()
        self.discard_all_but(())
        return True

    def _refuse_gaps(self, manifest: Manifest, pending: Collection[str]) -> None:
        """A file that is no longer staged is taken as moved. This catches one that was lost instead."""
        sizes = dict(walk_files(self.out, lambda name: name == WORK_FOLDER))
        if lost := [
            name for name, file in manifest.files.items() if sizes.get(name) != file.size and name not in pending
        ]:
            raise OutputError(
                f"{self.out} lost files while they were being put in place: {abridged(lost)}.",
                remedy="Convert again into a new folder.",
            )

    def move_into_place(self, moves: dict[str, str]) -> None:
        parents = {parent for name in moves.values() for parent in PurePosixPath(name).parents}
        folders = [self.out / parent for parent in sorted(parents)]
        for folder in folders:
            folder.mkdir(exist_ok=True)
        for_each(self.out, lambda staged: move(self.work / staged, self.out / moves[staged]), moves)
        for folder in folders:
            sync_folder(folder)

    def _remove(self, names: list[str]) -> None:
        for_each(self.out, lambda name: (self.out / name).unlink(missing_ok=True), names)
        for folder in sorted({parent for name in names for parent in PurePosixPath(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # Only empty folders go.
                (self.out / folder).rmdir()

    def _journal(self) -> Journal | None:
        path = self.work / _JOURNAL
        try:
            journal = msgspec.json.decode(path.read_bytes(), type=Journal)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeDecodeError):
            journal = Journal({}, [])
        if journal.version > _APPEND_VERSION:
            raise DataError(f"A newer dataprep left {self.out} unfinished.", remedy="Finish it with that release.")
        names = [*journal.moves, *journal.moves.values(), *journal.remove]
        if MANIFEST_NAME not in journal.moves.values() or not all(map(is_safe_path, names)):
            raise DataError(f"{path} is damaged.", remedy="Convert again into a new folder.")
        return journal
