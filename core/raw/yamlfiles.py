"""YAML files, read as plain data: no tag makes an object, and every value stays the text that was typed."""

from dataprep.core.errors import DataError
from dataprep.core.limits import MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES

Value = str | list["Value"] | dict[str, "Value"]

_REMEDY = "Correct it there."


def parse_yaml(text: str, name: str) -> Value:
    """A class called `no` or `007` keeps its name, which typed YAML would turn into False or 7."""
    import yaml  # Workers start faster without it.

    if len(text.encode()) > MAX_YAML_BYTES:
        raise DataError(f"{name} is over the limit of {MAX_YAML_BYTES:,} bytes for YAML.", remedy="Shorten it.")
    too_deep = DataError(f"{name} is nested over the limit of {MAX_YAML_DEPTH} levels.", remedy="Flatten it.")
    values = 0

    def plain(node: yaml.Node, depth: int) -> Value:
        nonlocal values
        if (values := values + 1) > MAX_YAML_VALUES:
            raise DataError(
                f"With its aliases written out, {name} is over the limit of {MAX_YAML_VALUES:,} values.",
                remedy="Remove the aliases.",
            )
        if isinstance(node, yaml.ScalarNode):
            return str(node.value)
        if depth >= MAX_YAML_DEPTH:
            raise too_deep
        if isinstance(node, yaml.SequenceNode):
            return [plain(each, depth + 1) for each in node.value]
        mapping: dict[str, Value] = {}
        for key, value in node.value:
            if not isinstance(key.value, str) or key.value in mapping:
                problem = f"the key {key.value!r} is repeated" if isinstance(key.value, str) else "a key is not text"
                raise DataError(f"{name}, line {key.start_mark.line + 1:,}: {problem}.", remedy=_REMEDY)
            mapping[key.value] = plain(value, depth + 1)
        return mapping

    try:
        root = yaml.compose(text, yaml.BaseLoader)  # The loader in C has no guard against deep nesting.
    except RecursionError:
        raise too_deep from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DataError(f"{name} is not valid YAML, at line {line:,}: {error.problem}.", remedy=_REMEDY) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise DataError(f"{name} is not valid YAML, at line {line:,}: {error.reason}.", remedy=_REMEDY) from None
    return "" if root is None else plain(root, 0)
