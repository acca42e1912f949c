"""The prompt that asks a model for a response's words of feeling."""

import functools
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from steerer.rewording.news import News
from steerer.types.conditions import ADJECTIVES, Condition
from steerer.types.messages import Message, Prompt, newest_text

VETO = "No"


@functools.cache
def openers() -> dict[str, list[str]]:
    """For each emotion, the ways in which its sentence may start."""
    table: dict[str, list[str]] = json.loads(Path(__file__).with_name("openers.json").read_bytes())
    return table


@dataclass(frozen=True)
class Asking:
    """A policy for a message that is a ready response."""

    aims: Sequence[str]
    """What the feeling may be about. Without one, a small model retells the facts, and wrongly."""
    pleased: bool = False
    """Whether the emotion is a pleasure, which the model may then refuse."""

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        """Aims and openers rotate by a hash of the response: runs repeat, and replies vary."""
        number = zlib.crc32(newest_text(messages).encode(errors="replace"))
        number, aim = divmod(number, len(self.aims))
        starts = openers().get(condition.emotion or "", [""])
        start = starts[(number + attempt) % len(starts)]
        feeling = ADJECTIVES.get(condition.emotion or "", condition.tone)
        if not start or start.endswith(" to"):
            feeling = f"{feeling} {self.aims[aim]}"
        task = (
            f"Write one sentence of at most eight words that says you feel {feeling}. "
            "Do not repeat the message."
        )
        if condition.emotion and condition.tone:
            task += f" Make it {condition.tone} in tone."
        if start:
            task += f' Start with "{start}".'
        if self.pleased:
            task += f' But if it is bad news for the customer, write only "{VETO}".'
        return Prompt(before="Message to a customer: ", after=task)


def asking_for(text: str, news: News, *, pleased: bool) -> Asking:
    """The policy for a response. At mere routine, pleasure is about helping."""
    if news != "routine":
        return Asking(("to share this news", "to tell you this", "to bring you this news"), pleased)
    if pleased:
        return Asking(("to help", "to help with this", "to assist you"), pleased)
    return Asking(("to ask you this" if text.rstrip().endswith("?") else "to tell you this",))
