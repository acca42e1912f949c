"""Gives the other filters one text field of a JSON reply, and keeps the JSON valid."""

import json
from collections import deque
from collections.abc import Callable, Iterator
from itertools import groupby

from steerer.turn.filters.chain import Edit, Filter, FilterChain, Op
from steerer.turn.steps import Steps
from steerer.types.request import Field
from steerer.utils.json_field import FieldScanner, Kind, Part


class FieldFilter:
    """`filters` gives new ones for each text, with or without a prefix. Prose gets them too."""

    def __init__(self, field: Field, filters: Callable[[bool], list[Filter]]) -> None:
        self._scanner, self._longest, self._filters = (
            FieldScanner(field.path),
            field.longest,
            filters,
        )
        self._prose, self._text = FilterChain(filters(True)), FilterChain(filters(True))
        self._in_prose, self._room = True, field.longest
        self._held: deque[Part] = deque()

    def feed(self, piece: str, final: bool) -> Steps[list[Edit]]:
        edits: list[Edit] = []
        for kind, group in groupby(self._scanner.feed(piece, final), lambda part: part.kind):
            parts = list(group)
            text = "".join(part.text for part in parts)
            if kind is Kind.PROSE:
                self._in_prose = True
                edits += yield from self._prose.feed(text, final=False)
            elif kind is Kind.TEXT:
                self._held += parts
                edits += self._in_json((yield from self._text.feed(text, final=False)))
            else:
                edits += yield from self._end_text() if kind is Kind.END else self._end_prose()
                edits.append(Edit(Op.KEEP, text))
        if final:
            edits += self._in_json((yield from self._text.feed("", final=True)))
            edits += yield from self._prose.feed("", final=True)
        return edits

    def _end_prose(self) -> Steps[list[Edit]]:
        if not self._in_prose:
            return []
        ended, self._prose = self._prose, FilterChain(self._filters(False))
        self._in_prose = False
        return (yield from ended.feed("", final=True))

    def _end_text(self) -> Steps[list[Edit]]:
        edits = list(self._in_json((yield from self._text.feed("", final=True))))
        self._text, self._room = FilterChain(self._filters(True)), self._longest
        return edits

    def _in_json(self, edits: list[Edit]) -> Iterator[Edit]:
        """Edits of the field's text, as edits of the JSON that spells it."""
        for op, text in edits:
            if op in (Op.INSERT, Op.FALLBACK):
                spelled = json.dumps(text[: self._room])[1:-1]
                yield Edit(Op.STAND_IN if op is Op.FALLBACK else op, spelled)
            else:
                yield Edit(op, self._raw(len(text)))
            if self._room is not None and op is not Op.DROP:
                self._room = max(0, self._room - len(text))

    def _raw(self, size: int) -> str:
        pieces = []
        while size:
            kind, raw, text = self._held.popleft()
            if len(text) > size:  # so it is no escape
                self._held.appendleft(Part(kind, raw[size:], text[size:]))
                raw = text = text[:size]
            pieces.append(raw)
            size -= len(text)
        return "".join(pieces)
