"""The datasets by name. Each is imported when asked for, so none pays for another's libraries."""

import dataclasses
import importlib
from typing import Any

from dataprep.converters.pipeline.options import Options
from dataprep.converters.pipeline.source import Source
from dataprep.core.errors import UsageError, require_choice

DATASETS = ("coco", "imagenet", "inria", "volumes")


def source_module(dataset: str) -> str:
    require_choice("dataset", dataset, DATASETS)
    return f"dataprep.converters.sources.{dataset}.source"


def make_source(dataset: str, options: dict[str, Any]) -> Source:
    source_type: type[Source] = importlib.import_module(source_module(dataset)).SOURCE
    known = [field.name for field in dataclasses.fields(source_type)]
    if unknown := [name for name in options if name not in known]:
        known += [field.name for field in dataclasses.fields(Options)]
        raise UsageError(f"{dataset} has no option {', '.join(unknown)}. It has: {', '.join(known)}.")
    return source_type(**options)
