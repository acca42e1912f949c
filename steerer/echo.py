"""Keeps the steering prompt out of the reply when a bot repeats its input."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from steerer.messages import GAP, Prompt

# A shorter prompt, such as "joy", could be the bot's own words. It is removed only with the gap
# that joined it to the message.
_DISTINCTIVE_WORDS = 4


def unfinished(text: str, phrases: Iterable[str], start: int = 0) -> int:
    """Where a tail of `text` begins that more text could make into a phrase; else its length."""
    earliest = len(text)
    for phrase in phrases:
        at = text.find(phrase[0], max(start, len(text) - len(phrase) + 1), earliest)
        while at != -1 and not phrase.startswith(text[at:]):
            at = text.find(phrase[0], at + 1, earliest)
        earliest = earliest if at == -1 else at
    return earliest


@functools.lru_cache(maxsize=1024)
def _phrases(prompt: Prompt) -> tuple[list[str], re.Pattern[str]]:
    found = set()
    for part in filter(str.strip, (prompt.system, prompt.before, prompt.after)):
        found |= {part + GAP, GAP + part}
        if len(part.split()) >= _DISTINCTIVE_WORDS:
            found |= {part, part.strip()}
    phrases = sorted(found, key=len, reverse=True)
    return phrases, re.compile("|".join(map(re.escape, phrases)) or "(?!)")


class EchoFilter:
    """Removes word-for-word copies of a prompt, with the same result however the text is cut."""

    def __init__(self, prompt: Prompt) -> None:
        self._phrases, self._pattern = _phrases(prompt)
        self._held = ""

    def whole(self, text: str) -> str:
        """Filter a complete text."""
        return self._pattern.sub("", text)

    def feed(self, piece: str) -> str:
        """Take the next piece of a stream, and return what may be shown now."""
        text, position = self._held + piece, 0
        shown: list[str] = []
        while True:
            undecided = unfinished(text, self._phrases, position)
            match = self._pattern.search(text, position)
            if not match or match.start() >= undecided:
                self._held = text[undecided:]
                return "".join([*shown, text[position:undecided]])
            shown.append(text[position : match.start()])
            position = match.end()

    def close(self) -> str:
        """End the text, and return what was held back."""
        held, self._held = self._held, ""
        return self.whole(held)
