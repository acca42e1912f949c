"""Keeps the steering prompt out of the reply when a bot repeats its input."""

import functools
import re

from steerer.turn.filters.chain import Edit, Op
from steerer.types.messages import GAP, Prompt
from steerer.utils.text import unfinished

# A shorter prompt, such as "joy", could be the bot's own words. It is removed only where it stands
# on a line of its own, with the gap that joined it to the message.
_DISTINCTIVE_WORDS = 4


@functools.lru_cache(maxsize=1024)
def _copies(prompt: Prompt) -> tuple[list[str], re.Pattern[str]]:
    """What must be read before a copy is certain, and the pattern of copies."""
    patterns: dict[str, str] = {}
    for part in filter(str.strip, (prompt.system, prompt.before, prompt.after)):
        if len(part.split()) >= _DISTINCTIVE_WORDS:
            patterns |= {p: re.escape(p) for p in (part + GAP, GAP + part, part, part.strip())}
        else:
            patterns[part + GAP] = r"(?<![^\n])" + re.escape(part + GAP)
            patterns[GAP + part + "\n"] = re.escape(GAP + part) + r"(?![^\n])"
    phrases = sorted(patterns, key=len, reverse=True)
    return phrases, re.compile("|".join(patterns[phrase] for phrase in phrases) or "(?!)")


class EchoFilter:
    """Drops word-for-word copies of a prompt, with the same result however the text is cut."""

    def __init__(self, prompt: Prompt) -> None:
        self._phrases, self._pattern = _copies(prompt)
        self._held = "\n"  # after the last character that is dealt with

    def feed(self, piece: str, final: bool) -> list[Edit]:
        text, position = self._held + piece, 1
        edits: list[Edit] = []
        while True:
            undecided = len(text) if final else unfinished(text, self._phrases, position)
            match = self._pattern.search(text, position)
            if not match or match.start() >= undecided:
                self._held = text[undecided - 1 :]
                return [*edits, Edit(Op.KEEP, text[position:undecided])]
            edits += [Edit(Op.KEEP, text[position : match.start()]), Edit(Op.DROP, match[0])]
            position = match.end()
