"""What pyproject.toml cannot yet say in a stable form."""

from setuptools import Extension, setup

# Optional: without a C compiler, libjpeg checks every JPEG, with the same results.
walk = Extension(
    "dataprep.core.imaging._huffman",
    ["core/imaging/_huffman.c", "core/imaging/huffman_walk.c"],
    depends=["core/imaging/huffman_walk.h"],
    optional=True,
    py_limited_api=True,
)
setup(ext_modules=[walk], options={"bdist_wheel": {"py_limited_api": "cp311"}})
