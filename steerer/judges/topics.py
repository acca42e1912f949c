"""Judges a topic by its group of words."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from steerer.types.conditions import Kind
from steerer.types.errors import InputError
from steerer.types.protocols import Verdict
from steerer.utils.files import PathLike, read_json
from steerer.utils.text import words

_ENDINGS = {"y": "ies", "f": "ves", "fe": "ves", "man": "men", "ouse": "ice", "us": "i", "um": "a"}
_ENDINGS |= {"foot": "feet", "tooth": "teeth", "goose": "geese", "child": "children"}
_NOTE = re.compile(r"\(.*?\)|\[.*?\]")


def _forms(word: str) -> set[str]:
    """A word, its plurals and its possessive."""
    plural = word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")
    forms = {word, plural, word + "'s"} | ({word + "es"} if word.endswith("o") else set())
    for ending, replacement in _ENDINGS.items():
        if word.endswith(ending) and len(form := word.removesuffix(ending) + replacement) > 2:
            forms.add(form)
    return forms


def _topic_key(topic: str) -> str:
    return "".join(words(topic)).removesuffix("s")


def _groups(source: object, origin: object) -> dict[str, list[str]]:
    """The groups in a mapping, which may arrange them in sections."""
    found: dict[str, list[str]] = {}
    if not isinstance(source, Mapping):
        raise InputError(f"{origin} must give each topic a list of words")
    for topic, group in source.items():
        listed = isinstance(group, list | tuple | set) and all(isinstance(w, str) for w in group)
        found |= {_topic_key(topic): list(group)} if listed else _groups(group, origin)
    return found


@functools.cache
def _bundled() -> Any:
    return read_json(Path(__file__).with_name("topics.json"))


class TopicJudge:
    """A reply is on a topic if it holds a whole word or phrase of its group, or the plural.

    `groups` (a mapping or a JSON file) is laid over the bundled groups. A topic with no group
    is judged by its name alone.
    """

    name = "topics"
    needs_marks = True

    def __init__(self, groups: Mapping[str, Iterable[str]] | PathLike | None = None) -> None:
        self._groups = _groups(_bundled(), "topics.json")
        self.english_only = groups is None
        if isinstance(groups, Mapping):
            self._groups |= _groups(groups, "groups")
        elif groups is not None:
            self._groups |= _groups(read_json(groups), groups)

    @property
    def topics(self) -> list[str]:
        """The bundled topics."""
        return list(_bundled())

    def knows(self, kind: Kind, label: str) -> bool:
        """It judges topics alone."""
        return kind == "topic"

    def group(self, topic: str) -> list[str]:
        """A topic's words and phrases."""
        return self._groups.get(_topic_key(topic)) or [topic]

    def counts(self, topic: str, texts: Sequence[str]) -> list[int]:
        """How many of the topic's words and phrases each text holds."""
        phrases = {
            (*entry[:-1], form)
            for entry in (words(_NOTE.sub(" ", text)) for text in self.group(topic))
            if entry
            for form in _forms(entry[-1])
        }
        sizes = {len(phrase) for phrase in phrases}
        return [
            sum(any(tuple(said[i : i + n]) in phrases for n in sizes) for i in range(len(said)))
            for said in map(words, texts)
        ]

    def score(self, label: str, replies: Sequence[str], messages: Sequence[str]) -> list[Verdict]:
        """One word scores 0.5, and each further one halves the distance to 1."""
        return [Verdict(1 - 0.5**count, count > 0) for count in self.counts(label, replies)]
