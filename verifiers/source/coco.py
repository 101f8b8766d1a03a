"""Every image, annotation and caption of COCO's JSON files."""

from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from dataprep.core.imaging.pixels import is_image_name
from dataprep.core.raw.blobs import Blob
from dataprep.core.raw.given import annotation_file, image_files, with_splits
from dataprep.core.raw.tree import list_tree
from dataprep.core.text import storable
from dataprep.kinds.detection import options_of
from dataprep.verifiers.findings import Finding
from dataprep.verifiers.source.audit import Audit, lost, reasons
from dataprep.verifiers.source.coco_index import clean, key, load_index
from dataprep.verifiers.source.coco_objects import CocoComparer, SourceImage
from dataprep.verifiers.source.coco_panoptic import PanopticComparer, PanopticFile
from dataprep.verifiers.source.coco_parts import as_one, confusions


def check(audit: Audit) -> Iterator[Finding]:
    progress = audit.scanner.progress
    tree = list_tree(audit.raw, progress)
    audit.inventory = list(map(storable, tree))
    named = [annotation_file(path, audit.raw, tree) for _, path in with_splits(audit.paths.get("annotations"))]
    folders = dict(with_splits(audit.paths.get("images")))
    for split, entry in audit.manifest.splits.items():
        folder = folders.get(split) or folders.get(None)
        given = image_files(folder, audit.raw, tree, progress) if folder else []
        files = {storable(blob.name): blob for blob in (*tree.values(), *named, *given)}
        documents = entry.details["annotations"]
        audit.use(documents.values())
        if absent := [name for name in documents.values() if name not in files and not name.endswith("/")]:
            yield from (lost(name, "the split was converted from this file, which is not in RAW") for name in absent)
        else:
            yield from _check_split(audit, split, documents, files)
    masks = "mask, " if options_of(audit.manifest).get("masks") else ""
    masks += "panoptic segment, " if audit.manifest.options.get("panoptic") else ""
    audit.claim(f"every image, box, {masks}keypoint and caption that pycocotools finds for {', '.join(audit.splits)}")


