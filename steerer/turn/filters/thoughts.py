"""Takes a model's thinking past the other filters, since it is not the reply."""

from typing import TYPE_CHECKING

from steerer.turn.filters.chain import Edit, Op
from steerer.turn.steps import Work
from steerer.utils.text import THOUGHT, THOUGHT_END, unfinished

if TYPE_CHECKING:
    from steerer.guards.safety import Safety


class ThoughtFilter:
    """With `safety`, a thought is held to its end. An unsafe one is dropped, and no more."""

    def __init__(self, safety: Safety | None) -> None:
        self._safety, self._held = safety, ""
        self._thinking = self._over = False

    def feed(self, piece: str, final: bool) -> list[Edit] | Work:
        if self._over:
            return [Edit(Op.KEEP, piece)]
        text, self._held = self._held + piece, ""
        self._thinking = self._thinking or text.lstrip().startswith(THOUGHT)
        if not self._thinking:
            self._over = final or not THOUGHT.startswith(text.lstrip())
            cut = len(text) if self._over else 0
            self._held = text[cut:]
            return [Edit(Op.KEEP, text[:cut])]
        said = text.partition(THOUGHT_END)[2].lstrip()
        if not (said or final):
            end = text.find(THOUGHT_END)
            cut = 0 if self._safety else end if end >= 0 else unfinished(text, [THOUGHT_END])
            self._held = text[cut:]
            return [Edit(Op.PASS, text[:cut])]
        self._over = THOUGHT_END in text
        thought = text[: len(text) - len(said)]

        def edits() -> list[Edit]:
            unsafe = self._safety and self._safety.unsafe(thought)
            return [Edit(Op.DROP if unsafe else Op.PASS, thought), Edit(Op.KEEP, said)]

        return Work(edits) if self._safety else edits()
