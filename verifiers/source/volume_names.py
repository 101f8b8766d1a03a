"""Whether each volume is made of the files that belong together, and its channels and classes have the right names."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from dataprep.core.model.manifest import MANIFEST_NAME, ClassEntry
from dataprep.core.model.splits import canonical_split
from dataprep.core.raw.tree import file_blob
from dataprep.core.storage.paths import AnyPath
from dataprep.kinds.volumes import Origin
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost
from dataprep.verifiers.source.sidecars import lines_of
from dataprep.verifiers.source.volume_files import stem_of

NUMBERED = re.compile(r"(.*)_(\d{4})")


class Volume(NamedTuple):
    split: str
    sources: dict[str, Origin]
    channels: list[str]

    @property
    def scans(self) -> list[Origin]:
        return self.sources["data"].get("stack", [self.sources["data"]])


class Description:
    """A dataset.json. `cases` has the split, the scans and the label of each listed case, by each of its scans."""

    def __init__(self, name: str, content: Mapping[str, Any]) -> None:
        self.name, self.folder = name, name[: name.rfind("/") + 1]
        self.cases: dict[str, tuple[str, list[str], str] | None] = {}
        channels = content.get("channel_names") or content.get("modality") or {}
        self.channels = _by_number([channels] if isinstance(channels, str) else channels)
        labels = content.get("labels") or {}
        if isinstance(labels, list) or all(key.isdigit() and isinstance(own, str) for key, own in labels.items()):
            self.classes = _by_number(labels)
        else:  # A region of several values gives none of them its plain name.
            self.classes = {int(float(own)): key for key, own in labels.items() if not isinstance(own, list)}
        lists = {"train": content.get("training"), "val": content.get("validation"), "test": content.get("test")}
        if isinstance(content.get("dataset"), dict):
            lists["train"] = content["dataset"].values()
        for split, listed in lists.items():
            for case in ({"image": each} if isinstance(each, str) else each for each in listed or ()):
                scans = case.get("images") or case["image"]
                scans = list(map(ending_of, [scans] if isinstance(scans, str) else scans))
                own = split, scans, ending_of(case.get("label") or "")
                # Where only a longer path tells two cases apart, neither is compared.
                self.cases |= {scan: None if scan in self.cases else own for scan in scans}

    def case_of(self, file: str) -> tuple[str, list[str], str] | None:
        """nnU-Net's first version lists each scan without its channel's number."""
        ending = ending_of(file)
        return self.cases.get(ending if ending in self.cases else re.sub(r"_\d{4}$", "", ending))


def ending_of(path: str) -> str:
    """A file's folder and stem, which another machine's path has too."""
    return stem_of("/".join(posixpath.normpath(path.replace("\\", "/")).lower().split("/")[-2:])) if path else ""


def _by_number(names: Any) -> dict[int, str]:
    return dict(enumerate(names)) if isinstance(names, list) else {int(key): own for key, own in names.items()}


def read_descriptions(files: Mapping[str, AnyPath], encoding: str | None) -> list[Description]:
    """The innermost first. The manifest lists one that cannot be read as not used."""
    found = []
    for name in sorted(files, key=len, reverse=True):
        data = files[name].read_bytes()
        with suppress(ValueError, LookupError, AttributeError, TypeError, RecursionError):
            try:
                content = json.loads(data.decode(encoding).removeprefix("\ufeff") if encoding else data)
            except UnicodeError:
                content = json.loads(data.decode("cp1252"))
            found.append(Description(name, content))
    return found


def words_of(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def is_organ(mask: str, scan: str, organ: str) -> bool:
    """Whether a mask's file has this organ's name, and otherwise only its case's."""
    stem = posixpath.basename(stem_of(mask))
    if match := re.search(r"^sub-.*_label-([^_]+)", stem):
        return match[1].casefold() == organ.casefold()
    return words_of(stem) ^ words_of(organ) <= words_of(stem_of(scan))


def members_of(entry: ClassEntry) -> list[str]:
    return [entry.source_id, *entry.source_id.split("+")]


def check_names(audit: Audit, volumes: Iterable[Volume], descriptions: list[Description]) -> Iterator[Finding]:
    options, classes = audit.manifest.options, {entry.label: entry for entry in audit.manifest.classes}
    has_globs, in_use = "data_files" in options or options.get("label_files", "none") != "none", {}
    # An earlier release went by the folders alone, and stored no names.
    is_described = bool(classes or any("channels" in split.details for split in audit.manifest.splits.values()))
    for volume in volumes:
        file, label = volume.sources["data"]["file"], volume.sources.get("label")
        description = next((each for each in descriptions if file.startswith(each.folder)), None)
        listed = description.case_of(file) if description and is_described and not has_globs else None
        problems = list(_listing_problems(volume, listed, options) if listed else ())
        if not listed or len(listed[1]) == 1:
            problems += _stack_problems(volume, description, has_globs or bool(listed))
        if description and not has_globs and description.channels and volume.channels:
            problems += _channel_problems(volume, description, listed, "channels" in options)
        if label and "masks" in label:
            problems += _mask_problems(file, label["masks"], classes, has_globs)
        elif label and description:
            in_use[description.name] = description
        if label and "masks" not in label and label.get("classes") != _new_labels(classes, options):
            problems.append("its label's values were not numbered as the options and the classes say")
        yield from (lost(file, problem) for problem in problems)
    for description in in_use.values():
        if classes and "classes" not in options and (problem := _class_problem(description, classes)):
            yield lost(MANIFEST_NAME, problem)


