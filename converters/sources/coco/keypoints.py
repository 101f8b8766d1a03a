"""Keypoints: every object gets the same number, with zeros where it has none."""

from collections.abc import Iterable
from dataclasses import dataclass

from dataprep.converters.sources.coco.document import Document
from dataprep.converters.sources.coco.objects import CleanObject
from dataprep.converters.sources.coco.values import Key, meaning
from dataprep.core.limits import MAX_KEYPOINTS
from dataprep.core.model.schema import Record


@dataclass(frozen=True)
class Skeletons:
    """`names` holds the point names of each category that has some. `count` is 0 with no keypoints."""

    count: int
    names: dict[Key | None, list[bytes]]

    def fields(self, objects: list[CleanObject], height: int, width: int) -> Record:
        if not self.count:
            return {}
        default = next(iter(self.names.values()), [b""] * self.count)
        zeros = [0.0] * (3 * self.count)
        points = [value for each in objects for value in (*each.keypoints, *zeros[len(each.keypoints) :])]
        return {
            "object/keypoint/x": [x / width for x in points[0::3]],
            "object/keypoint/y": [y / height for y in points[1::3]],
            "object/keypoint/visibility": points[2::3],
            "object/keypoint/text": [name for each in objects for name in self.names.get(each.category, default)],
            "object/keypoint/num": [sum(value > 0 for value in each.keypoints[2::3]) for each in objects],
        }


def find_skeletons(documents: Iterable[Document]) -> Skeletons:
    names: dict[Key | None, list[bytes]] = {}
    longest = 0
    for document in documents:
        given = [annotation.keypoints for annotation in document.annotations if annotation.has_keypoints]
        if given:
            lengths = {bytes(raw).count(b",") + 1 for raw in given}
            longest = max([longest, *(each // 3 for each in lengths if each % 3 == 0 and each <= 3 * MAX_KEYPOINTS)])
            for category in document.categories:
                if isinstance(category.keypoints, list) and category.keypoints:
                    names.setdefault(meaning(category.id), [str(name).encode() for name in category.keypoints])
    count = max([longest, *map(len, names.values())])
    return Skeletons(count, {key: points + [b""] * (count - len(points)) for key, points in names.items()})
