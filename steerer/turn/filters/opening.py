"""Shows the user the words with which the reply was begun for the bot."""

from steerer.turn.filters.chain import Edit, Op


class OpeningFilter:
    """Puts the opening before its continuation, unless the server sent both."""

    def __init__(self, opening: str) -> None:
        self._opening, self._held = opening, ""

    def feed(self, piece: str, final: bool) -> list[Edit]:
        opening, text = self._opening, self._held + piece
        if not final and len(text.lstrip()) < len(opening) and opening.startswith(text.lstrip()):
            self._held = text
            return []
        self._opening = self._held = ""
        if text.lstrip().startswith(opening):
            return [Edit(Op.KEEP, text)]
        runs_on = opening[-1] in ".!?,:" and text[:1].isalpha()  # some servers trim a reply
        return [Edit(Op.INSERT, opening + " " * runs_on), Edit(Op.KEEP, text)]
