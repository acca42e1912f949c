"""Text as words, for the measures that compare wording."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_ACCENT = re.compile("[\u0300-\u036f]")


def well_formed(text: str) -> str:
    """The text with "?" for each lone surrogate, which JSON allows and UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()


def words(text: str) -> list[str]:
    """The words in lower case, without punctuation or accents."""
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return _WORD.findall(text.replace("\u2019", "'"))


def runs(said: Sequence[str], length: int) -> list[tuple[str, ...]]:
    """Every run of `length` words."""
    return list(zip(*(said[i:] for i in range(length)), strict=False))


def parrots(reply: str, message: str) -> bool:
    """Whether a reply has six words in a row of its message."""
    return not set(runs(words(reply), 6)).isdisjoint(runs(words(message), 6))
