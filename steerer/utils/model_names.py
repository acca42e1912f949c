"""What a model's name says about it, as the Hub, Ollama and GGUF files spell it."""

import re
from pathlib import PurePath

SMALL = 3.0
"""The most billions of parameters that a small model has."""

_SIZE = re.compile(r"(?<![a-z\d.])(?:(\d+)x|e)?(\d+(?:[._]\d)?)([bm])(?![a-z\d])")
_ALWAYS_SMALL = re.compile(r"smollm|tinyllama")
_THINKING = re.compile(r"think|reason|qwq|gpt-oss|magistral|smollm3|\br1\b|qwen3(?!.*instruct)")
_TAKES_SYSTEM = re.compile(
    r"(?!.*(gpt-oss|o1-mini|o1-preview))(gpt-\d|o\d\b|claude-|gemini-)[^:]*$"
)


def is_small(model: str | None) -> bool:
    """By the largest size in the name, since that of a mixture also gives its active part."""
    name = _name(model)
    sizes = [
        int(experts or 1) * float(number.replace("_", ".")) / (1000 if unit == "m" else 1)
        for experts, number, unit in _SIZE.findall(name)
    ]
    sizes = [size for size in sizes if size >= 0.05]  # "1m" is a context length
    return max(sizes) <= SMALL if sizes else bool(_ALWAYS_SMALL.search(name))


def thinks(model: str | None) -> bool:
    """Whether the model opens its replies with a thought unless it is told not to."""
    return bool(_THINKING.search(_name(model)))


def takes_system(model: str | None) -> bool:
    """Whether it is of a hosted family that has no persona for a system message to replace."""
    return bool(_TAKES_SYSTEM.match(_name(model)))


def _name(model: str | None) -> str:
    return PurePath(model or "").name.lower()
