"""The slots of a prompt. Only the names below are slots: all other braces are text."""

import re

from steerer.types.conditions import ADJECTIVES, Condition
from steerer.types.errors import PolicyError

_SLOT = re.compile(r"\{(condition|emotion|adjective|topic|tone|strength|intensity)\}")
_ADVERBS = {"subtle": "subtly", "clear": "clearly", "intense": "intensely"}
_INTENSITIES = {
    "subtle": " Keep it to a light touch: a word or two.",
    "clear": "",
    "intense": " Make it strong, with vivid words, but stay believable.",
}


def slots(template: str) -> set[str]:
    """The slots that a template has for the parts of a condition."""
    return set(_SLOT.findall(template)) - {"strength", "intensity"}


def fill(template: str, condition: Condition) -> str:
    """Fill the slots in one pass, so that braces in a topic or tone stay text."""

    def value(slot: re.Match[str]) -> str:
        text = {
            "condition": str(condition),
            "emotion": condition.emotion,
            "adjective": ADJECTIVES.get(condition.emotion or "", condition.tone),
            "topic": condition.topic,
            "tone": condition.tone,
            "strength": _ADVERBS[condition.level],
            "intensity": _INTENSITIES[condition.level],
        }[slot[1]]
        if text is None:
            raise PolicyError(f"the template has the slot {slot[0]}, but this call has none to put")
        return text

    return _SLOT.sub(value, template)
