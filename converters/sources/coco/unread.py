"""The keys of an annotation file that no record holds."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import msgspec

from dataprep.converters.sources.coco.values import number
from dataprep.core.raw.accounting import leave

Keys = dict[str, msgspec.Raw]

_KEYS = msgspec.json.Decoder(Keys)
# These are no labels, or follow from those that are read.
_CUSTOMARY = {
    "": {"info", "licenses", "type"},
    "images": {"license", "flickr_url", "url", "date_captured"},
    "annotations": {"num_keypoints"},
    "segments_info": set(),
}
_NOTHING = (b"null", b"false", b"0", b"0.0", b'""', b"[]", b"{}")


def keys_of(entries: Iterable[msgspec.Raw]) -> Iterator[Keys]:
    """With each of an entry's `attributes` as a key of its own."""
    for keys in map(_KEYS.decode, entries):
        if "attributes" in keys:
            with suppress(msgspec.ValidationError):
                keys |= {f"attributes.{name}": value for name, value in _KEYS.decode(keys["attributes"]).items()}
                del keys["attributes"]
        yield keys


def take_rotation(keys: Keys) -> float | None:
    with suppress(KeyError, msgspec.ValidationError):
        if (degrees := number(msgspec.json.decode(keys["attributes.rotation"]))) is not None:
            del keys["attributes.rotation"]
            return degrees % 180
    return None


def leave_unread_keys(part: str, entries: Iterable[Keys], read: Collection[str]) -> None:
    """A key counts once it has a value other than zero, false or nothing."""
    known, unread = {*read, *_CUSTOMARY[part]}, []
    for keys in entries:
        if not known.issuperset(keys):
            unread += (found := [name for name in keys.keys() - known if bytes(keys[name]) not in _NOTHING])
            known.update(found)
    leave((f"{part}.{name}".lstrip(".") for name in unread), "No record has a place for these labels.", "JSON keys")
