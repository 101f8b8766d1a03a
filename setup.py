"""What pyproject.toml cannot yet say in a stable form."""

from setuptools import Extension, setup


def optional(module: str, *algorithms: str) -> Extension:
    """Without a C compiler, libjpeg, OpenCV and NumPy do the same work, with the same results."""
    return Extension(
        f"dataprep.core.imaging.{module}",
        [f"core/imaging/{name}.c" for name in (module, *algorithms)],
        depends=[f"core/imaging/{name}.h" for name in algorithms],
        optional=True,
        py_limited_api=True,
    )


extensions = [optional("_huffman", "huffman_walk"), optional("_flips", "row_flips"), optional("_rows")]
setup(ext_modules=extensions, options={"bdist_wheel": {"py_limited_api": "cp311"}})
