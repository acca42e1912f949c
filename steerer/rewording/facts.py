"""The fact check: a response survives word for word, and what is added can state no fact.

Comparing lists of numbers and names would pass "approved" turned into "declined", or two amounts
swapped. So the response is never taken from the model, and every added word must be on a list that
holds no number, date, name, negation, thing or promise.
"""

import functools
import json
import re
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from steerer.utils.text import sentences

MAX_ADDED = 300

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
# Emojis, and the date in "glad to help you today", are dropped rather than refused.
_FLOURISH = re.compile("[\U0001f300-\U0001faff\u2600-\u27bf\ufe0f]|(?<= you) today(?=[.!])")
_GREETING = re.compile(r"(?:Hello|Hi|Hey|Dear|Welcome|Good (?:morning|afternoon|evening))\b")
_WORD = re.compile(r"[^ .,!:;\u2013\u2014]+")
_LINK_OR_STUMP = re.compile(r"[.:]\w|\bto[.!]")
_DETERMINER = re.compile(r"^(?:Your|Our|That|This) ")
_SUBJECT = re.compile(r"(?:Your?|We|Our|The|There|That|This|It)\b")


@functools.cache
def _lists() -> dict[str, frozenset[str]]:
    lists = json.loads(Path(__file__).with_name("words.json").read_bytes())
    return {name: frozenset(" ".join(lines).split()) for name, lines in lists.items()}


@functools.cache
def _phrases() -> re.Pattern[str]:
    phrases = sorted(_lists()["phrases"], key=len, reverse=True)
    return re.compile(rf"\b(?:{'|'.join(phrases).replace('_', ' ')})\b")


@dataclass(frozen=True, slots=True)
class Restated:
    """A response with words of feeling around it."""

    text: str
    pleased: bool
    """Whether the added words voice pleasure."""


def restate(original: str, answer: str) -> Restated | None:
    """`original` with the feeling in a model's `answer`; None if that changes or invents anything.

    The answer is a sentence of its own, or a copy of the original's first sentences with words
    before or after it.
    """
    if len(answer) > len(original) + MAX_ADDED:
        return None
    body, said = original.strip(), _flat(answer)
    if said.startswith('"') and said.endswith('"'):
        said = said[1:-1]
    copy = _find_copy(body, said)
    lead, tail = (said[: copy.start()], said[copy.end() :]) if copy else (said, "")
    lead, tail = (" ".join(_FLOURISH.sub("", part).split()) for part in (lead, tail))
    if lead and not copy and lead[-1] not in ".!":
        lead = lead.rstrip(",:;") + "."
    if not body.endswith((".", "!", "?")):
        tail = tail if _words(tail, body) is None else ""  # it would run on from the last word
    elif not copy and _GREETING.match(body):
        lead, tail = "", lead

    added = _words(f"{lead} {tail}", body)
    if not added:
        return None
    clause = re.split(r"[.!]", lead)[-1].strip()
    if clause and not _leads_into(clause, body):
        return None
    if copy and clause and (_SUBJECT.match(body) or _lowered(body).startswith(copy[0][:1])):
        body = body if clause.endswith(":") else _lowered(body)
    if copy and copy[0].endswith("!") and _flat(body)[1:] == copy[0][1:-1] + ".":
        body = body[:-1] + "!"

    start, end = original.index(original.strip()), len(original.rstrip())
    text = original[:start] + " ".join(filter(None, (lead, body, tail))) + original[end:]
    return Restated(text, pleased=bool(added & _lists()["pleasure"]))


def _flat(text: str) -> str:
    return " ".join(text.translate(_TYPOGRAPHY).split())


def _lowered(text: str) -> str:
    """With a small first letter, unless that would change a code, a link or "I"."""
    return text[0].lower() + text[1:] if re.match(r"(?!I\b)[A-Z][a-z']*[ ,!]", text) else text


def _find_copy(body: str, said: str) -> re.Match[str] | None:
    """Where `said` repeats the most of `body`'s first sentences, up to a sentence's end."""
    for end in reversed(list(accumulate(map(len, sentences(body))))):
        stem = _flat(body[:end]).rstrip(".!")
        if stem and stem.partition(" ")[2] in said:
            starts = (stem, _lowered(stem + " ")[:-1], _DETERMINER.sub("the ", stem))
            forms = "|".join(map(re.escape, starts))
            close = "(?= |$)" if stem.endswith("?") else "(?:[.!]+(?= |$)|$)"
            if copy := re.search(rf"(?<![^ ])(?:{forms}){close}", said):
                return copy
    return None


def _words(added: str, body: str) -> set[str] | None:
    """The words of an addition, or None if one of them could state a fact."""
    if len(added) > MAX_ADDED or _LINK_OR_STUMP.search(added):
        return None

    def subject(mention: re.Match[str]) -> str:
        """To help "with your order" says nothing about it, if the response names it so."""
        return "" if f"your {mention[1]}" in body.lower() else mention[0]

    text = re.sub(r"\b(?:with|about) your ([a-z]+(?: [a-z]+)?)(?=[.!])", subject, added.lower())
    words = set(_WORD.findall(_phrases().sub(" ", text)))
    lists = _lists()
    known = all(any(word in lists[k] for k in ("plain", "pleasure", "hedges")) for word in words)
    return words if known else None


def _leads_into(clause: str, body: str) -> bool:
    """Whether `body` keeps its meaning after the start of a sentence, as not after "I wish"."""
    words = _WORD.findall(clause.lower())
    if not words or _lists()["hedges"].intersection(words):
        return False
    if not clause[-1].isalpha():
        return True
    asks = sentences(body)[0].rstrip().endswith("?")
    return not asks and (
        words[-1] == "that" or (bool(_SUBJECT.match(body)) and words[-1] not in _lists()["loose"])
    )
