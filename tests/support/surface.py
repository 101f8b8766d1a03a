"""The public surface as plain data. To pin a release's: python -m tests.support.surface > tests/stored/surface.json"""

import dataclasses
import importlib
import inspect
import json
import tempfile
from pathlib import Path

import msgspec
import typer

from dataprep.cli.app import app
from tests.support.cases import CASES

LAYERS = ("cli", "converters", "core", "indexers", "kinds", "readers", "reports", "verifiers")


def parameters(function):
    """By name: the position, or `keyword`, and the default."""
    found = {}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            default = "required" if each.default is each.empty else repr(each.default)
            found[each.name] = f"{'keyword' if each.kind is each.KEYWORD_ONLY else position} {default}"
    return found


def names():
    """Each public name, method and attribute, with its parameters."""
    found = {}
    for layer in LAYERS:
        if importlib.util.find_spec(f"dataprep.{layer}") is None:
            continue
        module = importlib.import_module(f"dataprep.{layer}")
        for name in module.__all__:
            value, full = getattr(module, name), f"{layer}.{name}"
            found[full] = parameters(value) if inspect.isfunction(value) else {}
            if not inspect.isclass(value):
                continue
            if inspect.isfunction(value.__init__) or issubclass(value, msgspec.Struct):
                found[full] = parameters(value)
            fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            ours = [base for base in value.__mro__ if base.__module__.startswith("dataprep")]
            for member in sorted({*fields, *(each for base in ours for each in vars(base) if each[0] != "_")}):
                attribute = inspect.getattr_static(value, member, None)
                found[f"{full}.{member}"] = parameters(attribute) if inspect.isfunction(attribute) else {}
    return found


def flags(command=None, path="dataprep"):
    """Each command, with its arguments and flags: their spellings, default, choices and whether they repeat."""
    command = command or typer.main.get_command(app)
    context, own = command.context_class(command), {}
    for position, each in enumerate(command.params):
        spellings = [*each.opts, *each.secondary_opts] if each.opts[0][0] == "-" else [f"argument {position}"]
        for spelling in spellings:
            own[spelling] = {"takes_value": not getattr(each, "is_flag", False), "repeats": bool(each.multiple)}
            own[spelling]["choices"] = list(getattr(each.type, "choices", ()))
            own[spelling]["default"] = None if each.default is None else str(each.default)
    found = {path: own}
    for name in command.list_commands(context) if hasattr(command, "list_commands") else ():
        found |= flags(command.get_command(context, name), f"{path} {name}")
    return found


def rerun_terms(manifest):
    """What a conversion must find again in a finished output, to leave it alone."""
    inputs = {name: split.inputs for name, split in manifest.splits.items()}
    return msgspec.json.decode(msgspec.json.encode([manifest.dataset, manifest.options, manifest.classes, inputs]))


if __name__ == "__main__":
    reruns = {}
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            case.draw(Path(folder, "raw"))
            reruns[name] = rerun_terms(case.convert(Path(folder, "raw"), Path(folder, "out")))
    sections = {"names": names(), "flags": flags(), "reruns": reruns}
    lines = {
        title: [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in part.items()]
        for title, part in sections.items()
    }
    print("{\n" + ",\n".join(f'"{title}": {{\n' + ",\n".join(rows) + "\n}" for title, rows in lines.items()) + "\n}")
