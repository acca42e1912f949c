"""Messages to measure on: the bundled ones, or the user's own file."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from steerer.types.errors import InputError
from steerer.types.messages import Message, newest_text, newest_turn, read_conversation
from steerer.utils.files import PathLike
from steerer.utils.tables import TEXT_COLUMNS, Row, read_rows, read_text
from steerer.utils.text import words

EXPECTED_COLUMNS = ("expected", "expected answer", "answers")
_COLUMNS = ("messages", *TEXT_COLUMNS)
_GROUPED_DIGITS = re.compile(r"(?<=\d),(?=\d{3}\b)")

Source = PathLike | Iterable[Any]
"""A file, or a list of files (as `Path`), texts, conversations and `{"text", "expected"}` rows."""


@dataclass(frozen=True, eq=False)
class Sample:
    """A conversation that ends with the user's turn, and its right answers if they are known."""

    messages: list[Message]
    expected: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        """What the user just said."""
        return newest_text(self.messages)

    def answered_by(self, reply: str) -> bool:
        """Whether the reply holds one of the right answers, as whole words."""
        said = _spaced(reply).replace("'s ", " ")
        return any(_spaced(answer).replace("'s ", " ") in said for answer in self.expected)


def _spaced(text: str) -> str:
    return f" {' '.join(words(_GROUPED_DIGITS.sub('', text)))} "


def bundled_samples(half: Literal["search", "report"]) -> list[Sample]:
    """Model-written chat, support and factual messages. Searches see only the search half."""
    return read_samples(Path(__file__).with_name(f"{half}.jsonl"))


def read_samples(source: Source) -> list[Sample]:
    """Read messages, dropping repeats. A logged conversation is cut after its last user turn."""
    rows: list[Row] = []
    items = [Path(source)] if isinstance(source, str | os.PathLike) else source
    for number, item in enumerate(items, 1):
        if isinstance(item, os.PathLike):
            rows += _file_rows(item)
        else:
            values = dict(item) if isinstance(item, Mapping) else {"messages": item}
            rows.append(Row(f"message {number}", values))
    samples = {repr(sample.messages): sample for sample in map(_sample, rows)}
    if not samples:
        raise InputError("there are no messages to measure on")
    return list(samples.values())


def _file_rows(path: PathLike) -> list[Row]:
    if Path(path).suffix.lower() in (".csv", ".tsv", ".json", ".jsonl", ".ndjson"):
        return read_rows(path, _COLUMNS)
    lines = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    return [Row(f"{path}, line {number}", {"text": line}) for number, line in lines if line]


def _sample(row: Row) -> Sample:
    given, expected = row.get(_COLUMNS), row.get(EXPECTED_COLUMNS)
    if given is None:
        raise InputError(f"{row.place} has none of: {', '.join(_COLUMNS)}")
    if isinstance(given, list):
        given = [
            {**m, "role": str(m.get("role")).strip().lower()} if isinstance(m, Mapping) else m
            for m in given
        ]
    try:
        conversation = read_conversation(given)
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from None
    if not isinstance(expected, list | tuple):
        expected = [] if expected is None else str(expected).split("|")
    answers = tuple(str(answer).strip() for answer in expected if words(str(answer)))
    return Sample(conversation[: (newest_turn(conversation) or 0) + 1], answers)
