"""Specs such as `hf:NAME`, which name a backend, a judge or a classifier in one string."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from steerer.types.errors import InputError, describe


def parse_spec(spec: str, forms: str, what: str) -> tuple[str, str]:
    """The scheme and its target. `forms` is a list such as "hf:NAME, topics[:FILE], emotion"."""
    scheme, _, target = spec.partition(":")
    needed = (f"{scheme}:", f"{scheme}[:") if target else (f"{scheme}[:",)
    if not any(
        form.startswith(needed) or form == spec == scheme.lower() for form in forms.split(", ")
    ):
        raise InputError(f"{what} is one of: {forms}")
    return scheme, target


def import_object(path: str) -> Any:
    """The object that `module:name` names. As with `python -m`, the current folder is searched."""
    module, _, name = path.partition(":")
    if not module or not name:
        raise InputError(f"py:{path} should be py:module:function")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return attrgetter(name)(importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot load py:{path}: {error}") from error
    except Exception as error:
        raise InputError(f"importing {module} raised {describe(error)}") from error


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each of these names when it is first asked for."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(homes[name], package), name)

    return find
