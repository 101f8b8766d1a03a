"""One image with what its label file says."""

import msgspec

from dataprep.converters.sources.coco.item import CocoItem
from dataprep.core.raw.blobs import Blob
from dataprep.core.text import storable


class SidecarItem(CocoItem, gc=False):
    """`instances` is a picture of the objects' numbers. They run up to `object_count`, whichever objects are kept."""

    label_file: str
    instances: Blob | None
    object_count: int

    def identity(self) -> bytes:
        instances = self.instances and storable(self.instances.name)
        return super().identity() + msgspec.json.encode((self.label_file, instances, self.object_count))
