"""The options that choose classes and a validation split."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from fractions import Fraction
from numbers import Integral
from typing import Annotated, Any, Self

from dataprep.converters.pipeline.source import Flag, Option, Source, options_of
from dataprep.core.errors import UsageError
from dataprep.core.model.manifest import Manifest
from dataprep.core.storage.paths import StrPath

MOST_FOLDS = 1000

ClassList = StrPath | Iterable[str] | Mapping[str, str | Iterable[str]] | None

_VAL = "Hold out this share of train as val, such as 0.2, or this many items."
_FOLD = "Divide train into N folds and hold out fold K as val, as in 1/5."
_GROUP = "Keep items in one split if this finds the same text in their names, as with 'patient[0-9]+'."
_CLASSES = "Keep these classes, in this order, as in person,vehicle=car+bus. Or give a file with one per line."
_ABOUT_CLASSES = ("classes", "drop_empty")


@dataclass(frozen=True)
class Choices:
    """See `convert`. `recalled` is what a manifest keeps of the choices, which then need no file and no seed."""

    val: Annotated[float | int | str | None, Flag(_VAL, "FRACTION|N")] = None
    fold: Annotated[str | tuple[int, int] | None, Flag(_FOLD, "K/N")] = None
    group: Annotated[str | None, Flag(_GROUP, "REGEX")] = None
    allow_ungrouped: Annotated[bool, Flag("Treat each item that --group does not match as its own group.")] = False
    classes: Annotated[ClassList, Flag(_CLASSES, "LIST|FILE")] = None
    drop_empty: Annotated[bool, Flag("Leave out images or patches that have no object or class, or only nodata.")] = (
        False
    )
    recalled: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.val is not None and self.fold is not None:
            raise UsageError("Give --val or --fold, not both.")
        if self.group is not None and not self.holds_out:
            raise UsageError("--group needs --val or --fold.")
        if self.allow_ungrouped and self.group is None:
            raise UsageError("--allow-ungrouped needs --group.")
        _ = self.share, self.folds, self.pattern

    @classmethod
    def options(cls, source: type[Source]) -> list[Option]:
        """Those that a layout offers. An option of its own by the same name goes first."""
        unfit = {"recalled", *(field.name for field in fields(source)), *(() if source.has_classes else _ABOUT_CLASSES)}
        return [option for option in options_of(cls) if option.name not in unfit]

    @classmethod
    def take_from(cls, given: Mapping[str, Any], source: type[Source]) -> tuple[Self, dict[str, object]]:
        """These options, and the keywords that remain for the layout."""
        names = {option.name for option in cls.options(source)}
        own = {name: value for name, value in given.items() if name in names}
        return cls(**own), {name: value for name, value in given.items() if name not in names}

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        held = manifest.options.get("held_out", {})
        given = {name: held.get(name) for name in ("val", "fold", "group", "allow_ungrouped")}
        return cls(**given, drop_empty=manifest.options.get("drop_empty", False), recalled=manifest.options)

    @property
    def holds_out(self) -> bool:
        return self.val is not None or self.fold is not None

    @property
    def share(self) -> Fraction | int | None:
        """A count is an int."""
        if self.val is None:
            return None
        text = str(self.val).strip()
        with suppress(ValueError, ZeroDivisionError):
            if (isinstance(self.val, Integral) or text.isdecimal()) and int(text) > 0:
                return int(text)
            if len(text) < 40 and "e" not in text.lower().replace("e-0", ""):
                share = Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
                if 0 < share < 1:
                    return share
        raise UsageError(f"val must be a fraction between 0 and 1 such as 0.2, or a count, not {self.val!r}.")

    @property
    def folds(self) -> tuple[int, int] | None:
        """The fold, from 1, and how many there are. Fold 0 is the last, so that counting from 0 works too."""
        if self.fold is None:
            return None
        text = "/".join(map(str, self.fold)) if isinstance(self.fold, tuple | list) else str(self.fold)
        match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
        if not match or not 2 <= (count := int(match[2])) <= MOST_FOLDS or int(match[1]) > count:
            raise UsageError(f"fold must be K/N, such as 1/5, with 2 to {MOST_FOLDS:,} folds, not {self.fold!r}.")
        return int(match[1]) or count, count

    @property
    def pattern(self) -> re.Pattern[str] | None:
        try:
            return None if self.group is None else re.compile(self.group)
        except (re.error, TypeError) as error:
            raise UsageError(f"group must be a regular expression, and {self.group!r} is none: {error}.") from None

    def held_out(self, seed: int) -> dict[str, Any]:
        """For the manifest. It has the seed too, since resharding may change the shuffle's."""
        if self.recalled:
            return dict(self.recalled["held_out"])
        share = str(self.share) if isinstance(self.share, Fraction) else self.share
        given = {"val": share, "fold": self.folds and "{}/{}".format(*self.folds), "group": self.group, "seed": seed}
        given["allow_ungrouped"] = self.allow_ungrouped or None
        return {name: value for name, value in given.items() if value is not None}
