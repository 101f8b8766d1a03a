"""A folder of shards as the listing of a conversion."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, cast

from dataprep.converters.pipeline.source import Listing, Request, SplitListing
from dataprep.converters.sources.shards.foreign import list_foreign
from dataprep.converters.sources.shards.items import RecordCopier, StoredItem
from dataprep.converters.sources.shards.own import list_own
from dataprep.converters.sources.shards.subsets import parse_subset, take_subset
from dataprep.converters.sources.shards.translation import Translation
from dataprep.core.errors import DataError, UsageError
from dataprep.core.model.manifest import MANIFEST_NAME, Manifest, has_ledger
from dataprep.core.model.splits import match_split
from dataprep.core.storage.paths import AnyPath, for_each, relative_name
from dataprep.core.text import abridged
from dataprep.indexers.discovery import find_shards, group_by_split, numbering_gaps, passed_over
from dataprep.indexers.inference import Survey
from dataprep.indexers.meaning import dataset_with
from dataprep.indexers.streaming import RecordFile

_log = logging.getLogger("dataprep")
_RECORD_FORMATS = ("tfrecord", "ofrecord")


class ShardSource:
    def __init__(
        self,
        root: AnyPath,
        manifest: Manifest | None,
        format: str | None,
        subset: float | Mapping[str, float] | None,
        seed: int,
    ) -> None:
        self._manifest, self._subset, self._seed = manifest, parse_subset(subset), seed
        self._files = {} if manifest else _record_files(root)
        found = {file.container.name for files in self._files.values() for file in files.values()}
        if len(found) > 1:
            raise DataError(f"{root} holds both TFRecord and OFRecord files.", remedy="Give a folder with one kind.")
        self._old_format = manifest.format if manifest else found.pop()
        self.format = format or self._old_format
        can_change = self._old_format in _RECORD_FORMATS and not (manifest and manifest.dataset == "inria")
        if self.format != self._old_format and not (can_change and self.format in _RECORD_FORMATS):
            raise UsageError(
                f"{root} cannot go from {self._old_format} to {self.format}.",
                remedy=f"Run dataprep convert on the raw data, with --format {self.format}.",
            )

    def list_items(self, request: Request) -> tuple[str, dict[str, Any], Listing]:
        """The dataset's name, the options for the manifest, and the items."""
        names = request.choose(self._manifest.splits if self._manifest else self._files)
        if unknown := [name for name in self._subset if name != "*" and not match_split(name, names)]:
            raise UsageError(f"A subset is given for {', '.join(unknown)}, but the splits are {', '.join(names)}.")
        dataset, options, (classes, splits) = self._as_found(names, request)
        if self.format != self._old_format:
            translation = Translation(
                self._old_format, self.format, dataset, dataset == "imagenet" and "adopted" not in options
            )
            classes = translation.classes(classes)
            for split in splits:
                split.schema, split.builder = translation.schema(split.schema), RecordCopier(translation)
                _number_in_source_order(split)
        for split in splits:
            take_subset(split, self._subset, self._seed, by_source=dataset in ("inria", "volumes"))
        return dataset, options | {"seed": self._seed}, Listing(classes, splits)

    def _as_found(self, names: list[str], request: Request) -> tuple[str, dict[str, Any], Listing]:
        if manifest := self._manifest:
            request.progress.start("Reading the ledger", None, "records")
            options = {name: value for name, value in manifest.options.items() if name != "shards"}
            options["resharded"] = {"content": manifest.fingerprints.content, "subset": self._subset}
            splits = [list_own(request.raw, manifest, name) for name in names]
            return manifest.dataset, options, Listing(manifest.classes, splits)
        splits, whole = [], Survey()
        for name in names:
            split, survey = list_foreign(name, self._files[name], request)
            splits.append(split)
            whole.merge(survey)
        keys = {field.name.removeprefix("image/") for field in whole.fields()}
        dataset, options = dataset_with(keys), {"adopted": {"subset": self._subset}}
        options |= {"masks": "object/mask" in keys} if dataset == "coco" else {}
        return dataset, options, Listing(whole.classes(), splits)


def _record_files(root: AnyPath) -> dict[str, dict[str, RecordFile]]:
    """By split, then by name."""
    if has_ledger(root):
        raise DataError(f"{root} has lost its {MANIFEST_NAME}.", remedy="Restore it, or convert again.")
    if not root.is_dir():
        raise DataError(f"{root} is not a folder.", remedy="Give the folder that holds the shards.")
    paths = find_shards(root)
    if gaps := [f"{pattern}: {gap}" for pattern, gap in numbering_gaps(paths)]:
        raise DataError(f"{root} is incomplete:", gaps, "Fetch the whole set again.")
    if others := passed_over(root, paths):
        _log.warning("Not taken, as they do not start as shards do: %s. Check that none is damaged.", abridged(others))
    return {
        split: {relative_name(file.path, root): file for file in for_each(root, RecordFile, members)}
        for split, members in group_by_split(paths, root).items()
    }


def _number_in_source_order(split: SplitListing) -> None:
    """As converting does: train by class and file name, and the others as they lie."""
    items = cast(Sequence[StoredItem], split.items)
    ordered = sorted(items, key=lambda item: item.id.partition("/")) if split.name == "train" else items
    for position, item in enumerate(ordered):
        item.position = position
