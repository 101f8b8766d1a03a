"""BIDS: a case for each subject and session, with its scans as channels and its label among the derivatives."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from dataprep.converters.sources.volumes.case_files import (
    NOT_A_CHANNEL,
    CaseFiles,
    Legend,
    refuse_unknown_channels,
    with_channels,
)
from dataprep.converters.sources.volumes.modalities import in_usual_order
from dataprep.converters.sources.volumes.names import bare, names_label, place_of
from dataprep.core import limits
from dataprep.core.errors import DataError
from dataprep.core.model.ledger import Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.raw.accounting import assume, leave
from dataprep.core.raw.textfiles import read_table
from dataprep.core.raw.tree import Tree
from dataprep.core.text import abridged, natural_key, storable

_SCAN = re.compile(r"((?:.*/)?)(sub-[^_/]+)/(?:ses-[^_/]+/)?(anat|ct|dwi|fmap|func|micr|perf|pet)/\2_[^/]+")
_OF_SUBJECT = re.compile(r"(^|/)sub-[^/]+$")
_METADATA = re.compile(
    r"(?:.*/)?(sub-[^/]+|dataset_description|participants|[^/]*(?:T[12]w|FLAIR|bold|dwi|dseg))\.(json|tsv|bval|bvec)"
)
_CASE_ENTITIES = ("sub", "ses", "run")


class _File(NamedTuple):
    """`top` is the dataset's folder, above any `derivatives/`. `folder` is BIDS's data type, such as `anat`."""

    name: str
    top: str
    folder: str
    entities: dict[str, str]
    suffix: str

    @property
    def is_derived(self) -> bool:
        return "derivatives/" in self.name.lower()

    @property
    def variant(self) -> str:
        """Such as `ce-gad_T1w`."""
        return "_".join([*(f"{k}-{v}" for k, v in self.entities.items() if k not in _CASE_ENTITIES), self.suffix])

    def place(self, entities: Iterable[str]) -> tuple[str, str]:
        return self.top, "_".join(f"{key}-{self.entities[key]}" for key in entities if key in self.entities)


def find_bids(
    files: Collection[str], tree: Tree, label_glob: str | None, chosen: Sequence[str], encoding: str | None
) -> tuple[list[CaseFiles], set[str]]:
    """Also the files that are accounted for by this."""
    own = [_parsed(name) for name in files if "sub-" in name and _OF_SUBJECT.search(name)]
    labels = [file for file in own if _is_label(file) or fnmatchcase(file.name, label_glob or "")]
    names = {file.name for file in labels}
    if not (scans := [file for file in own if file.folder and file.name not in names]):
        return [], set()
    taken = names | {file.name for file in scans}
    leave(filter(_METADATA.fullmatch, tree), "They are BIDS's metadata, which is not stored.", asked=True)
    if label_glob is not None:
        labels = [file for file in labels if fnmatchcase(file.name, label_glob)]
        leave(names.difference(file.name for file in labels), "--label-files leaves them out.", asked=True)
    elif brains := [file.name for file in labels if file.entities.get("desc") == "brain"]:
        assume("labels", "these masks of the whole brain are labels", "--label-files", brains)
    cases = _cases(_chosen_scans(scans, chosen), chosen)
    return _with_labels(cases, labels, _legend(labels, tree, encoding)), taken


def _parsed(name: str) -> _File:
    stem, match = bare(name), _SCAN.fullmatch(bare(name))
    parts = stem.rpartition("/")[2].split("_")
    entities = {key: value for key, dash, value in (part.partition("-") for part in parts) if dash}
    top = re.split(r"(?i)(?<![^/])derivatives/", match[1] if match else name[: name.rfind("/") + 1])[0]
    return _File(name, top, match[3] if match else "", entities, "_".join(part for part in parts if "-" not in part))


def _is_label(file: _File) -> bool:
    words = (file.suffix, *file.entities) if file.folder else (file.name,)
    return file.suffix != "defacemask" and (file.suffix == "roi" or any(map(names_label, words)))


def _chosen_scans(scans: list[_File], chosen: Sequence[str]) -> list[_File]:
    """Without a choice they are the anatomical ones that are no derivatives, where there are such."""
    words = set(map(str.lower, chosen))
    if words:
        known = {word for file in scans for word in (file.suffix, file.variant)}
        refuse_unknown_channels([word for word in chosen if word.lower() not in map(str.lower, known)], sorted(known))
        fitting = [file for file in scans if words & {file.suffix.lower(), file.variant.lower()}]
    else:
        fitting = [file for file in scans if file.folder == "anat" and file.suffix != "defacemask"] or scans
    raw = {file.suffix if words else "" for file in fitting if not file.is_derived}
    kept = [file for file in fitting if not file.is_derived or (file.suffix if words else "") not in raw]
    others = {file.name for file in scans}.difference(file.name for file in kept)
    reason = "Of BIDS, the scans in anat/ are read, and derivatives are not. Choose others with --channels."
    leave(others, NOT_A_CHANNEL if words else reason, asked=bool(words))
    return kept


def _cases(scans: list[_File], chosen: Sequence[str]) -> list[tuple[_File, CaseFiles]]:
    """Each with one of its scans."""
    if len(chosen) < 2 and len({file.suffix for file in scans}) == 1:
        return [
            (file, CaseFiles(_split(file), place_of(file.name).volume, (file.name,), channels=(storable(file.suffix),)))
            for file in scans
        ]
    repeats = Counter((file.place(_CASE_ENTITIES), file.suffix) for file in scans)
    varied = {suffix for (_, suffix), count in repeats.items() if count > 1}
    words = {word.lower(): word for word in chosen}

    def tag(file: _File) -> str:
        if words:
            return words.get(file.variant.lower()) or words[file.suffix.lower()]
        return file.variant if file.suffix in varied else file.suffix

    # Runs are cases of their own only in a session that repeats a scan.
    runs = Counter((file.place(("sub", "ses")), tag(file)) for file in scans)
    rerun = {session for (session, _), count in runs.items() if count > 1}
    groups: dict[tuple[str, str], list[_File]] = {}
    for file in scans:
        session = file.place(("sub", "ses"))
        groups.setdefault(file.place(_CASE_ENTITIES) if session in rerun else session, []).append(file)
    wanted = {each: storable(each) for each in chosen or in_usual_order(map(tag, scans))}
    cases = []
    for (top, name), own in groups.items():
        case = CaseFiles(_split(own[0]), place_of(top + name).volume, ())
        case = with_channels(case, files := {tag(file): file.name for file in own}, wanted)
        if len(files) < len(own):
            problem = f"several of {abridged(file.name for file in own)} are one channel; name variants with --channels"
            case = case._replace(scans=tuple(file.name for file in own), fault=Note("same-channel", storable(problem)))
        keys = _CASE_ENTITIES if own[0].place(("sub", "ses")) in rerun else ("sub", "ses")
        cases.append((own[0]._replace(entities={k: v for k, v in own[0].entities.items() if k in keys}), case))
    return cases


def _split(file: _File) -> str:
    """A session may be called `test`, so only the folders above the dataset count."""
    return place_of(f"{file.top}x").split or "train"


def _with_labels(cases: list[tuple[_File, CaseFiles]], labels: list[_File], legend: Legend) -> list[CaseFiles]:
    by_subject: dict[str | None, list[int]] = {}
    for at, (scan, _) in enumerate(cases):
        by_subject.setdefault(scan.entities.get("sub"), []).append(at)
    owned, result = dict[int, list[_File]](), []
    for label in labels:
        fitting = [at for at in by_subject.get(label.entities.get("sub"), ()) if _fits(label, cases[at][0])]
        if len(fitting) == 1:
            owned.setdefault(fitting[0], []).append(label)
        else:
            problem = f"this label fits {'several' if fitting else 'no'} scans by its subject, session and run"
            fault = Note("missing-partner", problem)
            result.append(CaseFiles(_split(label), storable(bare(label.name)), (), label.name, fault=fault))
    are_masks = (
        all("label" in each.entities for each in labels) and len({each.entities["label"] for each in labels}) > 1
    )
    clashes = []
    for at, (_, case) in enumerate(cases):
        own = owned.get(at, [])
        masks = tuple((each.entities["label"], each.name) for each in own) if are_masks else ()
        if len(own) > max(1, len(dict(masks))):
            clashes.append(f"{case.name} has {abridged(each.name for each in own)}")
        label_file = own[0].name if own and not masks else None
        result.append(case._replace(label=label_file, masks=masks, legend=legend))
    if clashes:
        remedy = "Choose with --label-files, as in 'derivatives/manual/*_dseg.nii.gz', or give --label-files none."
        raise DataError("A volume can have only one label:", clashes, remedy)
    return result


def _fits(label: _File, scan: _File) -> bool:
    is_near = label.top == scan.top or not label.folder
    return is_near and all(scan.entities.get(key, value) == value for key, value in label.entities.items())


def _legend(labels: list[_File], tree: Tree, encoding: str | None) -> Legend:
    """From the `dseg.tsv` in the nearest folder above all labels."""
    if not labels or any(label.suffix != "dseg" for label in labels):
        return Legend()
    tables = [name for name in tree if re.search(r"(^|/)(desc-[^_/]+_)?dseg\.tsv$", name)]
    above = [name for name in tables if all(each.name.startswith(name[: name.rfind("/") + 1]) for each in labels)]
    depths = Counter(name.count("/") for name in above)
    if not above or depths[max(depths)] > 1:
        return Legend()
    table = max(above, key=lambda name: name.count("/"))
    header, *rows = [[cell.strip() for cell in cells] for _, cells in read_table(tree[table], encoding)] or [[]]
    named = [dict(zip(map(str.lower, header), row, strict=False)) for row in rows]
    if not all(re.fullmatch(r"[0-9]{1,6}", row.get("index", "")) and row.get("name") for row in named):
        raise DataError(
            f"{table} does not give an index and a name in each row.", remedy="Correct it, or move it away."
        )
    names = {"0": "background"} | {str(int(row["index"])): row["name"] for row in named}
    known = (index for index in sorted(names, key=natural_key) if int(index) <= limits.MAX_CLASS_NUMBER)
    return Legend(tuple(ClassEntry(int(index), storable(names[index]), index) for index in known))
