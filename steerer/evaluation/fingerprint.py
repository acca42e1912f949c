"""Tells versions of the user's own bot apart, so that none resumes with another's replies."""

import inspect
import sys
from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from steerer.adapters.base import BaseBackend
from steerer.evaluation.ledger import digest

_DEPTH = 8


def fingerprint(backend: BaseBackend) -> list[object]:
    """The code and configuration behind a backend; nothing for ours, whose names say it all."""
    ours = type(backend).__module__.startswith("steerer.")
    code = getattr(backend, "code", None) if ours else backend
    return [] if code is None else [digest(_parts(code, _DEPTH))]


def _parts(value: Any, depth: int, *, state: bool = False) -> object:
    """In `state`, which a bot may change as it runs, counters, switches and lists do not count."""
    if isinstance(value, str | float) or (isinstance(value, int) and not state):
        return value
    if not depth:
        return None
    inner = partial(_parts, depth=depth - 1)
    match value:
        case partial():
            return [inner(value.func), inner(value.args), inner(value.keywords)]
        case MethodType():
            return [inner(value.__func__), inner(value.__self__, state=True)]
        case FunctionType():
            code, module = value.__code__, value.__globals__
            used = {n: v for n in code.co_names if _is_local(v := module.get(n), module)}
            used |= inspect.getclosurevars(value).nonlocals
            defaults = value.__defaults__, value.__kwdefaults__
            return [inner(code), inner(defaults), inner(used, state=True)]
        case CodeType():
            return [value.co_code.hex(), value.co_names, inner(value.co_consts)]
        case tuple():
            return [inner(item, state=state) for item in value]
        case dict():
            found = {str(key): inner(item, state=state) for key, item in value.items()}
            return {key: part for key, part in found.items() if part is not None}
        case object() if _is_users(type(value)) and hasattr(value, "__dict__"):
            methods = {
                n: m for n, m in vars(type(value)).items() if isinstance(m, FunctionType | str)
            }
            return [inner(methods), inner(vars(value), state=True)]
    return None


def _is_local(value: object, module: Mapping[str, Any]) -> bool:
    """A function counts only from its caller's own module: libraries are not followed."""
    return not isinstance(value, FunctionType) or value.__globals__ is module


def _is_users(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    standard = kind.__module__.partition(".")[0] in (*sys.stdlib_module_names, "steerer")
    return not standard and "site-packages" not in file
