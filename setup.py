"""What pyproject.toml cannot yet say in a stable form."""

from setuptools import Extension, setup


def optional(module: str, algorithm: str) -> Extension:
    """Without a C compiler, libjpeg and NumPy do the same work, with the same results."""
    return Extension(
        f"dataprep.core.imaging.{module}",
        [f"core/imaging/{module}.c", f"core/imaging/{algorithm}.c"],
        depends=[f"core/imaging/{algorithm}.h"],
        optional=True,
        py_limited_api=True,
    )


extensions = [optional("_huffman", "huffman_walk"), optional("_flips", "row_flips")]
setup(ext_modules=extensions, options={"bdist_wheel": {"py_limited_api": "cp311"}})
