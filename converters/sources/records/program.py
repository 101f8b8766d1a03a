"""The program around `build`. It can change a record in ways that no name in `build` leads to, as by setting a
library's option, so a resume must find all of it unchanged."""

import ast
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from dataprep.converters.sources.records.fingerprints import is_users
from dataprep.converters.sources.records.reads import Stamps, absolute, stamp_of
from dataprep.core.execution.quiet import warnings_ignored
from dataprep.core.hashing import hexdigest

# These are what one changes in order to resume, and none decides a record.
_HOW_TO_RUN = ("on_error", "workers", "engine", "ray_address", "progress", "overwrite")


def program_fingerprint() -> str:
    """Of the main script's code and arguments. A notebook has no script, and its arguments are new with each kernel."""
    file = getattr(sys.modules.get("__main__"), "__file__", None)
    if file:
        try:
            code: object = _code_in(Path(file).read_bytes())
        except (OSError, SyntaxError, ValueError, RecursionError):  # It is compiled, or in a zip.
            code = stamp_of(file) or stamp_of(os.path.dirname(file))
    elif sys.argv[:1] == ["-c"]:
        code = sys.orig_argv
    else:
        return ""
    return hexdigest(ascii((code, sys.argv[1:])).encode())


def _code_in(source: bytes) -> str:
    """Without comments and layout."""
    with warnings_ignored():  # Python has shown them once already.
        tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "write_dataset":
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _HOW_TO_RUN]
    return ast.dump(tree)


def module_stamps() -> Stamps:
    """Of the user's modules that this process has imported so far."""
    return {absolute(file): stamp_of(file) for file in _users_modules()}


def _users_modules() -> Iterator[str]:
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if name not in ("__main__", "__mp_main__") and is_users(file, name):
            yield cast(str, file)
