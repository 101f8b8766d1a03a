"""The work folder inside OUT: who may use OUT, and the journalled step that publishes a conversion."""

import logging
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from dataprep.core.errors import DataError, OutputError, UsageError
from dataprep.core.manifest import (
    MANIFEST_NAME,
    WORK_FOLDER,
    Manifest,
    find_manifest,
    is_safe_path,
    is_unfinished,
)
from dataprep.core.storage import is_clutter, sync_folder, walk_files, write_atomically, writing_to
from dataprep.core.text import abridged, counted
from dataprep.indexers.discovery import would_be_read_as_shard

_log = logging.getLogger("dataprep")
_LOCK, _JOURNAL = "lock", "commit.json"
_JOURNAL_VERSION = 1


class Journal(msgspec.Struct):
    """A commit that must go through: `moves` maps staged names to final ones, `remove` lists old files."""

    moves: dict[str, str]
    remove: list[str]
    version: int = _JOURNAL_VERSION


class Workspace:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.work = out.absolute() / WORK_FOLDER
        self.scratch = self.work / "scratch"

    def refuse_overlap(self, raw: Path) -> None:
        out, raw = self.out.resolve(), raw.resolve()
        if out.is_relative_to(raw) or raw.is_relative_to(out):
            raise UsageError(
                f"The output {out} and the raw data {raw} overlap, and raw data is never written to.",
                remedy="Choose an output folder beside the raw data.",
            )

    def finished(self) -> Manifest | None:
        """The output that OUT holds now, if any."""
        return find_manifest(self.out) if (self.out / MANIFEST_NAME).exists() else None

    def refuse_strangers(self, incoming: Collection[str] = ()) -> None:
        """Refuse an OUT that holds other people's files, unless they were added to ours and do no harm."""
        if not self.out.is_dir():
            if os.path.lexists(self.out):
                raise OutputError(f"{self.out} is not a folder.", remedy="Choose a new or empty folder.")
            return
        manifest, journal = self.finished(), self._journal()
        ours = {MANIFEST_NAME, *manifest.files} if manifest else set()
        if journal:
            ours |= {*journal.moves.values(), *journal.remove}
        with writing_to(self.out):
            strangers = sorted(name for name, _ in walk_files(self.out) if name not in ours)
            if not ours and not is_unfinished(self.out):
                strangers = strangers or sorted(name for name in os.listdir(self.out) if not is_clutter(name))
        if ours:
            strangers = [name for name in strangers if name in incoming or would_be_read_as_shard(self.out, name, ())]
        if strangers:
            raise OutputError(
                f"{self.out} holds files that are not part of a dataprep output: {abridged(strangers)}.",
                remedy="Choose a new or empty folder, or move them away. dataprep never removes them.",
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold OUT. The operating system drops the lock with the process, so none goes stale."""
        lock = FileLock(self.work / _LOCK)
        with writing_to(self.out):
            self.work.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=0)
            except Timeout:
                raise OutputError(
                    f"Another conversion is writing to {self.out}.",
                    remedy="Wait for it, or choose another folder.",
                ) from None
        try:
            yield
        finally:
            with suppress(OSError):
                if os.listdir(self.work) == [_LOCK]:
                    (self.work / _LOCK).unlink()
            lock.release()
            with suppress(OSError):
                self.work.rmdir()

    def discard_all_but(self, keys: Collection[str]) -> None:
        """Remove staged files whose key is not among `keys`."""
        wanted = {*keys, _LOCK}
        stale = [path for path in self.work.iterdir() if path.name.partition(".")[0] not in wanted]
        shards = {path.name.partition(".")[0] for path in stale if path.suffix == ".receipt"}
        if keys and shards:
            _log.warning(
                "The input or the options have changed since the unfinished run: dropping %s of it.",
                counted(len(shards), "shards"),
            )
        for path in stale:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def commit(self, moves: dict[str, str], old: Manifest | None) -> None:
        """Publish staged files, the manifest among them. From the journal on, a rerun completes this."""
        remove = sorted(set(old.files) - set(moves.values())) if old else []
        sync_folder(self.work)
        write_atomically(self.work / _JOURNAL, msgspec.json.encode(Journal(moves, remove)))
        sync_folder(self.work)
        self.complete_commit()

    def complete_commit(self) -> bool:
        """Carry out the journal, if there is one. Every step may have been done already."""
        journal = self._journal()
        if journal is None:
            return False
        [staged_manifest] = [self.work / staged for staged, name in journal.moves.items() if name == MANIFEST_NAME]
        if staged_manifest.exists():
            (self.out / MANIFEST_NAME).unlink(missing_ok=True)
            sync_folder(self.out)
            self._remove(journal.remove)
            moves = {staged: name for staged, name in journal.moves.items() if name != MANIFEST_NAME}
            self.move_into_place({staged: name for staged, name in moves.items() if (self.work / staged).exists()})
            staged_manifest.replace(self.out / MANIFEST_NAME)
            sync_folder(self.out)
        (self.work / _JOURNAL).unlink()
        self.discard_all_but(())
        return True

    def move_into_place(self, moves: dict[str, str]) -> None:
        folders = {self.out / parent for name in moves.values() for parent in Path(name).parents}
        for folder in sorted(folders):
            folder.mkdir(exist_ok=True)
        for staged, name in moves.items():
            (self.work / staged).replace(self.out / name)
        for folder in folders:
            sync_folder(folder)

    def _remove(self, names: list[str]) -> None:
        for name in names:
            (self.out / name).unlink(missing_ok=True)
        for folder in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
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
        if journal.version > _JOURNAL_VERSION:
            raise DataError(f"A newer dataprep left {self.out} unfinished.", remedy="Finish it with that release.")
        names = [*journal.moves, *journal.moves.values(), *journal.remove]
        if MANIFEST_NAME not in journal.moves.values() or not all(map(is_safe_path, names)):
            raise DataError(f"{path} is damaged.", remedy="Convert again into a new folder.")
        return journal
