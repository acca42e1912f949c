"""The policies that ship with steerer, by name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

from steerer.backend import BaseBackend
from steerer.policies.instruction import InstructionPolicy, PolicyFile, read_policy
from steerer.protocols import Policy

SMALL_MODELS = ("smollm2-360m-instruct", "smollm2-135m-instruct")
"""The models on which the firmer policy was measured."""


@functools.cache
def bundled_file(name: str) -> PolicyFile:
    """A policy file from this folder."""
    return read_policy(Path(__file__).with_name(f"{name}.json"))


def _policy(*names: str) -> InstructionPolicy:
    return InstructionPolicy(*map(bundled_file, names))


def bundled_for(backend: BaseBackend) -> InstructionPolicy:
    """The firmer policy for the small models that it was measured on, else the general one."""
    small = Path(backend.model or "").name.lower() in SMALL_MODELS
    return _policy("small", "general") if small else _policy("general")


NAMED: dict[str, Callable[[BaseBackend], Policy]] = {
    "instruction": bundled_for,
    "general": lambda backend: _policy("general"),
    "small": lambda backend: _policy("small", "general"),
    "none": lambda backend: _policy(),
}
