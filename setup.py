"""What pyproject.toml cannot yet say in a stable form."""

import platform
import sys

from setuptools import Extension, setup


def optional(folder: str, module: str, *algorithms: str, headers: tuple[str, ...] = (), flags: str = "") -> Extension:
    """Without a C compiler, libjpeg, OpenCV and NumPy do the same work, with the same results."""
    return Extension(
        f"dataprep.{folder.replace('/', '.')}.{module}",
        [f"{folder}/{name}.c" for name in (module, *algorithms)],
        depends=[f"{folder}/{name}.h" for name in (*algorithms, *headers)],
        extra_compile_args=flags.split(),
        optional=True,
        py_limited_api=True,
    )


extensions = [
    optional("core/imaging", "_huffman", "huffman_walk", "jpeg_scan"),
    optional("core/imaging", "_flips", "row_flips"),
    optional("core/imaging", "_rows"),
]
# These two refuse to load on a processor that lacks their instructions.
if sys.platform == "linux" and platform.machine() == "x86_64":
    extensions += [
        optional("formats", "_labelled", "record_parts", flags="-O3 -msse4.2 -fvisibility=hidden"),
        optional(
            "core/imaging",
            *("_crops", "jpeg_scan", "jpeg_crop", "crop_resize", "plain_size"),
            headers=("inverse_dct", "ycc_rows", "random_window", "scratch"),
            flags="-O3 -mavx2 -mbmi2 -ffp-contract=off -fvisibility=hidden",
        ),
    ]
setup(ext_modules=extensions, options={"bdist_wheel": {"py_limited_api": "cp311"}})
