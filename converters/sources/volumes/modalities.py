"""Files whose names make them channels of one scan. They are not stacked, and must not pass for as many scans."""

import re
from collections.abc import Mapping

from dataprep.converters.sources.volumes.names import bare
from dataprep.core.errors import DataError
from dataprep.core.raw.accounting import assume
from dataprep.core.text import abridged

_NUMBER = re.compile(r"_\d{4}$")
_MODALITY = re.compile(
    r"(?i)[-_.]?(?<![a-z0-9])(t1(c|ce|gd|n|w|km)?|t2(f|w|star|flair)?|flair|dwi|adc|hbv|pdw?|swi|ct(res)?|pet|suv|mri?)"
    r"(?![a-z0-9])"
)
_MOST_NUMBERED_CHANNELS = 16  # A longer run numbers cases or moments.


def without_channel(stem: str) -> str:
    return _NUMBER.sub("", stem) if _NUMBER.search(stem) else _MODALITY.sub("", stem)


def ask_about_channels(labels: Mapping[str, str | None]) -> None:
    """`labels` has each data file, with its label's file. Stops where the names are plain, and else states a guess."""
    by_case: dict[str, list[str]] = {}
    for file in labels:
        by_case.setdefault(without_channel(bare(file)), []).append(file)
    groups = {case: sorted(files) for case, files in by_case.items() if _may_be_channels(files, labels)}
    many_cases = len({case.rpartition("/")[2] for case in groups}) > 1
    plain = []
    for case, files in groups.items():
        is_medical, is_labelled = ".nii" in files[0].lower(), any(labels[file] for file in files)
        if _NUMBER.search(bare(files[0])):
            is_plain = is_labelled or bool(re.search("(?i)(^|/)images(tr|ts|va)/", case))
            if not (is_plain or many_cases or re.search(r"\d[^/]*$", case)):
                continue  # cube_0000, cube_0001 and so on are the usual way to number volumes.
            is_plain |= is_medical
        else:
            may_be_times = all(re.fullmatch("t[12]", _tag(file)) for file in files) and not is_medical
            is_plain = len({file.rpartition("/")[0] for file in files}) == 1 and not may_be_times
        if is_plain:
            plain.append(files)
        else:
            assume("channels", "these are volumes of their own, not channels of one", "--data-files", files)
    if plain:
        first = plain[0][0]
        at = bare(first).lower().rindex(_tag(first))
        end = at + len(_tag(first))
        # A glob minds the case. `*CT.nii` would also choose `SPECT.nii`, so the mark before the tag stays.
        one = f"*{first[max(0, at - 1) :]}" if end == len(bare(first)) else f"*{first[max(0, at - 1) : end + 1]}*"
        raise DataError(
            "The names of these files make them channels of one scan, and files are not stacked as channels:",
            map(abridged, plain),
            f"Save each scan's channels in one 4-D file, or convert one channel with --data-files '{one}'. "
            "If each file is a volume by itself, give --data-files '*'.",
        )


def _tag(file: str) -> str:
    stem = bare(file)
    found = [*_NUMBER.finditer(stem)] or [*_MODALITY.finditer(stem)]
    return found[-1][0].strip("-_.").lower() if found else ""


def _may_be_channels(files: list[str], labels: Mapping[str, str | None]) -> bool:
    tags = {_tag(file): labels[file] for file in files if _tag(file)}
    if len(tags) < 2 or any(label and re.search(rf"(?i)(?<!\d){tag}(?!\d)", label) for tag, label in tags.items()):
        return False  # A file with a label of its own is a scan of its own.
    return not min(tags).isdigit() or ({"0000", "0001"} <= tags.keys() and len(tags) <= _MOST_NUMBERED_CHANNELS)
