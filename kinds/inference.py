"""The schema and the classes of records that have no manifest."""

from collections import Counter
from dataclasses import dataclass, field

from dataprep.core.model.manifest import ClassEntry
from dataprep.core.model.schema import Field
from dataprep.core.text import text_of
from dataprep.formats.features import Feature, ShapedFeature
from dataprep.formats.spelling import plain_record
from dataprep.kinds.keys import UNLABELLED

_CLASS_KEYS = (("class/label", "class/text", "class/synset"), ("object/class/label", "object/class/text", ""))


@dataclass
class Survey:
    """`uses` counts records by key, type and whether they hold exactly one value. `axes` has those that are known."""

    records: int = 0
    uses: Counter[tuple[str, str | None, bool]] = field(default_factory=Counter)
    axes: set[tuple[str, int]] = field(default_factory=set)
    labels: set[int] = field(default_factory=set)
    named: dict[int, ClassEntry] = field(default_factory=dict)

    def add(self, features: dict[str, Feature]) -> None:
        self.records += 1
        axes = {key: each.axes for key, each in features.items() if isinstance(each, ShapedFeature)}
        self.uses.update(
            (key, dtype, not axes[key] if axes else len(values) == 1) for key, (dtype, values) in features.items()
        )
        self.axes.update(axes.items())
        plain = {key: feature.values for key, feature in plain_record(features).items()}
        for labels, texts, synsets in ([plain.get(key, []) for key in keys] for keys in _CLASS_KEYS):
            self.labels.update(label for label in labels if isinstance(label, int) and label != UNLABELLED)
            for label, text in zip(labels, texts or synsets, strict=False):
                if label in self.labels and label not in self.named:
                    self.named[label] = ClassEntry(label, text_of(text or label), text_of((synsets or [label])[0]))

    def merge(self, other: "Survey") -> None:
        self.records += other.records
        self.uses += other.uses
        self.axes |= other.axes
        self.labels |= other.labels
        self.named = other.named | self.named

    def classes(self) -> tuple[ClassEntry, ...]:
        return tuple(self.named.get(label, ClassEntry(label, str(label), str(label))) for label in sorted(self.labels))

    def fields(self) -> tuple[Field, ...]:
        return tuple(map(self._field, sorted({key for key, _, _ in self.uses})))

    def _field(self, name: str) -> Field:
        typed = {(dtype, single): n for (key, dtype, single), n in self.uses.items() if key == name and dtype}
        single = {single for _, single in typed} == {True} and "object/" not in name
        count, axes = sum(typed.values()), max((axes for key, axes in self.axes if key == name), default=1)
        return Field(
            name,
            " or ".join(sorted({dtype for dtype, _ in typed})) or "untyped",
            () if single else (None,) * max(1, axes),
            "" if count == self.records else f"in {count:,} of {self.records:,} records",
            optional=count < self.records,
        )
