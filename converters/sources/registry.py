"""A layout's Source, made from its options."""

import dataclasses
from collections.abc import Mapping
from typing import Literal, get_args, get_origin

from dataprep.converters.choices.options import Choices
from dataprep.converters.pipeline.options import Options
from dataprep.converters.pipeline.source import Option, Source
from dataprep.core.errors import UsageError, require_choice
from dataprep.formats.registry import FORMATS
from dataprep.kinds.kind import Kind
from dataprep.kinds.registry import get_layout, load


def source_type(dataset: str) -> type[Source]:
    found: type[Source] = load(get_layout(dataset).source)
    return found


def all_options(dataset: str) -> list[Option]:
    """The layout's own, and the choices that fit it."""
    return [*source_type(dataset).options(), *Choices.options(source_type(dataset))]


def make_source(dataset: str, options: Mapping[str, object]) -> tuple[Source, Choices]:
    choices, options = Choices.take_from(options, source_type(dataset))
    known = {option.name: option for option in all_options(dataset)}
    if unknown := [name for name in options if name not in known]:
        names = [*known, *(field.name for field in dataclasses.fields(Options))]
        raise UsageError(f"{dataset} has no option {', '.join(unknown)}. It has: {', '.join(names)}.")
    for name, value in options.items():
        if get_origin(known[name].type) is Literal:
            require_choice(name, value, get_args(known[name].type))
    return source_type(dataset)(**options), choices


def formats_for(kind: Kind) -> list[str]:
    return [name for name, container in FORMATS.items() if kind.fits(container.conventions)]
