"""Chooses a response's variation and fills its slots, by Rasa's rules."""

import random
import re
from collections.abc import Mapping, Sequence
from typing import Any

from steerer.adapters.rasa.metadata import Response
from steerer.adapters.rasa.templates import holds, is_jinja, render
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
        if variation.get("condition") and _holds(variation["condition"], slots)
    ]
    default = [variation for variation in variations if variation.get("condition") is None]
    groups = (
        [variation for variation in group if variation.get("channel") == name]
        for name in (channel, None)
        for group in (conditional, default)
    )
    found = next(filter(None, groups), [])
    return [variation for variation in found if _translation(variation, slots)] or found


def _holds(condition: Any, slots: Mapping[str, Any]) -> bool:
    if isinstance(condition, str):
        return holds(condition, slots)
    return all(_same(slots.get(one["name"]), one.get("value")) for one in condition)


def _translation(part: Mapping[str, Any], slots: Mapping[str, Any]) -> Any:
    return (part.get("translation") or {}).get(str(slots.get("language")))


def _same(slot: object, wanted: object) -> bool:
    if isinstance(slot, str) and isinstance(wanted, str):
        return slot.casefold() == wanted.casefold()
    return slot == wanted


def choose(
    candidates: Sequence[Response], values: Mapping[str, Any], stack: Sequence[Any] | None = None
) -> Response:
    """One of the candidates at random, translated and filled; empty if there is none."""
    chosen = _translated(random.choice(candidates), values) if candidates else {}
    if jinja := is_jinja(chosen):
        values = {"context": stack[-1] if stack else {}, "slots": values, **values}
    return {k: fill(part, values, jinja) if k in _FILLED else part for k, part in chosen.items()}


def _translated(part: Response, slots: Mapping[str, Any]) -> Response:
    """A response or a button in the language of the slot `language`, where it has that."""
    own = _translation(part, slots) or {}
    result = {key: value for key, value in part.items() if key != "translation"}
    result |= {"text": own} if isinstance(own, str) else own
    if isinstance(buttons := result.get("buttons"), list):
        result["buttons"] = [_translated(b, slots) if isinstance(b, dict) else b for b in buttons]
    return result


def fill(part: Any, values: Mapping[str, Any], jinja: bool = False) -> Any:
    """Fill every `{name}`, in one pass. A string with any other lone brace stays as it is."""
    if isinstance(part, Mapping):
        return {key: fill(item, values, jinja) for key, item in part.items()}
    if isinstance(part, list):
        return [fill(item, values, jinja) for item in part]
    if not isinstance(part, str):
        return part
    if jinja:
        return render(part, values)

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
