"""A folder of shards as the listing of a conversion."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import cast

from dataprep.converters.pipeline.source import Listing, Request, SplitListing
from dataprep.converters.sources.registry import formats_for
from dataprep.converters.sources.shards.foreign import list_foreign
from dataprep.converters.sources.shards.items import RecordCopier, StoredItem
from dataprep.converters.sources.shards.own import list_own
from dataprep.converters.sources.shards.subsets import parse_subset, take_subset
from dataprep.converters.sources.shards.translation import Translation
from dataprep.core.errors import DataError, UsageError, require_choice
from dataprep.core.model.manifest import APPENDED, MANIFEST_NAME, Manifest, has_ledger
from dataprep.core.model.splits import match_split
from dataprep.core.raw.accounting import leave
from dataprep.core.storage.paths import AnyPath, for_each, relative_name
from dataprep.formats.base import locate
from dataprep.formats.registry import FORMATS, RECORD_FORMATS
from dataprep.formats.spelling import plain_key
from dataprep.indexers.discovery import find_shards, group_by_split, numbering_gaps, passed_over
from dataprep.indexers.streaming import RecordFile
from dataprep.kinds.inference import Survey
from dataprep.kinds.key_maps import GivenKeys, KeyMap, is_tar_sample
from dataprep.kinds.registry import UNKNOWN, kind_named_by, kind_of, recognised

_NEEDED = ("encoded", "class/label")
_SAMPLED = 64


class ShardSource:
    def __init__(
        self,
        root: AnyPath,
        manifest: Manifest | None,
        format: str | None,
        subset: float | Mapping[str, float] | None,
        seed: int,
        keys: tuple[GivenKeys, int | None],
    ) -> None:
        self._manifest, self._subset, self._seed = manifest, parse_subset(subset), seed
        self._keys, self._view = keys, cast(KeyMap | None, None)
        if keys != (None, None) and manifest:
            raise UsageError(
                f"--key and --label-base are for another writer's shards, and dataprep wrote {root}.",
                remedy="Give the shards that it was made from." if manifest.is_adopted else "",
            )
        self._files = {} if manifest else _record_files(root)
        found = {file.container.name for files in self._files.values() for file in files.values()}
        if len(found) > 1:
            raise DataError(
                f"{root} holds both {' and '.join(sorted(found))} files.", remedy="Give a folder with one kind."
            )
        self._old_format = manifest.format if manifest else found.pop()
        self.format = format or self._old_format
        require_choice("format", self.format, FORMATS)
        targets = formats_for(kind_of(manifest) if manifest else UNKNOWN)
        can_change = {self._old_format, self.format} <= RECORD_FORMATS.keys() and self.format in targets
        if self.format != self._old_format and not can_change:
            raise UsageError(
                f"{root} cannot go from {self._old_format} to {self.format}.",
                remedy=f"Write it again from the raw data, with --format {self.format}.",
            )

    def list_items(self, request: Request) -> tuple[str, dict[str, object], Listing]:
        """The dataset's name, the options for the manifest, and the items."""
        names = request.choose(self._manifest.splits if self._manifest else self._files)
        if unknown := [name for name in self._subset if name != "*" and not match_split(name, names)]:
            raise UsageError(f"A subset is given for {', '.join(unknown)}, but the splits are {', '.join(names)}.")
        dataset, options, (classes, splits) = self._as_found(names, request)
        kind = kind_of(self._manifest) if self._manifest else kind_named_by(dataset)
        # Appended records are numbered after the others, and one conversion would have numbered all together.
        renumbers = APPENDED in options and kind.has_positions and request.conventions.position_key
        if self.format != self._old_format or self._view or renumbers:
            translation = Translation.of(kind, self._old_format, self.format, adopted="adopted" in options)
            classes = translation.classes(classes)
            for split in splits:
                stored = split.schema if self._manifest else None
                own = dataclasses.replace(translation, old_schema=split.schema, stored_schema=stored, view=self._view)
                split.builder, split.schema = RecordCopier(self._old_format, own), translation.schema(split.schema)
                _number_in_source_order(split)
        if APPENDED in options:
            options[APPENDED] = []
        for split in splits:
            by_source = kind.keeps_sources_whole or split.schema.record_per_file  # Blocks are of no use apart.
            take_subset(split, self._subset, self._seed, by_source)
        return dataset, options | {"seed": self._seed}, Listing(classes, splits)

    def _as_found(self, names: list[str], request: Request) -> tuple[str, dict[str, object], Listing]:
        if manifest := self._manifest:
            request.progress.start("Reading the ledger", None, "records")
            options = {name: value for name, value in manifest.options.items() if name != "shards"}
            options["resharded"] = {"content": manifest.fingerprints.content, "subset": self._subset}
            splits = [list_own(request.raw, manifest, name) for name in names]
            return manifest.dataset, options, Listing(manifest.classes, splits)
        splits, whole = [], Survey()
        if self._keys != (None, None):
            firsts = (islice(next(iter(files.values())).features(), _SAMPLED) for files in self._files.values())
            stored = dict.fromkeys(key for records in firsts for features, _ in records for key in features)
            key_map = "webdataset" if self._keys[0] is None and is_tar_sample(stored) else self._keys[0]
            self._view = KeyMap.of_images(key_map, self._keys[1], FORMATS[self._old_format].conventions, stored)
        for name in names:
            split, survey = list_foreign(name, self._files[name], request, self._view)
            splits.append(split)
            whole.merge(survey)
        if self._view:
            self._require_images_and_labels(names, self._view, whole)
        dataset, options = recognised(field.name for field in whole.fields())
        given = {
            name: value for name, value in zip(("key_map", "label_base"), self._keys, strict=True) if value is not None
        }
        return dataset, {"adopted": {"subset": self._subset, **given}, **options}, Listing(whole.classes(), splits)

    def _require_images_and_labels(self, names: list[str], view: KeyMap, whole: Survey) -> None:
        """Our readers need them in every record."""
        lacked = [each.name for each in whole.fields() if each.optional and plain_key(each.name) in _NEEDED]
        places = [
            f"{locate(file.path, number, None)} has no {' or '.join(view.sources.get(key, (key,)))}"
            for name in (names if lacked else ())
            for file in self._files[name].values()
            for number, (_, _, payload) in enumerate(file.stored([]))
            for key in set(lacked) - view(file.container.decoder(None)(payload)).keys()
        ]
        if places:
            remedy = "Remove those records, choose the complete splits with --split, or reshard without a key map."
            raise DataError("Some records lack their image or their label:", places, remedy)


def _record_files(root: AnyPath) -> dict[str, dict[str, RecordFile]]:
    """By split, then by name."""
    if has_ledger(root):
        raise DataError(f"{root} has lost its {MANIFEST_NAME}.", remedy="Restore it, or convert again.")
    if not root.is_dir():
        raise DataError(f"{root} is not a folder.", remedy="Give the folder that holds the shards.")
    paths = find_shards(root)
    if gaps := [f"{pattern}: {gap}" for pattern, gap in numbering_gaps(paths)]:
        raise DataError(f"{root} is incomplete:", gaps, "Fetch the whole set again.")
    leave(passed_over(root, paths), "They do not start as shards do. Check that none is damaged.", "entries")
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
