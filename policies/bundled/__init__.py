"""The policies that ship with steerer, by name."""

import functools
from collections.abc import Callable
from pathlib import Path

from steerer.policies.instruction import (
    Entry,
    InstructionPolicy,
    PolicyFile,
    TurnPrompt,
    read_policy,
)
from steerer.types.protocols import Policy
from steerer.utils.model_names import is_small

GENERATOR = Path(__file__).with_name("generator.safetensors")


@functools.cache
def bundled_file(name: str) -> PolicyFile:
    """A policy file from this folder."""
    return read_policy(Path(__file__).with_name(f"{name}.json"))


def _policy(*names: str) -> InstructionPolicy:
    return InstructionPolicy(*map(bundled_file, names))


def _for_all(entry: Entry) -> InstructionPolicy:
    every = {"*": entry}
    return InstructionPolicy(PolicyFile(emotions=every, topics=every, tones=every), adapts=False)


def bundled_for(model: str | None) -> InstructionPolicy:
    """Openings for a small model, which would ignore an instruction."""
    return _policy("small", "general") if is_small(model) else _policy("general")


NAMED: dict[str, Callable[[str | None], Policy]] = {
    "instruction": bundled_for,
    "general": lambda model: _policy("general"),
    "small": lambda model: _policy("small", "general"),
    "none": lambda model: _policy(),
    # The baselines: what most people would write, and the generator paper's two templates.
    "plain": lambda model: _for_all(
        Entry(system="You are a chatbot. Always express {condition} in your reply.")
    ),
    "human-0": lambda model: _for_all(
        Entry(turns=(TurnPrompt(before="There is {condition} in the following response: "),))
    ),
    "human-1": lambda model: _for_all(
        Entry(turns=(TurnPrompt(before="Making the following response full of {condition}: "),))
    ),
}
