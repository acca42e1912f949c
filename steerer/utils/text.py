"""Text as words and sentences."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_ACCENT = re.compile("[\u0300-\u036f]")
THOUGHT, THOUGHT_END = "<think>", "</think>"
SENTENCE_END = re.compile(
    r"""[.!?\u2026](?<!\b[DMS][rst]\.)(?<!\bMrs\.)["'\u201d\u2019)\]*]{0,3}\s+"""
    r"""|[\n\u3002\uff01\uff1f]\s*"""
)


def well_formed(text: str) -> str:
    """The text with "?" for each lone surrogate, which JSON allows and UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()


def words(text: str) -> list[str]:
    """The words in lower case, without punctuation or accents."""
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return _WORD.findall(text.replace("\u2019", "'"))


def ngrams(said: Sequence[str], length: int) -> list[tuple[str, ...]]:
    """Every run of `length` words."""
    return list(zip(*(said[i:] for i in range(length)), strict=False))


def sentences(text: str) -> list[str]:
    """The sentences and lines, which join to give the text."""
    cuts = [0, *(end.end() for end in SENTENCE_END.finditer(text))]
    return [text[a:b] for a, b in zip(cuts, [*cuts[1:], len(text)], strict=True) if a < b]


def unfinished(text: str, phrases: Iterable[str], start: int = 0) -> int:
    """Where a tail of `text` begins that more text could make into a phrase; else its length."""
    earliest = len(text)
    for phrase in phrases:
        at = text.find(phrase[0], max(start, len(text) - len(phrase) + 1), earliest)
        while at != -1 and not phrase.startswith(text[at:]):
            at = text.find(phrase[0], at + 1, earliest)
        earliest = earliest if at == -1 else at
    return earliest


def without_thoughts(text: str) -> str:
    """What a model says after its thinking. Some chat templates open the thought themselves."""
    _, closed, said = text.partition(THOUGHT_END)
    if closed:
        return said.lstrip()
    return "" if text.lstrip().startswith(THOUGHT) else text