def _check_split(audit: Audit, split: str, documents: dict[str, str], files: dict[str, Blob]) -> Iterator[Finding]:
    main_kind, main_name = next(iter(documents.items()))
    ledger, written = audit.ledgers[split], audit.written(split)
    if main_name.endswith("/"):  # Test images with no JSON.
        here = {name for name in files if name.rpartition("/")[0] == main_name[:-1] and is_image_name(name)}
        for name in sorted(here - {entry.source for entry in ledger}):
            yield lost(name, "this image is neither in the shards nor in the ledger")
        bare = [SourceImage(files[each.source], [], []) if each.source in files else None for each in written]
        yield from audit.compare_records(split, CocoComparer({}, audit.manifest.options.get("bits")), bare)
        return

    audit.scanner.progress.start("Reading annotations with pycocotools", None, "files")
    indexes = {
        kind: load_index(files[name], audit.manifest.options.get("encoding")) for kind, name in documents.items()
    }
    main = indexes[main_kind]
    segments = PanopticFile(documents["panoptic"], indexes["panoptic"], files) if "panoptic" in indexes else None
    if segments and main_kind == "panoptic":
        main.imgToAnns = {own: things for own, things in segments.things_by_image().items() if own in main.imgs}
    if are_parts := main_kind.startswith("part "):
        by_file = {documents[kind]: index for kind, index in indexes.items()}
        yield from confusions(by_file, ledger)
        main = as_one(by_file, ledger)
    listed = main.imgs | (indexes["image_info"].imgs if "image_info" in indexes else {})
    by_id = {key(entry.id): entry for entry in ledger if "images" in entry.written | entry.skipped}
    for image_id in sorted(listed.keys() - by_id.keys()):
        yield lost(main_name, f"image {image_id} is neither in the shards nor in the ledger")

    objects: dict[str, list[Any]] = {image_id: [] for image_id in listed}
    captions: dict[str, list[str]] = {image_id: [] for image_id in listed}
    strays = []
    for kind in dict.fromkeys(kind for kind in (main_kind, "captions") if kind in indexes):
        for image_id, annotations in (main if kind == main_kind else indexes[kind]).imgToAnns.items():
            for annotation in annotations:
                text = annotation.get("caption")
                is_object = text is None or annotation.get("bbox") or annotation.get("segmentation")
                if image_id in listed and text is not None:
                    captions[image_id] += map(clean, text if isinstance(text, list) else [text])
                if image_id not in listed or (is_object and annotation["category_id"] not in main.cats):
                    strays.append((annotation["file"] if are_parts else documents[kind], annotation["id"]))
                elif is_object:
                    objects[image_id].append(annotation)
    if main_kind != "keypoints" and "keypoints" in indexes:
        strays += [(documents["keypoints"], each) for each in _join_keypoints(indexes["keypoints"], main, objects)]
    rejected = Counter(
        (each.source, key(each.id.removeprefix("annotation "))) for each in ledger if not each.source_hash
    )
    for file, annotation_id in Counter(strays) - rejected:
        yield lost(file, f"annotation {annotation_id} fits no image or category, and is not in the ledger as skipped")
    for image_id in sorted(segments.entries.keys() - listed.keys()) if segments else ():
        assert segments
        if (documents["panoptic"], f"segments of {segments.entries[image_id].get('file_name')}") not in rejected:
            yield lost(
                documents["panoptic"], f"the segments of image {image_id} fit no image, and are not in the ledger"
            )
    for kind, index in indexes.items():
        role = main_kind if are_parts else kind
        names = index.strays["images"] if role in (main_kind, "image_info") else []
        for name in names + (
            index.strays["annotations"] if role in (main_kind, "captions", "keypoints", "panoptic") else []
        ):
            if (documents[kind], name) not in rejected:
                yield lost(documents[kind], f"{name} is no JSON object, and is not in the ledger as skipped")

    classes = _classes(audit, main)
    for own in objects.values():
        own[:] = [annotation for annotation in own if annotation["category_id"] in classes]
    labels = {own: label for own, (label, _) in _classes(audit, indexes["panoptic"]).items()} if segments else {}
    regions = {own: entry["segments_info"] for own, entry in segments.entries.items()} if segments else {}
    for entry in audit.left_by_choice(split):
        if objects.get(key(entry.id)) or any(each["category_id"] in labels for each in regions.get(key(entry.id), ())):
            yield lost(entry.source, "it was left out as empty, and has objects of the chosen classes")

    pngs = {own: segments.png(own) for own in by_id if own in regions} if segments else {}
    audit.use(storable(png.name) for png in pngs.values() if png)
    sources: list[SourceImage | None] = []
    for entry in written:
        image = listed.get(image_id := key(entry.id))
        if image is None or entry.source not in files:
            yield lost(entry.shard or split, f"image {entry.id} ({entry.source}) is not in RAW", entry.record)
            sources.append(None)
            continue
        name = unquote(image.get("file_name") or str(image.get("coco_url")).rpartition("/")[2])
        if not unquote(entry.source).endswith(name.removeprefix("./")) and "path-resolved" not in reasons(entry):
            yield lost(
                entry.shard or split, f"it was made from {entry.source}, and the JSON names {name}", entry.record
            )
        png = pngs.get(image_id)
        sources.append(
            SourceImage(files[entry.source], objects[image_id], captions[image_id], regions.get(image_id, ()), png)
        )
    comparer = CocoComparer(classes, audit.manifest.options.get("bits"))
    with_maps = PanopticComparer(comparer, labels, segments.things, main_kind == "panoptic") if segments else None
    yield from audit.compare_records(split, with_maps or comparer, sources)


def _join_keypoints(points: Any, main: Any, objects: dict[str, list[Any]]) -> Iterator[str]:
    """Yields the ids of those that belong to no object."""

    def twin_key(index: Any, annotation: Any) -> tuple[str, object]:
        return annotation["id"], index.cats.get(annotation["category_id"], {}).get("name")

    for image_id, annotations in points.imgToAnns.items():
        free = list(objects.get(image_id, ()))
        for annotation in annotations:
            wanted = twin_key(points, annotation)
            twins = (k for k, each in enumerate(free) if wanted in (twin_key(main, each), (each["id"], None)))
            if (position := next(twins, None)) is None:
                yield annotation["id"]
            else:
                twin = free.pop(position)
                twin["keypoints"] = annotation.get("keypoints") or twin.get("keypoints")


def _classes(audit: Audit, main: Any) -> dict[str, tuple[int | None, str]]:
    """A label is its category's id, unless all were renumbered. Then the manifest's table has it."""
    table = audit.manifest.classes
    by_id = {key(entry.source_id): entry.label for entry in table}
    by_name = {entry.name: entry.label for entry in table}
    names = {each: each if entry.get("name") is None else clean(entry["name"]) for each, entry in main.cats.items()}
    joined_by_name = all(entry.name == entry.source_id for entry in table)
    ids = {
        key(member[0]): member[0]
        for _, members in audit.manifest.options.get("chosen_classes", ())
        for member in members
    }
    classes = {}
    for each, name in names.items():
        own = main.cats[each]["id"]
        if chosen := audit.chosen_class(
            ids.get(own, own), name, by_name.get(name) if joined_by_name else by_id.get(own)
        ):
            classes[each] = chosen
    return classes
