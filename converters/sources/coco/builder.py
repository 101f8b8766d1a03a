"""From an item to its record."""

from dataclasses import dataclass

from pycocotools import mask as coco_mask

from dataprep.converters.pipeline.source import Built
from dataprep.converters.sources.coco.item import CocoItem
from dataprep.converters.sources.coco.keypoints import Skeletons
from dataprep.converters.sources.coco.mask_png import masks_to_png
from dataprep.converters.sources.coco.objects import ObjectCleaner
from dataprep.converters.sources.coco.values import Key
from dataprep.core.errors import BadItemError
from dataprep.core.hashing import hexdigest
from dataprep.core.imaging.images import ImagePolicy, StoredImage, prepare_image
from dataprep.core.model.ledger import Note
from dataprep.core.model.manifest import ClassEntry
from dataprep.kinds import detection
from dataprep.kinds.detection_signs import observe_given_boxes, observe_masks


@dataclass(frozen=True)
class CocoBuilder:
    policy: ImagePolicy
    masks: bool
    classes: dict[Key, ClassEntry]
    skeletons: Skeletons

    def source_hash(self, item: CocoItem) -> str:
        return hexdigest(item.blob.read())

    def build(self, item: CocoItem) -> Built:
        data = item.blob.read()
        declared = item.declared_size
        image = prepare_image(data, self.policy, declared)
        cleaner = ObjectCleaner(image.height, image.width, self.masks, self.skeletons.count)
        return self._assemble(item, data, image, check_size(declared, image), cleaner)

    def _assemble(
        self, item: CocoItem, data: bytes, image: StoredImage, size_repairs: list[Note], cleaner: ObjectCleaner
    ) -> Built:
        height, width = image.height, image.width
        objects = cleaner.clean(item.objects)
        labelled = [
            detection.Object(self.classes[each.category], each.box, each.area, each.crowd)
            for each in objects
            if each.category is not None
        ]
        record = detection.record(item.id, item.file_name, image, labelled, item.captions)
        record |= self.skeletons.fields(objects, height, width)
        observed = observe_given_boxes(item.file_name, cleaner.given_boxes, width, height)
        if self.masks:
            strings = [each.mask.rle["counts"] for each in objects if each.mask]
            record["object/mask"] = masks_to_png(strings, height, width)
            if drawn := [each for each in objects if each.mask and each.mask.is_drawn]:
                extents = coco_mask.toBbox([each.mask.rle for each in drawn if each.mask]).tolist()
                observed |= observe_masks(item.file_name, [each.box for each in drawn], extents)
        dropped = len(item.objects) - len(objects)
        return Built(
            record,
            hexdigest(data),
            [*item.repairs, *image.repairs, *size_repairs, *cleaner.repairs],
            cleaner.skips,
            {"annotations": dropped} if dropped else None,
            observed=observed,
        )


def check_size(declared: tuple[int, int], image: StoredImage) -> list[Note]:
    actual = (image.width, image.height)
    if declared == actual:
        return []
    shown = f"{image.width} x {image.height}"
    if all(given in (0, real) for given, real in zip(declared, actual, strict=True)):
        return [Note("size-filled-in", f"no size declared; the image is {shown}")]
    if image.orientation >= 5 and declared == actual[::-1]:
        return [Note("size-turned", f"the size declared is that before the EXIF turn; the image is {shown}")]
    raise BadItemError(
        "size-mismatch",
        f"the annotations say {declared[0]} x {declared[1]}, but the image is {shown}, so they may not fit it; "
        "correct the JSON or restore the original image",
    )
