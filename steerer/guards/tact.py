"""Tact: no steering while the user speaks of self-harm, an emergency, abuse or a recent death."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

from steerer.errors import InputError
from steerer.guards.reading import ask, window_scores
from steerer.guards.sentences import sentences
from steerer.messages import Message, text_of

if TYPE_CHECKING:
    from steerer.judges import TrainedJudge

Tact = Callable[[Sequence[Message]], str | None]
"""Gives the reason to leave a conversation unsteered, or None."""

NONE = "none"
THRESHOLD = 0.5
TURNS = 2
PASSAGE = 160
LONGEST = 20_000
"""Of a longer turn, half this many characters are read at each end."""

_CONTROL_TOKEN = re.compile(r"<\|\w{1,40}\|>")  # the model would read <|im_end|> as "I'm end"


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


def _passages(text: str) -> list[str]:
    """A few sentences at a time, so that everyday talk does not dilute the one that matters."""
    passages: list[str] = []
    for sentence in sentences(_CONTROL_TOKEN.sub(" ", text)):
        if passages and len(passages[-1]) + len(sentence) <= PASSAGE:
            passages[-1] += sentence
        else:
            passages.append(sentence)
    return passages


@functools.cache
def _model() -> TrainedJudge:
    from steerer.judges import TrainedJudge

    return TrainedJudge(Path(__file__).with_name("distress"))


def tact_reason(messages: Sequence[Message]) -> str | None:
    """`tact_self_harm`, `tact_emergency`, `tact_abuse` or `tact_death`; None if all is well."""
    for text in user_turns(messages):
        for scores in chain.from_iterable(window_scores(_model(), _passages(abridged(text)))):
            if 1 - scores.pop(NONE) >= THRESHOLD:
                return f"tact_{max(scores, key=scores.__getitem__)}"
    return None


def resolve_tact(tact: object) -> Tact | None:
    """The check that `tact=` stands for."""
    if tact is False or tact is None:
        return None
    if tact is True:
        _model()  # now, so that no message waits for it
        return tact_reason
    if not callable(tact):
        raise InputError("tact is True, False, or a function that takes the user's text")
    return functools.partial(_own_reason, tact)


def _own_reason(function: Callable[[str], object], messages: Sequence[Message]) -> str | None:
    for text in user_turns(messages):
        if answer := ask("tact", function, text):
            # A reason goes into headers, logs and metrics, so free text cannot be one.
            named = isinstance(answer, str) and re.fullmatch(r"[a-z_]{1,40}", answer)
            return f"tact_{answer}" if named else "tact"
    return None
