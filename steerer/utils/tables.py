"""Reads rows from CSV, TSV, JSON and JSONL files as people really save them."""

import csv
import io
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from steerer.types.errors import InputError
from steerer.utils.files import PathLike

MAX_TABLE_BYTES = 500_000_000
TEXT_COLUMNS = ("text", "message", "question", "prompt", "input", "utterance", "query", "sentence")
_HEADER_WITHIN = 20


@dataclass(frozen=True, slots=True)
class Row:
    """One record, with its column names in lower case."""

    place: str
    values: dict[str, Any]

    def get(self, names: Sequence[str]) -> Any:
        """The value in the first of these columns that the row has."""
        return next((self.values[key] for key in map(_key, names) if key in self.values), None)


def _key(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def read_text(path: PathLike) -> str:
    """A UTF-8 file's text."""
    try:
        if os.path.getsize(path) > MAX_TABLE_BYTES:
            raise InputError(f"{path} is larger than {MAX_TABLE_BYTES // 10**6} MB")
        text = Path(path).read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 (CSV UTF-8)") from None
    return text


def read_rows(path: PathLike, columns: Sequence[str]) -> list[Row]:
    """A file's rows. In a table, the header is the first row that names one of `columns`."""
    text, suffix = read_text(path), Path(path).suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson"):
        rows = list(_json_rows(path, text, columns[0]))
    else:
        rows = list(_table_rows(path, text, columns, "," if suffix == ".csv" else "\t"))
    if not rows:
        raise InputError(f"{path} has no rows")
    return rows


def _json_rows(path: PathLike, text: str, column: str) -> Iterator[Row]:
    decoder, position, line = json.JSONDecoder(), 0, 1
    while True:
        start = position
        while start < len(text) and text[start].isspace():
            start += 1
        if start == len(text):
            return
        try:
            value, end = decoder.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}") from None
        line += text.count("\n", position, start)
        # A list is many records, unless it is one conversation.
        many = isinstance(value, list) and not any(
            isinstance(v, dict) and ("role" in v or {"from", "value"} <= v.keys()) for v in value
        )
        for number, record in enumerate(value if many else [value], 1):
            place = f"{path}, item {number}" if many else f"{path}, line {line}"
            fields = record if isinstance(record, dict) else {column: record}
            yield Row(place, {_key(name): cell for name, cell in fields.items()})
        line, position = line + text.count("\n", start, end), end


def _table_rows(path: PathLike, text: str, columns: Sequence[str], usual: str) -> Iterator[Row]:
    lines = list(io.StringIO(text))
    wanted = set(map(_key, columns))
    filled = (pair for pair in enumerate(lines) if pair[1].strip(" \t\n,;|"))
    candidates = [
        (at, separator, names)
        for at, line in islice(filled, _HEADER_WITHIN)
        for separator in dict.fromkeys((usual, ",", "\t", ";", "|"))
        if wanted & set(names := _names(line, separator))
    ]
    if not candidates:
        raise InputError(f"{path} needs a header row with one of: {', '.join(columns)}")
    # A title above the table may be a column's name too; the header is the first wider row.
    at, separator, names = max(candidates, key=lambda c: sum(map(bool, c[2])) > 1)
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path} has more than one column named {repeated[0]!r}")
    for number, cells in _cells(path, lines[at + 1 :], at + 1, separator):
        place = f"{path}, line {number}"
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{place} has more cells than the header: put text with a {separator!r} in quotes"
            )
        if any(cell.strip() for cell in cells) and list(map(_key, cells)) != names:
            yield Row(place, dict(zip(names, map(str.strip, cells), strict=False)))


def _names(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
    return [_key(cell) for cell in cells]


def _cells(
    path: PathLike, lines: list[str], offset: int, separator: str
) -> list[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_TABLE_BYTES)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    rows: list[tuple[int, list[str]]] = []
    try:
        rows.extend((offset + reader.line_num, cells) for cells in reader)
        if separator != "\t" or not any("\t" in c and "\n" in c for _, row in rows for c in row):
            return rows
    except csv.Error:
        if separator != "\t":
            line = (rows[-1][0] if rows else offset) + 1
            raise InputError(f'{path}, line {line}: a " is not closed, or not doubled') from None
    # Spreadsheets quote their TSV, but in most data sets a quotation mark is a plain character.
    return [(offset + n, line.rstrip("\n").split("\t")) for n, line in enumerate(lines, 1)]
