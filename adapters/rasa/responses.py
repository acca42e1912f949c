"""Chooses a response's variation and fills its slots, by Rasa's rules."""

import random
import re
from collections.abc import Mapping, Sequence
from typing import Any

from steerer.adapters.rasa.metadata import Response
from steerer.types.reply import Skip

_FILLED = ("text", "image", "custom", "buttons", "attachment", "quick_replies")
_BRACES = re.compile(r"\{\{|\}\}|\{([^\n{}]+)\}|[{}]")
_OPT_OUTS = ("reword", "rephrase")  # the second is Rasa Pro's name


def eligible(
    variations: Sequence[Response], slots: Mapping[str, Any], channel: str | None
) -> list[Response]:
    """The variations that may be sent: this channel's first, and within those, conditional ones."""
    conditional = [
        variation
        for variation in variations
        if variation.get("condition")
        and all(_same(slots.get(c["name"]), c.get("value")) for c in variation["condition"])
    ]
    default = [variation for variation in variations if variation.get("condition") is None]
    groups = (
        [variation for variation in group if variation.get("channel") == name]
        for name in (channel, None)
        for group in (conditional, default)
    )
    return next(filter(None, groups), [])


def _same(slot: object, wanted: object) -> bool:
    if isinstance(slot, str) and isinstance(wanted, str):
        return slot.casefold() == wanted.casefold()
    return slot == wanted


def choose(candidates: Sequence[Response], values: Mapping[str, Any]) -> Response:
    """One of the candidates at random, filled with `values`; empty if there is none."""
    chosen = random.choice(candidates) if candidates else {}
    return {key: fill(part, values) if key in _FILLED else part for key, part in chosen.items()}


def fill(part: Any, values: Mapping[str, Any]) -> Any:
    """Fill every `{name}`, in one pass. A string with any other lone brace stays as it is."""
    if isinstance(part, Mapping):
        return {key: fill(item, values) for key, item in part.items()}
    if isinstance(part, list):
        return [fill(item, values) for item in part]
    if not isinstance(part, str):
        return part

    def value(braces: re.Match[str]) -> str:
        return braces[0][0] if braces[0] in ("{{", "}}") else str(values[braces[1]])

    try:
        return _BRACES.sub(value, part)
    except KeyError:
        return part


def why_not_reword(response: Response, variations: Sequence[Response]) -> str | None:
    """Why `response`, one of `variations`, must stay as it is. One variation opts out for all."""
    if not (response.get("text") or "").strip():
        return Skip.NO_TEXT
    settings = [v["metadata"] for v in variations if isinstance(v.get("metadata"), Mapping)]
    if any(metadata.get(key) is False for metadata in settings for key in _OPT_OUTS):
        return Skip.OPTED_OUT
    return None
