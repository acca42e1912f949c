"""Messages to measure on: the bundled ones, or the user's own file."""

import json
import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from steerer.evaluation.figures import spelled
from steerer.types.errors import InputError
from steerer.types.messages import ROLES, Message, newest_text, newest_turn, read_conversation
from steerer.utils.files import PathLike
from steerer.utils.tables import TEXT_COLUMNS, Row, read_rows, read_text
from steerer.utils.text import words

logger = logging.getLogger(__name__)

EXPECTED_COLUMNS = ("expected", "expected answer", "answers")
_COLUMNS = ("messages", "conversations", "conversation", *TEXT_COLUMNS)
_WRAPPERS = ("body", "inputs", "request")
"""Where OpenAI's batch files and tracing tools keep a request."""
_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "bot": "assistant"}
_ROLES |= {"customer": "user", "agent": "assistant", "model": "assistant"}

Source = PathLike | Iterable[Any]
"""A file, or a list of files (as `Path`), texts, conversations and `{"text", "expected"}` rows."""


@dataclass(frozen=True, eq=False)
class Sample:
    """A conversation that ends with the user's turn, and its right answers if they are known."""

    messages: list[Message]
    expected: tuple[str, ...] = ()
    conversation_id: str | None = field(default=None, repr=False)

    @property
    def text(self) -> str:
        """What the user just said."""
        return newest_text(self.messages)

    def answered_by(self, reply: str) -> bool:
        """Whether the reply holds one of the right answers: whole words, and numbers by value."""
        return any(spelled(answer) in spelled(reply) for answer in self.expected)


def bundled_samples(split: Literal["search", "report"], *, shop: bool = True) -> list[Sample]:
    """Model-written chat, support and factual messages. Searches never see those for reports.

    With `shop`, there are also requests to a shop's bot, each under its system prompt of facts.
    """
    samples = read_samples(Path(__file__).with_name(f"{split}.jsonl"))
    facts = json.loads(Path(__file__).with_name("shop.json").read_bytes())
    system = {"role": "system", "content": facts["system"]}
    for text, expected in facts[split].items() if shop else ():
        samples.append(Sample([system, {"role": "user", "content": text}], (*expected.split("|"),)))
    return samples


def interleaved(chat: Sequence[Sample], asks: Sequence[Sample]) -> list[Sample]:
    """Both kinds evenly mixed, so that a run that is cut short has lost some of each."""
    placed = [((n + 0.5) / len(kind), s) for kind in (chat, asks) for n, s in enumerate(kind)]
    return [sample for _, sample in sorted(placed, key=lambda pair: pair[0])]


def rows_of(source: Source, columns: Sequence[str] = ()) -> list[Row]:
    """A source's records. A table's header names a column of messages, or one of `columns`."""
    rows: list[Row] = []
    items = [Path(source)] if isinstance(source, str | os.PathLike) else source
    for number, item in enumerate(items, 1):
        if isinstance(item, os.PathLike):
            rows += _file_rows(item, (*_COLUMNS, *_WRAPPERS, *columns))
        else:
            values = dict(item) if isinstance(item, Mapping) else {"messages": item}
            rows.append(Row(f"message {number}", values))
    return rows


def read_samples(source: Source) -> list[Sample]:
    """Read messages, dropping repeats. A logged conversation is cut after its last user turn."""
    rows = rows_of(source)
    found = list(map(_sample, rows))
    samples = {repr(sample.messages): sample for sample in found if sample}
    if not samples:
        raise InputError("there are no messages to measure on: no row has a turn of the user's")
    if skipped := found.count(None):
        first = rows[found.index(None)].place
        logger.warning(
            "Skipped %d of %d rows, with no user turn; the first is %s", skipped, len(rows), first
        )
    return list(samples.values())


def _file_rows(path: PathLike, columns: Sequence[str]) -> list[Row]:
    if Path(path).suffix.lower() in (".csv", ".tsv", ".json", ".jsonl", ".ndjson"):
        return read_rows(path, columns)
    lines = [(n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    names = re.split(r"[\t,;|]", lines[0][1].lower()) if lines else []
    has_header = len(names) > 1 and not set(names).isdisjoint(_COLUMNS)
    if has_header or 2 * sum("\t" in line.strip() for _, line in lines) > len(lines):
        return read_rows(path, columns)
    return [Row(f"{path}, line {number}", {"text": line.strip()}) for number, line in lines]


def _sample(row: Row) -> Sample | None:
    given, expected = conversation_in(row.values), row.get(EXPECTED_COLUMNS)
    if given is None:
        raise InputError(f"{row.place} has none of: {', '.join(_COLUMNS)}")
    if isinstance(given, list) and all(
        isinstance(m, Mapping) and m["role"] in ROLES and m["role"] != "user" for m in given
    ):
        return None
    try:
        conversation = read_conversation(given)
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from None
    if not isinstance(expected, list | tuple):
        expected = [] if expected is None else str(expected).split("|")
    answers = tuple(str(answer).strip() for answer in expected if words(str(answer)))
    return Sample(conversation[: (newest_turn(conversation) or 0) + 1], answers)


def conversation_in(record: Any) -> Any:
    """A record's text, or its messages in OpenAI's shape. None if it has neither."""
    found = _conversation(record)
    if isinstance(found, list):
        return [_message(m) if isinstance(m, Mapping) else m for m in found]
    return found


def _conversation(value: Any, depth: int = 4) -> Any:
    """The text or the messages in a record, which may hold them wrapped, or as JSON."""
    if depth and isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            inner = _conversation(json.loads(value), depth - 1)
            if inner and isinstance(inner, list) and all(map(_is_message, inner)):
                return inner
    if depth and isinstance(value, Mapping):
        own = Row("", {str(name).lower(): cell for name, cell in value.items()})
        return _conversation(own.get((*_COLUMNS, *_WRAPPERS)), depth - 1)
    return value


def _is_message(value: object) -> bool:
    return isinstance(value, Mapping) and ("role" in value or "from" in value)


def _message(message: Mapping[str, Any]) -> dict[str, Any]:
    """In OpenAI's shape, also from ShareGPT's."""
    if "from" in message and "role" not in message:
        message = {"role": message["from"], "content": message.get("value")}
    role = str(message.get("role")).strip().lower()
    return {**message, "role": _ROLES.get(role, role)}
