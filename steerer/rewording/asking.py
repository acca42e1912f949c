"""The prompt that asks a model for a response's words of feeling."""

from __future__ import annotations

import functools
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from steerer.conditions import ADJECTIVES, Condition
from steerer.messages import Message, Prompt, newest_text


@functools.cache
def openers() -> dict[str, list[str]]:
    """For each emotion, the ways in which its sentence may start."""
    table: dict[str, list[str]] = json.loads(Path(__file__).with_name("openers.json").read_bytes())
    return table


@dataclass(frozen=True)
class Asking:
    """A policy for a message that is a ready response."""

    about_helping: bool
    """Whether the feeling is to be about helping, where the response is no news to feel about."""

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        """Openers rotate by a hash of the response, so that runs repeat and replies vary."""
        feeling = ADJECTIVES.get(condition.emotion or "", condition.tone)
        task = (
            f"Write one short sentence that says you feel {feeling}"
            f"{' to help' if self.about_helping else ''}, to go before this message. "
            "Give no details."
        )
        if condition.emotion and condition.tone:
            task += f" Make it {condition.tone} in tone."
        if condition.emotion:
            choices = openers()[condition.emotion]
            number = zlib.crc32(newest_text(messages).encode(errors="replace")) + attempt
            task += f' Start with "{choices[number % len(choices)]}".'
        return Prompt(before="Message to a customer: ", after=task)
