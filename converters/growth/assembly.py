"""From the new shards and the old manifest to the staged files of the grown output."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import msgspec

from dataprep.converters.growth.copies import check_copies
from dataprep.converters.growth.matching import Match
from dataprep.converters.growth.merging import OrderKey, merged_entry, note_order
from dataprep.converters.pipeline.assembly import Assembly
from dataprep.converters.pipeline.earlier import Earlier
from dataprep.converters.pipeline.judging import announce, judged
from dataprep.converters.pipeline.plan import Plan
from dataprep.converters.pipeline.write_loop import Jobs
from dataprep.core.model.account import Account, Guess
from dataprep.core.model.foreground import Foreground, foreground_path
from dataprep.core.model.ledger import LedgerEntry, encode_entries, ledger_path
from dataprep.core.model.manifest import (
    APPENDED,
    MANIFEST_NAME,
    WIDENED_VERSION,
    Manifest,
    SplitEntry,
    compute_fingerprints,
    encode_manifest,
    pending_name,
)
from dataprep.core.model.splits import canonical_split, split_order
from dataprep.core.raw.accounting import NOT_CHOSEN, Accountant, accounting, warn
from dataprep.core.storage.files import FileSum
from dataprep.core.storage.paths import AnyPath
from dataprep.indexers.foreground import read_foreground

_UNRECORDED_TOPICS = ("exif", "axes", "lines")


class GrownAssembly(Assembly):
    """`plan` has only the new items, with the grown output's options and classes. `account` is this run's own."""

    def __init__(
        self, plan: Plan, work: AnyPath, earlier: Earlier, matches: Mapping[str, Match], order: OrderKey | None
    ) -> None:
        super().__init__(plan, work)
        self._earlier, self._matches, self._order, self._old = earlier, matches, order, earlier.manifest
        self._lines: dict[str, list[LedgerEntry]] = {}
        self.account = plan.account

    def add_everything(self, jobs: Jobs) -> Manifest:
        plan, old = self._plan, self._old
        parts = {name: self._add_records(split, jobs[name]) for name, split in plan.splits.items()}
        with accounting(Accountant()) as accountant:
            for warning in check_copies(self._lines, self._matches, self._earlier):
                warn(warning)
            self._warn_of_own_guesses()
            grown = old.splits | {name: self._joined(name, *part) for name, part in parts.items()}
        splits = {name: grown[name] for name in sorted(grown, key=split_order)}
        added = {name: entry for name, (entry, _) in parts.items() if entry.records}
        verdict = accountant.close((), lambda _: ()) + (judged(plan, added, self._observed) if added else Account())
        announce(verdict)
        self.account += verdict
        self.add_bytes(self._container.dataset_sidecars(splits, plan.classes))

        counts = {name: len(split.shards) for name, split in splits.items()}
        history = [*old.options.get(APPENDED, ()), {name: len(entry.shards) for name, entry in added.items()}]
        is_widened = any(splits[name].schema != split.schema for name, split in old.splits.items())
        files, account = dict(sorted((old.files | self.sums).items())), self._whole_account()
        manifest = msgspec.structs.replace(
            old,
            format_version=WIDENED_VERSION if is_widened else old.format_version,
            options={**plan.options, "shards": counts, APPENDED: history},
            fingerprints=compute_fingerprints(splits, files),
            classes=plan.classes,
            splits=splits,
            files=files,
            **msgspec.structs.asdict(account),
        )
        self.add_bytes({MANIFEST_NAME: encode_manifest(manifest)})
        self.store()
        return manifest

    def add_bytes(self, contents: dict[str, bytes]) -> None:
        super().add_bytes(
            {name: data for name, data in contents.items() if self._old.files.get(name) != FileSum.of(data)}
        )

    def _stage(self, name: str, file: FileSum | None = None) -> AnyPath:
        if file is None or name not in self._old.files:
            return super()._stage(name)
        self.moves[staged := pending_name(name, file)] = name
        return self._work / staged

    def _shards_before(self, split: str) -> int:
        return len(self._old.splits[split].shards) if split in self._old.splits else 0

    @contextmanager
    def _ledger(self, split: str) -> Iterator[Callable[[Sequence[LedgerEntry]], None]]:
        yield self._lines.setdefault(split, []).extend

    def _joined(self, name: str, part: SplitEntry, noted: Foreground | None) -> SplitEntry:
        own, lines, entry = self._matches[name], self._lines[name], part
        if name in self._old.splits:
            outdated = set(map(id, own.outdated))
            before = [line for line in self._earlier.ledgers[name] if id(line) not in outdated]
            if canonical_split(name) != "train":  # That one is shuffled by its ids.
                note_order(before, lines, own, self._order)
            entry, lines = merged_entry(self._old, name, before, part, own), before + lines
            has_voxels = foreground_path(name) in self._old.files
            unnoted: Foreground = {shard.details.get("volume", ""): {} for shard in part.shards}
            noted = (
                (read_foreground(self._earlier.out, self._old, name) or {}) | (noted or unnoted) if has_voxels else None
            )
        self.add_bytes({ledger_path(name): encode_entries(lines)})
        self._add_split_files(name, entry, noted)
        return entry

    def _warn_of_own_guesses(self) -> None:
        """Other decisions are recalled from the manifest, or show in the schema. These leave no trace there."""
        if any(own.known for own in self._matches.values()):  # Old items took part, and came out the same.
            return
        before = {(guess.topic, _gist(guess)) for guess in self._old.assumed}
        for guess in self._plan.account.assumed:
            if guess.topic in _UNRECORDED_TOPICS and (guess.topic, _gist(guess)) not in before:
                warn(
                    f"This was guessed from the new items alone, and the old ones may show otherwise: {guess}. "
                    "With old and new items in one RAW, all are decided together."
                )

    def _whole_account(self) -> Account:
        """A RAW that has everything says anew what is not used."""
        old, new = self._old.account, self.account
        is_whole = all(name in self._matches and self._matches[name].is_whole for name in self._old.splits)
        has_new_split = not self._plan.splits.keys() <= self._old.splits.keys()
        unused = (each for each in old.unused if not (has_new_split and each.reason == NOT_CHOSEN))
        return Account(
            (*old.assumed, *(each for each in new.assumed if each not in old.assumed)),
            new.unused if is_whole else (*unused, *new.unused),
            tuple(dict.fromkeys(old.warnings + new.warnings)),
        )


def _gist(guess: Guess) -> str:
    """Without the items that it is about."""
    return re.split("[,:]", guess.statement)[0]
