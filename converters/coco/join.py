"""Joining a split's images, objects, captions and keypoints into items."""

from collections import Counter
from collections.abc import Container, Iterable
from urllib.parse import unquote

from dataprep.converters.coco.document import Annotation, Document, ImageEntry
from dataprep.converters.coco.item import CocoItem
from dataprep.converters.coco.locate import ImageFinder, path_parts
from dataprep.converters.coco.values import Key, meaning, spelling
from dataprep.core.blobs import Blob
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.ledger import LedgerEntry, Note, skipped_entry

_NOT_LOCATED = Blob("", "", 0)


class Joiner:
    """Feed it a split's documents, then call `locate`. What cannot be joined ends up in `rejected`."""

    def __init__(self, main: Document, categories: Container[Key]) -> None:
        self._main, self._categories = main, categories
        self._items: dict[Key, CocoItem] = {}
        self.rejected: list[LedgerEntry] = []
        self.found = Counter[str]()

    def add_images(self, document: Document) -> None:
        problems = []
        known_before = set(self._items)
        for position, entry in enumerate(document.images):
            key, file_name = meaning(entry.id), _file_name(entry)
            if key is None or file_name is None:
                problems.append(f"entry {position} of images has no {'id' if key is None else 'file_name'}")
                continue
            item = CocoItem(spelling(entry.id), _NOT_LOCATED, file_name, entry.width, entry.height, [], [], [])
            known = self._items.setdefault(key, item)
            if known is item:
                self.found["images"] += 1
            elif path_parts(known.file_name) != path_parts(file_name):
                problems.append(f"{known.file_name} and {file_name} both have the id {key}")
            elif (meaning(known.width), meaning(known.height)) != (meaning(item.width), meaning(item.height)):
                problems.append(f"{file_name} (id {key}) is listed twice, with different sizes")
            elif key not in known_before:
                known.repairs.append(Note("repeated-image-entry", "listed again with the same id; written once"))
        if problems:
            raise DataError(
                f"{document.name} does not tell its images apart:",
                problems,
                "Give each a file_name and its own id.",
            )

    def add_annotations(self, document: Document) -> None:
        captions = sum(annotation.is_caption for annotation in document.annotations)
        self.found.update(annotations=len(document.annotations) - captions, captions=captions)
        for annotation in document.annotations:
            unit = "captions" if captions and annotation.is_caption else "annotations"
            item = self._image_of(annotation, document, unit)
            if item is None:
                continue
            if unit == "captions":
                item.captions.append(str(annotation.caption))
            elif meaning(annotation.category_id) in self._categories:
                item.objects.append(annotation)
            else:
                problem = f"has category_id {annotation.category_id!r}, which is not among the categories"
                self._reject(annotation, document, unit, "unlisted-category", problem)

    def add_keypoints(self, document: Document) -> None:
        """They are joined by annotation id within the image, in order where an id repeats."""
        taken: set[int] = set()
        for annotation in document.annotations:
            if not annotation.has_keypoints:
                continue
            item, key = self._items.get(meaning(annotation.image_id)), meaning(annotation.id)  # type: ignore[arg-type]
            twins = (each for each in (item.objects if item else ()) if meaning(each.id) == key)
            target = None if key is None else next((each for each in twins if id(each) not in taken), None)
            if target is None:
                self.found["keypoint sets"] += 1
                problem = f"has keypoints, but {self._main.name} has no such object in image {annotation.image_id!r}"
                self._reject(annotation, document, "keypoint sets", "unlisted-object", problem)
            else:
                taken.add(id(target))
                target.keypoints = annotation.keypoints

    def file_names(self) -> list[str]:
        return [item.file_name for item in self._items.values()]

    def locate(self, finder: ImageFinder, home: str | None, split: str) -> list[CocoItem]:
        located = []
        for item in self._items.values():
            try:
                item.blob, exact = finder.locate(item.file_name, home, split)
            except BadItemError as error:
                note = Note(error.reason, f"{error.detail} (id {item.id} in {self._main.name})")
                self.rejected.append(skipped_entry(item.id, item.file_name, item.contents(), note))
                continue
            if not exact:
                item.repairs.append(Note("path-resolved", f"listed as {item.file_name}"))
            located.append(item)
        return located

    def _image_of(self, annotation: Annotation, document: Document, unit: str) -> CocoItem | None:
        key = meaning(annotation.image_id)
        item = None if key is None else self._items.get(key)
        if item is None:
            problem = f"has image_id {annotation.image_id!r}, which is not among the images of {self._main.name}"
            self._reject(annotation, document, unit, "unlisted-image", problem)
        return item

    def _reject(self, annotation: Annotation, document: Document, unit: str, reason: str, problem: str) -> None:
        name = f"annotation {annotation.id}"
        self.rejected.append(skipped_entry(name, document.name, {unit: 1}, Note(reason, f"{name} {problem}")))


def _file_name(entry: ImageEntry) -> str | None:
    if isinstance(entry.file_name, str) and entry.file_name:
        return entry.file_name
    if isinstance(entry.coco_url, str) and entry.coco_url:
        # LVIS has only the address, whose last folder says which of COCO's sets holds the image.
        return "/".join(path_parts(unquote(entry.coco_url))[-2:])
    return None


def unannotated_document(folder: str, files: Iterable[Blob]) -> Document:
    """A folder of test images with no JSON. Official names are the id with leading zeros."""
    names = sorted(blob.name.removeprefix(f"{folder}/") for blob in files)
    ids = [meaning(name.rpartition(".")[0].rpartition("_")[2]) for name in names]
    numbered = all(isinstance(each, int) for each in ids) and len(set(ids)) == len(ids)
    images = [ImageEntry(each if numbered else name, name) for each, name in zip(ids, names, strict=True)]
    return Document(f"{folder}/", images, [], [])
