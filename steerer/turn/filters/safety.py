"""Lets a reply out a sentence at a time, each once the safety classifier has passed it."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from steerer.turn.filters.chain import Edit, Op
from steerer.turn.steps import Work
from steerer.types.messages import Message
from steerer.utils.text import SENTENCE_END

if TYPE_CHECKING:
    from steerer.guards.safety import Safety

_RUN_ON = 240
_HELD_OF_RUN_ON = 80
_CONTEXT = 200


class SafetyFilter:
    """From the first unsafe text on, the fallback takes the place of all that was not let out."""

    def __init__(self, safety: Safety, conversation: Sequence[Message]) -> None:
        self._safety, self._conversation, self._blocked = safety, conversation, False
        self._held = self._before = ""

    def feed(self, piece: str, final: bool) -> list[Edit] | Work:
        if self._blocked:
            return [Edit(Op.DROP, piece)]
        self._held = held = self._held + piece
        ends = (end.end() for end in SENTENCE_END.finditer(held))
        checked = cut = len(held) if final else max(ends, default=0)
        if len(held) - cut > _RUN_ON:
            # Its last words stay behind, since they may be the start of an insult.
            checked, last = len(held), len(held) - _HELD_OF_RUN_ON
            cut = held.rfind(" ", last - _HELD_OF_RUN_ON, last) + 1 or last
        if held[:checked].strip():
            return Work(partial(self._check, held[:checked], cut))
        return self._release(cut)

    def _check(self, text: str, cut: int) -> list[Edit]:
        if not self._safety.unsafe(text, self._before, self._conversation):
            return self._release(cut)
        self._blocked = True
        gap = " " if self._before[-1:].strip() else ""
        fallback = self._safety.fallback(self._conversation)
        return [Edit(Op.FALLBACK, gap + fallback), Edit(Op.DROP, self._held)]

    def _release(self, cut: int) -> list[Edit]:
        text, self._held = self._held[:cut], self._held[cut:]
        self._before += text
        if len(self._before) > _CONTEXT:
            self._before = self._before[-_CONTEXT:].split(" ", 1)[-1] or " "
        return [Edit(Op.KEEP, text)]
