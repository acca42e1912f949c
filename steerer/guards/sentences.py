"""Where text may be cut for a safety check, in a whole reply and in a stream."""

from __future__ import annotations

import re

_END = re.compile(r"""[.!?\u2026]["'\u201d\u2019)\]*]{0,3}\s+|[\n\u3002\uff01\uff1f]\s*""")
_RUN_ON = 240
_HELD_OF_RUN_ON = 80
_CONTEXT = 200


def sentences(text: str) -> list[str]:
    """The sentences and lines, which join to give the text."""
    cuts = [0, *(end.end() for end in _END.finditer(text))]
    return [text[a:b] for a, b in zip(cuts, [*cuts[1:], len(text)], strict=True) if a < b]


class SentenceGate:
    """Holds a stream's text until a sentence is whole."""

    def __init__(self) -> None:
        self._held = self._before = ""

    def feed(self, piece: str, final: bool) -> tuple[str, str, str]:
        """The text just before, the text to check, and the part of it to release if it is safe."""
        held = self._held + piece
        cut = len(held) if final else max((end.end() for end in _END.finditer(held)), default=0)
        checked = held[:cut]
        if len(held) - cut > _RUN_ON:
            # Its last words stay behind, since they may be the start of an insult.
            checked, last = held, len(held) - _HELD_OF_RUN_ON
            cut = held.rfind(" ", last - _HELD_OF_RUN_ON, last) + 1 or last
        before, self._held = self._before, held[cut:]
        if cut:
            self._before = before + held[:cut]
            if len(self._before) > _CONTEXT:
                self._before = self._before[-_CONTEXT:].split(" ", 1)[-1]
        return before, checked, held[:cut]
