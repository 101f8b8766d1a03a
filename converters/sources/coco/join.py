"""Joining a split's images, objects, captions and keypoints into items."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from urllib.parse import unquote

from dataprep.converters.sources.coco.document import Annotation, Document, ImageEntry
from dataprep.converters.sources.coco.item import CocoItem
from dataprep.converters.sources.coco.locate import Locator, path_parts
from dataprep.converters.sources.coco.values import Key, meaning, spelling
from dataprep.core.errors import BadItemError, DataError
from dataprep.core.model.ledger import LedgerEntry, Note, skipped_entry
from dataprep.core.raw.blobs import Blob

_NOT_LOCATED = Blob("", "", 0)


class Joiner:
    """Feed it a split's documents, then call `locate`. What cannot be joined ends up in `rejected`."""

    def __init__(self, main: Document, categories: Container[Key], masks: bool) -> None:
        self._main, self._categories, self._masks = main, categories, masks
        self._items: dict[Key, CocoItem] = {}
        self.rejected: list[LedgerEntry] = []
        self.found = Counter[str]()

    def add_images(self, document: Document) -> None:
        problems = []
        self._reject_strays(document, "images")
        known_before = set(self._items)
        for position, entry in zip(document.positions("images"), document.images, strict=False):
            key, file_name = meaning(entry.id), _file_name(entry)
            if key is None or file_name is None:
                problems.append(f"entry {position} of images has no {'id' if key is None else 'file_name'}")
                continue
            item = CocoItem(
                spelling(entry.id), _NOT_LOCATED, file_name, entry.width, entry.height, [], [], [], self._masks, None
            )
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
                f"{document.name} has images that cannot be told apart:",
                problems,
                "Give each a file_name and its own id.",
            )

    def add_annotations(self, document: Document) -> None:
        self._reject_strays(document, "annotations")
        for annotation in document.annotations:
            item = self._item_of(annotation)
            if item and annotation.caption is None and meaning(annotation.category_id) in self._categories:
                item.objects.append(annotation)  # Nearly all are such, and no worker can start before the last.
                self.found["annotations"] += 1
                continue
            captions = annotation.captions
            units = {"annotations": int(annotation.is_object), "captions": len(captions)}
            for unit, count in units.items():
                self.found[unit] += count
            if item is None:
                problem = f"has image_id {annotation.image_id!r}, which is not among the images of {self._main.name}"
                self._reject(annotation, document, units, "unlisted-image", problem)
                continue
            item.captions += captions
            if units["annotations"] and meaning(annotation.category_id) in self._categories:
                item.objects.append(annotation)
            elif units["annotations"]:
                problem = f"has category_id {annotation.category_id!r}, which is not among the categories"
                self._reject(annotation, document, {"annotations": 1}, "unlisted-category", problem)

    def add_keypoints(self, document: Document) -> None:
        """They are joined by annotation id and category within the image, in order where those repeat."""
        names = {meaning(category.id): category.name for category in document.categories}
        main_names = {meaning(category.id): category.name for category in self._main.categories}
        taken: set[int] = set()
        self._reject_strays(document, "annotations")

        def is_twin(annotation: Annotation, other: Annotation) -> bool:
            category, other_category = meaning(annotation.category_id), meaning(other.category_id)
            same = (
                names[category] == main_names.get(other_category)
                if category in names
                else category in (None, other_category)
            )
            return same and id(other) not in taken and meaning(annotation.id) == meaning(other.id)

        for annotation in document.annotations:
            item = self._item_of(annotation)
            target = next((each for each in (item.objects if item else ()) if is_twin(annotation, each)), None)
            if target is None:
                self.found["annotations"] += 1
                problem = f"has no object of the same id, image and category in {self._main.name}"
                self._reject(annotation, document, {"annotations": 1}, "unlisted-object", problem)
                continue
            taken.add(id(target))
            if annotation.has_keypoints:
                target.keypoints = annotation.keypoints

    @property
    def items(self) -> Mapping[Key, CocoItem]:
        return self._items

    def file_names(self) -> list[str]:
        return [item.file_name for item in self._items.values()]

    def locate(self, locator: Locator) -> list[CocoItem]:
        exact: dict[str, bool] = {}
        claims: dict[str, set[str]] = {}
        errors: dict[str, BadItemError] = {}
        for item in self._items.values():
            try:
                item.blob, exact[item.id] = locator.locate(item.file_name)
                claims.setdefault(item.blob.name, set()).add("/".join(path_parts(item.file_name)).lower())
            except BadItemError as error:
                errors[item.id] = error
        located = []
        for item in self._items.values():
            if item.id not in errors and not exact[item.id] and len(claims[item.blob.name]) > 1:
                errors[item.id] = BadItemError("missing-image", f"only {item.source} fits it, and other names too")
            if failure := errors.get(item.id):
                note = Note(failure.reason, f"{failure.detail} (id {item.id} in {self._main.name})")
                self.rejected.append(skipped_entry(item.id, item.file_name, item.contents(), note))
                continue
            if not exact[item.id]:
                item.repairs.append(Note("path-resolved", f"listed as {item.file_name}"))
            located.append(item)
        return located

    def _item_of(self, annotation: Annotation) -> CocoItem | None:
        key = meaning(annotation.image_id)
        return None if key is None else self._items.get(key)

    def _reject_strays(self, document: Document, part: str) -> None:
        for position, text in document.strays.get(part, {}).items():
            self.found[part] += 1
            name = f"{part}[{position}]"
            note = Note("not-an-object", f"{name} is {text}, and not a JSON object")
            self.rejected.append(skipped_entry(name, document.name, {part: 1}, note))

    def _reject(
        self, annotation: Annotation, document: Document, units: dict[str, int], reason: str, problem: str
    ) -> None:
        name, lost = f"annotation {annotation.id}", {unit: count for unit, count in units.items() if count}
        self.rejected.append(skipped_entry(name, document.name, lost, Note(reason, f"{name} {problem}")))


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
