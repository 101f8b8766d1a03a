"""Labels that come as one mask for each organ, and the classes that their names make."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from dataprep.converters.sources.volumes.case_files import CaseFiles, Legend
from dataprep.converters.sources.volumes.modalities import without_channel
from dataprep.converters.sources.volumes.names import bare, names_label
from dataprep.core.errors import DataError
from dataprep.core.model.manifest import ClassEntry
from dataprep.core.text import abridged, natural_key, storable

_ONE_LABEL = "Choose one label for each scan with --label-files, or give --label-files none."


def in_mask_folders(labels: Iterable[str], scans: Collection[str]) -> dict[str, str]:
    """Each label that lies in a folder such as `segmentations/` beside just one scan, with that scan."""
    beside: dict[str, list[str]] = {}
    for scan in scans:
        beside.setdefault(bare(scan).rpartition("/")[0], []).append(scan)
    found = {}
    for label in labels:
        case, _, folder = bare(label).rpartition("/")[0].rpartition("/")
        if names_label(folder) and len(own := beside.get(case, [])) == 1:
            found[label] = own[0]
    return found


def organs_of(scan: str, files: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Each file's organ is its name, without that of its case."""
    *folders, stem = bare(scan).split("/")
    cases = filter(None, (stem, without_channel(stem), *folders[-1:]))
    marks = "|".join(map(re.escape, cases)) or "$^"
    # A number at the end may be a rib's.
    pattern = re.compile(rf"^({marks})[-_. ]+(?=.)|(?<=.)[-_. ]+(?=\D)({marks})$")
    organs = tuple((storable(pattern.sub("", bare(file).rpartition("/")[2], 1)), file) for file in files)
    if len({organ.casefold() for organ, _ in organs}) < len(organs):
        raise DataError("A volume can have only one label:", [f"{scan} has {abridged(files)}"], _ONE_LABEL)
    return organs


def organ_legend(cases: Iterable[CaseFiles]) -> Legend:
    """In the order of the alphabet, which no listing of files can change."""
    masked = [case for case in cases if case.masks]
    counts = Counter(organ.casefold() for case in masked for organ, _ in case.masks)
    if len(masked) > 1 and max(counts.values()) == 1:
        files = [file for case in masked for _, file in case.masks]
        raise DataError("These would be masks named after their organs, but no two scans share one:", files, _ONE_LABEL)
    spellings = {organ.casefold(): organ for organ in sorted(organ for case in masked for organ, _ in case.masks)}
    spellings = {key: name for key, name in spellings.items() if key != "background"}
    names = ["background", *(spellings[key] for key in sorted(spellings, key=natural_key))]
    return Legend(tuple(ClassEntry(label, name, name if label else "0") for label, name in enumerate(names)))
