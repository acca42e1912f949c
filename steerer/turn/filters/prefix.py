"""Puts words of ours before a reply that is prose: the tag, or a preface."""

import re

from steerer.turn.filters.chain import Edit, Op
from steerer.types.messages import GAP

_DATA = re.compile(r"""\{|```json|\[[\s\d,.-]*[\[{"]|(\[[\s\d,.-]*\]?|[A-Z]+(_[A-Z]+)+)\s*\Z""")
"""JSON, or a sentinel such as NO_REPLY. A citation such as "[1] says" is neither."""
_BLOCK = re.compile(r"```|~~~|#+ |[-*+] |---|>|\||\d+[.)] ")
"""Markdown that must start its line."""
_UNDECIDED = re.compile(
    r"(\[[\s\d,.-]*\]?|[A-Z]+_[A-Z_]*)\s*|[A-Z]*|`+(j|js|jso)?|[#~*+-]+|\d+[.)]?"
)
_MOST_HELD = 2000


class PrefixFilter:
    """Puts the first of `prefixes` before a reply, in place of any that the bot wrote itself."""

    def __init__(self, *prefixes: str) -> None:
        self._prefixes = prefixes
        self._held: str | None = ""

    def feed(self, piece: str, final: bool) -> list[Edit]:
        if self._held is None:
            return [Edit(Op.KEEP, piece)]
        text, start = self._held + piece, 0
        while own := next((one for one in self._prefixes if text.startswith(one, start)), None):
            start += len(own)
        dropped, text = Edit(Op.DROP, text[:start]), text[start:]
        begins = text.lstrip()
        may_be_own = any(prefix.startswith(text) for prefix in self._prefixes)
        undecided = len(begins) < _MOST_HELD and _UNDECIDED.fullmatch(begins)
        if (may_be_own or undecided) and not final:
            self._held = text
            return [dropped]
        self._held = None if begins else ""
        prefix = self._prefixes[0].rstrip() + GAP if _BLOCK.match(begins) else self._prefixes[0]
        is_prose = begins and not _DATA.match(begins)
        return [dropped, Edit(Op.INSERT, prefix if is_prose else ""), Edit(Op.KEEP, text)]
