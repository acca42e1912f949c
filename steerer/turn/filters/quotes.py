"""Drops the quotation marks that a bot copies along with dictated words."""

from steerer.turn.filters.chain import Edit, Op

_ENOUGH = 12
"""Characters, to tell the dictated words from a quotation of the bot's own."""


class QuoteFilter:
    """Drops a reply's first mark, if the prompt has it before the same words, and its partner."""

    def __init__(self, prompt: str) -> None:
        self._prompt = prompt
        self._held: str | None = ""
        self._open = 0
        self._last = ""

    def feed(self, piece: str, final: bool) -> list[Edit]:
        if self._held is None:
            return self._without_partner(piece)
        text = self._held + piece
        start = text.lstrip()[:_ENOUGH]
        copied = start[:1] in '"' and start in self._prompt
        if copied and len(start) < _ENOUGH and not final:
            self._held = text
            return []
        self._held = None
        if not (copied and len(start) > 1):
            return [Edit(Op.KEEP, text)]
        space, mark, rest = text.partition('"')
        self._open = 1
        return [Edit(Op.KEEP, space), Edit(Op.DROP, mark), *self._without_partner(rest)]

    def _without_partner(self, text: str) -> list[Edit]:
        for index, character in enumerate(text if self._open else ""):
            if character == '"':
                self._open += 1 if self._last.isspace() or self._last == "(" else -1
            self._last = character
            if not self._open:
                before, after = text[:index], text[index + 1 :]
                return [Edit(Op.KEEP, before), Edit(Op.DROP, character), Edit(Op.KEEP, after)]
        return [Edit(Op.KEEP, text)]
