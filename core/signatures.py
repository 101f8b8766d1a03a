"""Showing `help()` the keywords that type checkers see."""

import inspect
from collections.abc import Callable
from typing import TypeVar, get_args, get_type_hints

Function = TypeVar("Function", bound=Callable[..., object])


def lists_keywords(*defaults_from: Callable[..., object], **own_defaults: object) -> Callable[[Function], Function]:
    """Spell out a function's `**keywords: Unpack[...]` in its signature. A default that is not known shows as `...`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, rest = signature.parameters.values()
        known = {name: each for owner in defaults_from for name, each in inspect.signature(owner).parameters.items()}
        defaults = {name: each.default for name, each in known.items()} | own_defaults
        keywords = [
            inspect.Parameter(name, rest.KEYWORD_ONLY, default=defaults.get(name, ...), annotation=hint)
            for name, hint in get_type_hints(get_args(rest.annotation)[0]).items()
        ]
        vars(function)["__signature__"] = signature.replace(parameters=[*named, *keywords])
        return function

    return decorate
