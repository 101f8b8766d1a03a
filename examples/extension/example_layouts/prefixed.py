"""Images whose names start with their class, as in `train/cat.17.jpg`."""

from dataclasses import dataclass
from typing import Annotated

from dataprep.converters import Built, FileItem, Flag, Listing, Request, Source, SplitListing
from dataprep.core import ClassEntry, DataError, hexdigest
from dataprep.core.imaging import ImagePolicy, prepare_image
from dataprep.formats import Conventions
from dataprep.kinds import classification


@dataclass(frozen=True)
class PrefixedSource(Source):
    """Convert images named SPLIT/CLASS.NUMBER.jpg."""

    separator: Annotated[str, Flag("What follows the class in a file's name.", "TEXT")] = "."

    def list_items(self, request: Request) -> Listing:
        blobs = [blob for name, blob in sorted(request.files().items()) if name.lower().endswith(".jpg")]
        if not blobs or any(blob.name.count("/") != 1 for blob in blobs):
            raise DataError(f"{request.raw} must hold images as SPLIT/CLASS{self.separator}NUMBER.jpg.")
        names = {blob.name: blob.name.split("/")[1].split(self.separator)[0] for blob in blobs}
        numbered = enumerate(sorted(set(names.values())), request.conventions.first_label)
        classes = {name: ClassEntry(label, name, name) for label, name in numbered}
        builder = PrefixedBuilder(request.conventions, request.decode)
        splits = []
        for split in request.choose({blob.name.split("/")[0] for blob in blobs}):
            members = [blob for blob in blobs if blob.name.startswith(f"{split}/")]
            items = [
                FileItem(blob.name.replace(split, names[blob.name], 1), blob, classes[names[blob.name]], "images", at)
                for at, blob in enumerate(members)
            ]
            schema = classification.schema(request.conventions)
            splits.append(SplitListing(split, schema, builder, items, found={"images": len(members)}))
        return Listing(tuple(classes.values()), splits)


@dataclass(frozen=True)
class PrefixedBuilder:
    conventions: Conventions
    decode: bool

    def build(self, item: FileItem) -> Built:
        data = item.blob.read()
        image = prepare_image(data, ImagePolicy(self.decode, rgb_only=self.conventions.rgb_only))
        record = classification.record(self.conventions, item.id.rpartition("/")[2], image, item.entry, item.position)
        return Built(record, hexdigest(data), image.repairs)

    def source_hash(self, item: FileItem) -> str:
        return hexdigest(item.blob.read())
