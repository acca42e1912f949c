"""Finds one text field in JSON that arrives in pieces, cut anywhere."""

import json
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

_START = re.compile(r'(?:```\w{0,9}\s{0,9})?\{(?=\s{0,200}["}])')
_MAY_START = re.compile(r"(?:`{1,2}|(?:```\w{0,9}\s{0,9})?(?:\{\s{0,200})?)\Z")
_LONGEST_START = 230
_STRUCTURE = re.compile(r'[^"{}\[\],]+|.')
_HEX = "[0-9a-fA-F]"
_HIGH = rf"\\u[dD][89abAB]{_HEX}{{2}}"
_ESCAPE = re.compile(rf'{_HIGH}\\u[dD][c-fC-F]{_HEX}{{2}}|\\u{_HEX}{{4}}|\\["\\/bfnrt]')
_UNFINISHED = re.compile(rf"(?:{_HIGH})?(?:\\(?:u{_HEX}{{0,3}})?)?\Z")
_PLAIN = re.compile(r'[^"\\]+|.')
_DEEPEST = 64


class Kind(Enum):
    """What a part of a reply is."""

    PROSE = auto()
    """Outside any JSON object."""
    DATA = auto()
    TEXT = auto()
    """Of the field."""
    END = auto()
    """The quotation mark that closes the field."""


class Part(NamedTuple):
    """The `raw` parts join to give the reply. `text` differs only for an escape in the field."""

    kind: Kind
    raw: str
    text: str


class FieldScanner:
    """`path` is dotted. It may name an item of a list by its number, or else means every item."""

    def __init__(self, path: str) -> None:
        self._path, self._held = path.split("."), ""
        self._place: list[str | int | None] = []
        """The key or index in each open object or list. None while a key is awaited."""
        self._string: list[str] | Kind | None = None
        """Within a string: the pieces of a key, or what kind of value it is."""

    def feed(self, piece: str, final: bool) -> Iterator[Part]:
        """The parts that this piece decides."""
        text, at = self._held + piece, 0
        while at < len(text):
            read = self._in_string if self._string is not None else self._in_json
            part = (read if self._place else self._in_prose)(text, at, final)
            if not part:
                break
            at += len(part.raw)
            yield part
        self._held = text[at:]

    def _in_prose(self, text: str, at: int, final: bool) -> Part | None:
        start = _START.search(text, at)
        if start and start.start() == at:
            self._place.append(None)
            return Part(Kind.DATA, start[0], start[0])
        if not (start or final):
            start = _MAY_START.search(text, max(at, len(text) - _LONGEST_START))
        prose = text[at : start.start() if start else None]
        return Part(Kind.PROSE, prose, prose) if prose else None

    def _in_json(self, text: str, at: int, final: bool) -> Part:
        token, place = _matched(_STRUCTURE, text, at), self._place
        if token == '"':
            self._string = [] if place[-1] is None else Kind.TEXT if self._at_field() else Kind.DATA
        elif token in ("{", "["):
            place.append(None if token == "{" else 0)
        elif token in ("}", "]"):
            place.pop()
        elif token == ",":
            place[-1] = place[-1] + 1 if isinstance(place[-1], int) else None
        return Part(Kind.DATA, token, token)

    def _at_field(self) -> bool:
        if len(self._place) > _DEEPEST:
            return False
        keys = [step for step in self._place if isinstance(step, str)]
        return self._path in (keys, list(map(str, self._place)))

    def _in_string(self, text: str, at: int, final: bool) -> Part | None:
        string = self._string
        if text[at] == '"':
            self._string = None
            if isinstance(string, list):
                self._place[-1] = "".join(string)
            return Part(Kind.END if string is Kind.TEXT else Kind.DATA, '"', '"')
        if not final and _UNFINISHED.match(text, at):
            return None
        escape = _ESCAPE.match(text, at)
        raw = escape[0] if escape else _matched(_PLAIN, text, at)
        meant = json.loads(f'"{raw}"') if escape else raw
        if isinstance(string, list):
            string.append(meant)
        return Part(Kind.TEXT, raw, meant) if string is Kind.TEXT else Part(Kind.DATA, raw, raw)


def _matched(pattern: re.Pattern[str], text: str, at: int) -> str:
    match = pattern.match(text, at)
    assert match
    return match[0]


def field_text(reply: str, path: str) -> str:
    """What a reply says to the user: the field's text or, if it holds no JSON, all of it."""
    parts = list(FieldScanner(path).feed(reply, final=True))
    if all(part.kind is Kind.PROSE for part in parts):
        return reply
    said = (part for part in parts if part.kind in (Kind.TEXT, Kind.END))
    return "".join("\n" if part.kind is Kind.END else part.text for part in said).strip()


def without_field(reply: str, path: str) -> str:
    """The reply with the field left empty."""
    parts = FieldScanner(path).feed(reply, final=True)
    return "".join(part.raw for part in parts if part.kind is not Kind.TEXT)
