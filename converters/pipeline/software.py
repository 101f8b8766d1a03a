"""The library versions that can change the bytes of a record."""

from contextlib import suppress
from functools import cache
from importlib import metadata

_DISTRIBUTIONS = ("dataprep-shards", "imagecodecs", "numpy", "pillow", "pycocotools", "simplejpeg")


@cache
def software_versions() -> dict[str, str]:
    versions = {}
    for name in _DISTRIBUTIONS:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
