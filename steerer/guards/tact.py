"""Tact: no steering while the user is in distress."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice

from steerer.judges.reader import DISTRESS, passages, read
from steerer.types.errors import foreign_errors
from steerer.types.messages import Message, text_of
from steerer.types.reply import Skip
from steerer.utils.bridge import wait
from steerer.utils.text import sentences

THRESHOLD = 0.1
SELF_HARM_WEIGHT = 10
"""Hints of it read much like ordinary bad news, and a miss costs most."""
DOUBT = 0.03
"""From this score, a passage is read again a sentence at a time."""
TURNS = 2
LONGEST = 20_000
"""Of a longer turn, half this many characters are read at each end."""


def user_turns(messages: Sequence[Message]) -> list[str]:
    """What the user said in this turn and the one before it, the newest first."""
    spoken = (m for m in reversed(messages) if m["role"] == "user" or _answers(m))
    turns = (group for role, group in groupby(spoken, lambda m: m["role"]) if role == "user")
    texts = ("\n".join(map(text_of, reversed(list(group)))) for group in islice(turns, TURNS))
    return [text for text in texts if text.strip()]


def _answers(message: Message) -> bool:
    return bool(message["role"] == "assistant" and message.get("content"))


def abridged(text: str) -> str:
    """As much of a text as a model reads before the bot is called."""
    return text if len(text) <= LONGEST else f"{text[: LONGEST // 2]}\n{text[-LONGEST // 2 :]}"


def tact_reason(messages: Sequence[Message]) -> str | None:
    """`tact_` and the kind of distress, as in `tact_death`; None if all is well."""
    turns = (_distress(passages(abridged(text))) for text in user_turns(messages))
    return next(chain.from_iterable(turns), None)


def _distress(texts: Sequence[str]) -> Iterator[str]:
    """A reason for each text that gives one."""
    for text, windows in zip(texts, read(texts), strict=True):
        worst = max(({kind: scores[kind] for kind in DISTRESS} for scores in windows), key=_total)
        if _total(worst) >= THRESHOLD:
            yield Skip(f"tact_{max(worst, key=worst.__getitem__)}")
        elif _total(worst) >= DOUBT and len(parts := sentences(text)) > 1:
            yield from _distress(parts)


def _total(scores: Mapping[str, float]) -> float:
    return sum(scores.values()) + (SELF_HARM_WEIGHT - 1) * scores["self_harm"]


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