def _listing_problems(volume: Volume, listed: tuple[str, list[str], str], options: Mapping[str, Any]) -> Iterator[str]:
    split, scans, label = listed
    if canonical_split(volume.split) not in (split, "val" if split == "train" and "held_out" in options else split):
        yield f"it is in {volume.split}, and dataset.json lists it for {split}"
    stored = volume.sources.get("label")
    if label and "label_files" not in options and (not stored or ending_of(stored["file"]) != label):
        yield f"dataset.json gives it the label {label}, which it does not have"
    own = [ending_of(part["file"]) for part in volume.scans]
    if len(scans) > 1 and not (set(own) <= set(scans) if "channels" in options else own == scans):
        yield "its channels are not the files that dataset.json lists, in that order"


def _stack_problems(volume: Volume, description: Description | None, is_paired: bool) -> Iterator[str]:
    """Apart from its channel's name, each file must have the name of the same case."""
    parts, cases = volume.scans, []
    if len(parts) == 1 or len(parts) != len(volume.channels):
        return
    for part, name in zip(parts, volume.channels, strict=True):
        stem = stem_of(part["file"])
        if (match := NUMBERED.fullmatch(stem)) and (name == match[2] or (description and description.channels)):
            cases.append(words_of(match[1]))
        elif part["key"] == name.strip("/") or words_of(name) <= words_of(stem):
            subject = re.findall(r"(?:^|_)(?:sub|ses)-([^_]+)", stem.rpartition("/")[2]) if "/sub-" in stem else ()
            cases.append(words_of(" ".join(subject) or stem) - words_of(" ".join(volume.channels)))
        else:
            yield f"its channel {name} was read from {part['file']} {part['key']}".strip()
    if any(case != cases[0] for case in cases):
        yield "its channels are files of several cases"
    label = volume.sources.get("label")
    if label and cases and not is_paired and not _numbers(cases[0]) <= _numbers([label["file"]]):
        yield f"its label {label['file']} has the number of another case"


def _numbers(texts: Iterable[str]) -> set[str]:
    return {number for text in texts for number in re.findall(r"\d+", text)}


def _channel_problems(
    volume: Volume, description: Description, listed: tuple[str, list[str], str] | None, is_chosen: bool
) -> Iterator[str]:
    names, files = description.channels, [ending_of(part["file"]) for part in volume.scans]
    if listed and len(listed[1]) == len(names) > 1 and set(files) <= set(listed[1]):
        expected = [names[sorted(names)[listed[1].index(file)]] for file in files]
    elif len(files) < len(volume.channels) or (listed and files == listed[1]):
        expected = [names[number] for number in sorted(names)]
    elif all(matches := list(map(NUMBERED.fullmatch, files))) and (listed or not description.cases):
        expected = [names.get(int(match[2]), "") for match in matches if match]
        if not is_chosen and expected != [names[number] for number in sorted(names)]:
            yield f"its files are the channels {expected}, and not all those of {description.name} in their order"
    else:
        return
    if expected != volume.channels:
        yield f"the manifest calls its channels {volume.channels}, and {description.name} {expected}"


def _mask_problems(
    scan: str, masks: list[tuple[str, str, int]], classes: Mapping[int, ClassEntry], has_globs: bool
) -> Iterator[str]:
    subject = re.search(r"(?<![^/])sub-[^_/]+", scan)
    for file, _, label in masks:
        fitting = [k for k, entry in classes.items() if k and any(is_organ(file, scan, o) for o in members_of(entry))]
        if label not in (fitting or [0]):
            yield f"its mask {file} has the label {label}, which is not that of its name"
        is_near = subject[0] in file if subject else file.startswith(scan[: stem_of(scan).rfind("/") + 1])
        if not is_near and not has_globs:
            yield f"its mask {file} is another case's"


def _new_labels(classes: Mapping[int, ClassEntry], options: Mapping[str, Any]) -> dict[str, int] | None:
    if "classes" not in options:
        return None
    return {own: label for label, entry in classes.items() for own in members_of(entry) if label and own.isdigit()}


def _class_problem(description: Description, classes: Mapping[int, ClassEntry]) -> str:
    wrong = [name for value, name in description.classes.items() if value not in classes or classes[value].name != name]
    return f"its classes do not have {wrong[0]!r} where {description.name} has it" if wrong else ""


def check_bids_classes(audit: Audit, volumes: Iterable[Volume], tables: Mapping[str, AnyPath]) -> Iterator[Finding]:
    """`tables` are RAW's `dseg.tsv` files. One of them must have a row for each class."""
    options, labels = audit.manifest.options, (each.sources["label"] for each in volumes if "label" in each.sources)
    if (
        not tables
        or "classes" in options
        or not any("_dseg." in each["file"] and "masks" not in each for each in labels)
    ):
        return
    wanted = [words_of(f"{entry.label} {entry.name}") for entry in audit.manifest.classes if entry.label]
    for path in tables.values():
        rows = [words_of(line) for _, line in lines_of(file_blob(path), options.get("encoding"))]
        if all(any(words <= row for row in rows) for words in wanted):
            return
    yield lost(MANIFEST_NAME, f"its classes are not those of {' or '.join(tables)}")
