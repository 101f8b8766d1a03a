"""Writes what is derived from the code: docs/api.md, and the keywords of `convert` for type checkers."""

import importlib
import inspect
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from dataprep.converters.sources.registry import all_options
from dataprep.core.model.arrays import DType
from dataprep.core.storage.paths import StrPath
from dataprep.kinds.registry import BUILT_IN

ROOT = Path(__file__).parent.parent
MODULES = "converters readers verifiers reports indexers core core.imaging formats kinds".split()  # noqa: SIM905
MODULES += ["kinds.classification", "kinds.detection"]

_DOTTED = re.compile(r"\b((?:[a-z_]\w*\.)+)([A-Za-z_]\w*)")


def type_text(hint: object) -> str:
    text = inspect.formatannotation(hint).replace(repr(StrPath), "StrPath").replace(repr(DType), "DType")
    text = text.replace("NoneType", "None")
    return re.sub(r"ForwardRef\('(\w+)'\)|~", r"\1", text)


def keywords_module() -> str:
    types: dict[str, dict[str, None]] = {}
    for layout in BUILT_IN:
        for option in all_options(layout):
            types.setdefault(option.name, {})[type_text(option.type)] = None
    body = "".join(f"    {name}: {' | '.join(texts)}\n" for name, texts in types.items())
    imports = {f"from {module[:-1]} import {name}\n" for module, name in _DOTTED.findall(body)}
    code = (
        '"""The keywords of `convert`, for editors and type checkers. `make generate` writes this file."""\n\n'
        "from typing import Any, Literal\n"
        "from dataprep.converters.pipeline.options import GrowKeywords\n"
        "from dataprep.core.model.arrays import DType\n"
        "from dataprep.core.storage.paths import StrPath\n"
        f"{''.join(sorted(imports))}\n\n"
        "class ConvertKeywords(GrowKeywords, total=False):\n    seed: int\n    check: str\n    strict: bool\n"
    ) + _DOTTED.sub(r"\2", body)
    for arguments in (["check", "--fix-only"], ["format"]):
        command = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", "converters/keywords.py"]
        code = subprocess.run(command, input=code, stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT).stdout
    return code


def reference_page() -> str:
    parts = [
        "# API reference\n\nEvery public name, with its signature and its docstring. `make generate` writes this page."
    ]
    for name in MODULES:
        module = importlib.import_module(f"dataprep.{name}")
        parts.append(f"## dataprep.{name}\n\n{inspect.getdoc(module)}")
        for public in sorted(module.__all__, key=lambda each: (each[0].isupper(), each)):
            if inspect.isfunction(value := getattr(module, public)) or inspect.isclass(value):
                parts += [f"### {public}", "```text\n" + "\n".join(_described(public, value)).rstrip() + "\n```"]
    return "\n\n".join(parts) + "\n"


def _described(name: str, value: object, indent: str = "") -> Iterator[str]:
    yield from (indent + line for line in _signature(name, value))
    doc = inspect.cleandoc(vars(value).get("__doc__") or "") if inspect.isclass(value) else inspect.getdoc(value)
    if doc and not doc.startswith(f"{name}("):  # Dataclasses make one up.
        yield from (f"{indent}    {line}".rstrip() for line in doc.splitlines())
    yield ""
    ours = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("dataprep")]
    for member in sorted({each for base in ours for each in vars(base) if not each.startswith("_")}):
        found = inspect.getattr_static(value, member)
        if isinstance(found, property) and found.fget:
            yield f"    {member}: {_short(type_text(found.fget.__annotations__['return']))}"
            yield from (f"        {line}".rstrip() for line in (inspect.getdoc(found) or "").splitlines())
            yield ""
        elif inspect.isroutine(method := getattr(value, member)) and getattr(method, "__name__", "") == member:
            yield from _described(member, method, "    ")


def _signature(name: str, value: object) -> list[str]:
    try:
        signature = inspect.signature(value)
    except ValueError:
        return [name]
    parameters, starred = [], False
    for each in signature.parameters.values():
        if each.name == "self" or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        if each.kind is each.KEYWORD_ONLY and not starred:
            parameters.append("*")
            starred = True
        hint = re.sub(r"^Annotated\[(.*), Flag.*", r"\1", _short(type_text(each.annotation)))
        plain = isinstance(each.default, str | int | float | tuple | None)
        default = "" if each.default is each.empty else f" = {each.default!r}" if plain else " = ..."
        parameters.append(f"{each.name}: {hint}{default}")
    result = "" if inspect.isclass(value) else f" -> {_short(type_text(signature.return_annotation))}"
    if len(line := f"{name}({', '.join(parameters)}){result}") <= 110:
        return [line]
    return [f"{name}(", *(f"    {each}," for each in parameters), f"){result}"]


def _short(text: str) -> str:
    text = re.sub(r"numpy\.ndarray\[tuple\[[^]]*\], numpy\.dtype\[([^]]*)\]\]", r"NDArray[\1]", text)
    return _DOTTED.sub(r"\2", text)


GENERATED = {"converters/keywords.py": keywords_module, "docs/api.md": reference_page}

if __name__ == "__main__":
    if len(sys.argv) == 1:  # One after the other, since the page shows the keywords.
        for target in GENERATED:
            subprocess.run([sys.executable, __file__, target], check=True)
    else:
        (ROOT / sys.argv[1]).write_text(GENERATED[sys.argv[1]]())
