"""Files or keys whose names make them channels of one scan."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from dataprep.converters.sources.volumes.case_files import NOT_A_CHANNEL, Legend, refuse_unknown_channels
from dataprep.converters.sources.volumes.names import bare
from dataprep.core.errors import DataError
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import assume, leave
from dataprep.core.text import natural_key

_NUMBER = re.compile(r"_(\d{4})$")
_MODALITY = re.compile(
    r"(?i)[-_.]{0,2}(?<![a-z0-9])(t1(?:c|ce|gd|n|w|km)?|t2(?:f|w|star|flair)?|flair|dwi|adc|hbv|pdw?|swi|ct(?:res)?|pet|suv"
    r"|mri?|pt$)(?![a-z0-9])"
)
_MOST_NUMBERED_CHANNELS = 16  # A longer run numbers cases or moments.
# nnU-Net's order for BraTS, under the names of each year and of BIDS.
_USUAL_ORDER = ("t1", "t1n", "t1w", "t1ce", "t1c", "t1gd", "t2", "t2w", "flair", "t2f", "t2flair")
_BRATS_CHANNELS = ({"t1", "t1ce", "t2", "flair"}, {"t1n", "t1c", "t2w", "t2f"})
_BRATS_LABELS = {r"brats(20)?(1[7-9]|2[01])_.*\d": (1, 2, 4), r"brats-gli-\d{5}-0\d\d": (1, 2, 3)}


class Channels(NamedTuple):
    """`cases` has each one's files by tag, under the path that they share. `names` is by tag, in the order to stack."""

    cases: dict[str, dict[str, str]] = {}  # noqa: RUF012
    names: dict[str, str] = {}  # noqa: RUF012


def without_channel(stem: str) -> str:
    return _NUMBER.sub("", stem) if _NUMBER.search(stem) else _MODALITY.sub("", stem)


def is_modality(word: str) -> bool:
    return bool(_MODALITY.fullmatch(word))


def in_usual_order(tags: Iterable[str]) -> list[str]:
    ranks = {tag: rank for rank, tag in enumerate(_USUAL_ORDER)}
    return sorted(set(tags), key=lambda tag: (ranks.get(tag.lower(), len(ranks)), natural_key(tag.lower()), tag))


def brats_legend(case: str) -> Legend:
    """Only for the gliomas of 2017 to 2023. BraTS's other tumours and later years have other classes."""
    for pattern, values in _BRATS_LABELS.items():
        if re.fullmatch(pattern, case.rpartition("/")[2].lower()):
            names = zip((0, *values), ("background", "necrosis", "oedema", "enhancing"), strict=True)
            return Legend(tuple(ClassEntry(value, name, str(value)) for value, name in names))
    return Legend()


def chosen_channels(files: Collection[str], chosen: Sequence[str]) -> Channels:
    """Each of `chosen` is a word of a file's name or a folder. If no path has any, they must be keys."""
    # A case's own number may have four digits too, so a channel's must end the name.
    words = (re.escape(word) + ("$" if word.isdigit() else "") for word in sorted(chosen, key=len, reverse=True))
    pattern = re.compile(rf"(?i)[-_.]{{0,2}}(?<![a-z0-9])({'|'.join(words)})(?![a-z0-9])")
    tags = {file: found[-1].lower() for file in files if (found := pattern.findall(bare(file)))}
    if not tags:
        return Channels()
    unknown = [word for word in chosen if word.lower() not in tags.values()]
    refuse_unknown_channels(unknown, in_usual_order(filter(None, map(_tag, files))))
    leave((file for file in files if file not in tags), NOT_A_CHANNEL, asked=True)
    shared = {file: re.sub("(?<![^/])/", "", pattern.sub("", bare(file))) for file in tags}
    return Channels(_by_case(tags, shared.__getitem__), {word.lower(): word for word in chosen})


def named_channels(files: Collection[str], find_labels: Callable[[], Mapping[str, str]]) -> Channels:
    """Where the names are plain. `find_labels` gives each file's label, if it were a scan by itself."""
    alike: dict[str, list[str]] = {}
    for file in files:
        alike.setdefault(without_channel(bare(file)), []).append(file)
    if len(alike) == len(files):
        return Channels()
    labels = find_labels()
    groups = {case: sorted(own) for case, own in alike.items() if _may_be_channels(own, labels)}
    plain = [file for case in _plain_cases(groups, labels) for file in groups[case]]
    spellings = {_tag(file).lower(): _tag(file) for file in sorted(plain, reverse=True)}
    names = {tag: spellings[tag] for tag in in_usual_order(spellings)}
    if not names:
        return Channels()
    # The files of a case that lacks some channels belong here too.
    tags = {file: tag for file in files if (tag := _tag(file).lower()) in names and not _is_own(labels.get(file), tag)}
    cases = _by_case(tags, lambda file: without_channel(bare(file)))
    if set(names) not in _BRATS_CHANNELS:
        statement = f"the files of a case are its channels, in the order {', '.join(names.values())}"
        assume("channels", statement, f"--channels {','.join(names.values())}")
    return Channels(cases, names)


def _plain_cases(groups: dict[str, list[str]], labels: Mapping[str, str]) -> list[str]:
    """Of the others it is stated that they are no channels."""
    many_cases, plain = len({case.rpartition("/")[2] for case in groups}) > 1, []
    for case, files in groups.items():
        is_medical = bool(re.search(r"(?i)\.(nii|nrrd|nhdr|mh[ad])", files[0]))
        if _NUMBER.search(bare(files[0])):
            is_plain = any(map(labels.get, files)) or bool(re.search("(?i)(^|/)images(tr|ts|va)/", case))
            if not (is_plain or many_cases or re.search(r"\d[^/]*$", case)):
                continue  # cube_0000, cube_0001 and so on are the usual way to number volumes.
            is_plain |= is_medical
        else:
            may_be_times = all(re.fullmatch("(?i)t[12]", _tag(file)) for file in files) and not is_medical
            is_plain = len({file.rpartition("/")[0] for file in files}) == 1 and not may_be_times
        if is_plain:
            plain.append(case)
        else:
            assume("channels", "these are volumes of their own, not channels of one", "--channels", files)
    return plain


def _by_case(tags: Mapping[str, str], case_of: Callable[[str], str]) -> dict[str, dict[str, str]]:
    cases, clashes = dict[str, dict[str, str]](), []
    for file, tag in tags.items():
        if (known := cases.setdefault(case_of(file), {}).setdefault(tag, file)) != file:
            clashes.append(f"{known} and {file}")
    if clashes:
        remedy = "Rename or remove one of each, or choose with --data-files."
        raise DataError("These files would be the same channel of one scan:", clashes, remedy)
    return cases


def _tag(file: str) -> str:
    """`T2_FLAIR` is one. A folder's counts only where the file's name has none."""
    stem = bare(file)
    own = _NUMBER.findall(stem) or _MODALITY.findall(stem.rpartition("/")[2]) or _MODALITY.findall(stem)[-1:]
    return "_".join(own)


def _is_own(label: str | None, tag: str) -> bool:
    return bool(label and re.search(rf"(?i)(?<!\d){tag}(?!\d)", label))


def _may_be_channels(files: list[str], labels: Mapping[str, str]) -> bool:
    tags = {_tag(file).lower(): labels.get(file) for file in files if _tag(file)}
    if len(tags) < 2 or any(_is_own(label, tag) for tag, label in tags.items()):
        return False  # A file with a label of its own is a scan of its own.
    return not min(tags).isdigit() or ({"0000", "0001"} <= tags.keys() and len(tags) <= _MOST_NUMBERED_CHANNELS)
