"""Keeps citations, which count characters, on their words while the text around them changes."""

import bisect
from collections.abc import Hashable
from typing import NamedTuple

from steerer.wire.codec import Json, field, objects


class Citation(NamedTuple):
    """An object that holds offsets into the text at `place`."""

    place: Hashable
    offsets: Json


def citations(place: Hashable, annotations: object) -> list[Citation]:
    """Those among a text's annotations. Chat Completions nests each under its type."""
    return [
        Citation(place, field(one, str(one.get("type"))) or one) for one in objects(annotations)
    ]


class Shifts:
    """Where each character of one text went."""

    def __init__(self) -> None:
        self._runs: list[tuple[int, int, int]] = []  # kept text: old start, new start and length
        self._old = self._new = 0

    def edit(self, *, inserted: int = 0, dropped: int = 0, kept: int = 0) -> None:
        """Note the next edit."""
        self._old, self._new = self._old + dropped, self._new + inserted
        if kept:
            self._runs.append((self._old, self._new, kept))
            self._old, self._new = self._old + kept, self._new + kept

    def move(self, offsets: Json) -> bool:
        """Correct a citation, and say whether that changed it."""
        before = dict(offsets)
        for key in ("index", "start_index", "end_index"):
            if type(offset := offsets.get(key)) is int:
                offsets[key] = self._moved(offset, ends=key == "end_index")
        return offsets != before

    def _moved(self, offset: int, *, ends: bool) -> int:
        if offset > self._old:  # text that is still to come
            return offset + self._new - self._old
        at = bisect.bisect(self._runs, offset - ends, key=lambda run: run[0])
        old, new, length = self._runs[at - 1] if at else (0, 0, 0)
        return new + min(offset - old, length)
