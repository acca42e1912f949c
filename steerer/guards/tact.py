"""Tact: no steering while the user is in distress."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby, islice, pairwise

from steerer.judges.reader import distress_in
from steerer.types.errors import foreign_errors
from steerer.types.messages import Message, text_of
from steerer.types.protocols import TURNS
from steerer.types.reply import Skip
from steerer.utils.bridge import wait
from steerer.utils.recent import Recent

LONGEST = 20_000
"""Of a longer turn, half this many characters are read at each end."""
LONG = 600
"""More new characters than this are read in a queue of their own."""

_found = Recent[str](8192)
"""By the hash of a turn's text: its kind of distress, or "" for none."""


def user_turns(messages: Sequence[Message]) -> list[str]:
    """What the user said in this turn and the one before it, the newest first."""
    backward = pairwise([{"role": "user"}, *reversed(messages)])
    spoken = (m for after, m in backward if m["role"] == "user" or _answers(m, after))
    turns = (group for role, group in groupby(spoken, lambda m: m["role"]) if role == "user")
    texts = ("\n".join(map(text_of, reversed(list(group)))) for group in islice(turns, TURNS))
    return [text for text in texts if text.strip()]


def _answers(message: Message, after: Message) -> bool:
    """Whether the bot ends a turn here. Words beside a tool call do not."""
    content = message.get("content")
    if message["role"] != "assistant" or not content:
        return False
    uses_tool = isinstance(content, list) and any(p.get("type") == "tool_use" for p in content)
    return not (uses_tool or message.get("tool_calls") or after["role"] in ("tool", "function"))


def abridged(text: str) -> str:
    """As much of a text as a model reads before the bot is called."""
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2]}\n{text[-LONGEST // 2 :]}"


def tact_reason(messages: Sequence[Message]) -> str | None:
    """`tact_` and the kind of distress, as in `tact_death`; None if all is well."""
    for text in map(abridged, user_turns(messages)):
        if (kind := _found.get(hash(text))) is None:
            _found.put(hash(text), kind := distress_in(text) or "")
        if kind:
            return Skip(f"tact_{kind}")
    return None


def is_long(messages: Sequence[Message]) -> bool:
    """Whether `tact_reason` has much to read that it has not read before."""
    texts = map(abridged, user_turns(messages))
    return sum(len(text) for text in texts if _found.get(hash(text)) is None) > LONG


def own_reason(function: Callable[[str], object], messages: Sequence[Message]) -> str | None:
    """The reason that the user's own function gives, if any."""
    for text in user_turns(messages):
        with foreign_errors("the tact function"):
            answer = wait(function(text))
        if answer:
            # A reason goes into headers, logs and metrics, so free text cannot be one.
            named = isinstance(answer, str) and re.fullmatch(r"[a-z_]{1,40}", answer)
            return f"tact_{answer}" if named else Skip.TACT
    return None
