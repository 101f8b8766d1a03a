"""A volume's target, read from its source anew."""

import csv
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from dataprep.core.model.arrays import Array
from dataprep.core.raw.textfiles import PADDING, decode_text
from dataprep.core.storage.paths import AnyPath
from dataprep.kinds.volumes import Origin, TablePlace, TargetOrigin
from dataprep.verifiers.source.volume_files import open_source


@dataclass
class TargetSources:
    """It keeps each table's lines, since thousands of volumes may share one."""

    encoding: str | None
    _lines: dict[str, list[str]] = field(default_factory=dict)

    def values(self, path: AnyPath, target: TargetOrigin, volume: str, data_file: str) -> Array:
        if "table" not in target:
            with ExitStack() as stack:
                source: Origin = {"file": target["file"], "key": target["key"], "axes": ""}
                return np.array(open_source({target["file"]: path}, source, stack)[...])
        if (file := target["file"]) not in self._lines:
            self._lines[file] = decode_text(path.read_bytes(), file, self.encoding).splitlines()
        return _from_table(self._lines[file], target["table"], f"{volume} {data_file}")


def _from_table(lines: list[str], place: TablePlace, known_as: str) -> Array:
    first, separator = place["line"] - 1, place["separator"]
    rows = []
    for line in lines[first : first + 1] if "name" in place else lines[first:]:
        cells = line.split() if separator == " " else next(csv.reader([line], delimiter=separator), [])
        cells = [cell.strip(PADDING) for cell in cells]
        if any(cells) and not line.lstrip().startswith("#"):
            rows.append(cells)
    if "name" in place:
        name = place["name"].replace("\\", "/").rpartition("/")[2].partition(".")[0]
        if place["name"] not in rows[0] or name.casefold() not in known_as.casefold():
            raise ValueError(f"line {place['line']:,} does not name {known_as.partition(' ')[0]}")
    values = np.array([[_number(row[column]) for column in place["columns"]] for row in rows])
    if "name" in place or "whole" in place:
        return values.squeeze()
    return values[:, 0] if values.shape[1] == 1 else values


def _number(cell: str) -> int | float:
    return int(cell) if cell.lstrip("+-").isdigit() and len(cell) < 19 else float(cell.replace(",", ".") or "nan")
