"""What a record of a sound means."""

from collections.abc import Iterator, Mapping
from typing import Any

from dataprep.core import Field, Schema
from dataprep.kinds import Card, Caution, Check, Context, Kind

SCHEMA = Schema(
    (
        Field("name", "str"),
        Field("label", "int64", meaning="from 0"),
        Field("rate", "int64", meaning="samples per second"),
        Field("samples", "int16", (None,)),
    ),
    id_fields=("name",),
)


def _problems(record: dict[str, Any], context: Context) -> Iterator[str | Caution]:
    if record["label"] not in context.classes:
        yield f"its label {record['label']} is not among the classes"
    if not record["samples"].any():
        yield Caution("it is silent")


def _draw(record: dict[str, Any], names: Mapping[int, str]) -> Card:
    return Card(names[record["label"]], [record["name"], f"{len(record['samples']) / record['rate']:.2f} s"])


KIND = Kind("sound", checks=(Check("every sound has a known class", _problems),), draw=_draw)
