"""The files that a sound conversion leaves unread, worked out from RAW and the options alone."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from dataprep.core.model.splits import canonical_split
from dataprep.core.storage.paths import AnyPath, on_disk
from dataprep.core.text import abridged, counted
from dataprep.verifiers.source.audit import Audit
from dataprep.verifiers.source.volume_files import ITK, TIFF, stem_of
from dataprep.verifiers.source.volume_names import (
    NUMBERED,
    Description,
    Volume,
    ending_of,
    is_organ,
    members_of,
    words_of,
)

_BIDS_SCAN = re.compile(r"(^|/)(sub-[^_/]+)/(ses-[^_/]+/)?(?P<type>[a-z]+)/\2_[^/]+$")
_LABEL_WORD = re.compile(r"(?i)(?<!deface)mask|msk|seg|label|roi")


class Leftovers:
    """`found` has every file of volumes in RAW, by its name in a ledger."""

    def __init__(
        self,
        audit: Audit,
        volumes: Sequence[Volume],
        descriptions: Sequence[Description],
        found: Collection[str],
        path_of: Callable[[str], AnyPath],
    ) -> None:
        self._audit, self._descriptions, self._path_of = audit, descriptions, path_of
        self._options, self._volumes, self._found = audit.manifest.options, volumes, found

    def without_expected(self, files: set[str]) -> set[str]:
        """What is taken away is reported as not compared."""
        rules = {
            "that the globs leave out": self._of_globs,
            "of splits not converted": self._of_other_splits,
            "that an earlier release did not read": self._of_later_formats,
            "that are single images, or copies in another format": self._copies_and_pictures,
            "that are no channel of this conversion": self._other_channels,
            "beside the chosen masks": self._beside_masks,
        }
        for phrase, rule in rules.items():
            if files and (expected := rule(files)):
                self._audit.leave_unchecked(
                    f"{counted(len(expected), 'files')} {phrase}: {abridged(sorted(expected), 3)}."
                )
                files = files - expected
        return files

    def _of_globs(self, files: set[str]) -> set[str]:
        globs = [str(self._options[name]) for name in ("data_files", "label_files") if name in self._options]
        return {name for name in files if globs and not any(fnmatchcase(name, glob) for glob in globs)}

    def _of_other_splits(self, files: set[str]) -> set[str]:
        converted, others = set(map(canonical_split, self._audit.splits)), set[str]()
        converted -= {"val"} if "held_out" in self._options else set()
        for description in self._descriptions:
            cases = [case for case in description.cases.values() if case and case[0] not in converted]
            labels = {label for *_, label in cases}
            for name in (name for name in files if name.startswith(description.folder)):
                if ending_of(name) in labels or ((case := description.case_of(name)) and case[0] not in converted):
                    others.add(name)
        return others

    def _of_later_formats(self, files: set[str]) -> set[str]:
        is_earlier = any(each.reason.startswith("Volumes must be npy") for each in self._audit.manifest.unused)
        return set(filter(_is_later_format, files)) if is_earlier else set()

    def _copies_and_pictures(self, files: set[str]) -> set[str]:
        stems = {stem_of(name) for name in self._found if not _is_later_format(name)}
        series = Counter(map(_without_numbers, filter(TIFF.search, self._found)))
        lone = (name for name in files if series[_without_numbers(name)] == 1)
        copies = {name for name in files if _is_later_format(name) and stem_of(name) in stems}
        return copies | {name for name in lone if _is_picture(self._path_of(name))}

    def _other_channels(self, files: set[str]) -> set[str]:
        scans = [part["file"] for volume in self._volumes for part in volume.scans]
        numbers = {match[2] for file in scans if (match := NUMBERED.fullmatch(stem_of(file)))}
        is_bids = "data_files" not in self._options and any(map(_BIDS_SCAN.search, scans))
        kinds = {_bids_kind(file) for file in scans} if is_bids else set()
        chosen = [words_of(name) for name in self._options.get("channels", ())]
        is_named = any(each.channels for each in self._descriptions) and "0000" in numbers

        def is_other(name: str) -> bool:
            stem = stem_of(name)
            if is_bids and _BIDS_SCAN.search(name):
                is_kind = _bids_kind(name) in kinds and "defacemask" not in name
                is_chosen = not chosen or any(words <= words_of(stem.rpartition("/")[2]) for words in chosen)
                return not (_LABEL_WORD.search(stem.rpartition("/")[2].partition("_")[2]) or (is_kind and is_chosen))
            if (
                (match := NUMBERED.fullmatch(stem))
                and "labels" not in name.lower()
                and (is_named or (chosen and numbers))
            ):
                return match[2] not in numbers
            return bool(
                chosen and not _LABEL_WORD.search(name) and not any(words <= words_of(stem) for words in chosen)
            )

        is_by_file = len(set(scans)) > len(self._volumes) or not any(
            part["key"] for v in self._volumes for part in v.scans
        )
        return set(filter(is_other, files)) if is_by_file else set()

    def _beside_masks(self, files: set[str]) -> set[str]:
        """Masks of no chosen class, and a label map in the folder of a scan that has masks."""
        organs = [organ for entry in self._audit.manifest.classes if entry.label for organ in members_of(entry)]
        scans, case_folders = {}, set()
        for volume in self._volumes:
            scan, label = volume.sources["data"]["file"], volume.sources.get("label")
            for mask, _, _ in label.get("masks", ()) if label else ():
                scans[_folder(mask)] = scan
                case_folders.add(_folder(scan))

        def is_spare(name: str) -> bool:
            if (scan := scans.get(_folder(name))) is None:
                return _folder(name) in case_folders and bool(_LABEL_WORD.search(name.rpartition("/")[2]))
            is_wanted = any(is_organ(name, scan, organ) for organ in organs)
            return not is_wanted and ("classes" in self._options or is_organ(name, scan, "background"))

        return set(filter(is_spare, files))


def _folder(name: str) -> str:
    return stem_of(name).rpartition("/")[0]


def _bids_kind(name: str) -> tuple[bool, str]:
    match = _BIDS_SCAN.search(name)
    return "derivatives/" in name.lower(), match["type"] if match else ""


def _is_later_format(name: str) -> bool:
    return bool(ITK.search(name) or TIFF.search(name))


def _without_numbers(name: str) -> str:
    folder, _, own = name.rpartition("/")
    return f"{folder}/{re.sub('[0-9]+', '0', own)}"


def _is_picture(path: AnyPath) -> bool:
    import tifffile

    with suppress(Exception), on_disk(path) as local, tifffile.TiffFile(local, _multifile=False) as file:
        return len(file.series) == 1 and (file.series[0].ndim == 2 or file.series[0].axes == "YXS")
    return False
