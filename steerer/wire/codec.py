"""Bytes to values and back: JSON bodies, and server-sent events."""

import json
import re
from typing import Any

from steerer.wire.errors import Refusal

Json = dict[str, Any]

MAX_DEPTH = 200
MAX_REPLY_BYTES = 128 * 2**20
"""The most of an upstream's reply that is held at once: one body, or one event of a stream."""

# The standard library keeps integers of any size and lone surrogates, which faster parsers lose.
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
_BLANK_LINE = re.compile(rb"\n\n|[\n\r]\r\n?")
_BOM = b"\xef\xbb\xbf"


def dump(value: object) -> bytes:
    """Compact JSON. A lone surrogate becomes the escape that it arrived as."""
    return _encode(value).encode(errors="backslashreplace")


def load(raw: bytes) -> Any:
    """The value that `raw` holds, or None if it is not JSON."""
    try:
        return json.loads(raw)
    except ValueError, RecursionError:
        return None


def read_body(raw: bytes) -> Json:
    """A request's JSON object, if it is one and is within the limit on nesting."""
    too_deep = f"the body is nested more than {MAX_DEPTH} levels deep"
    try:
        body = json.loads(raw)
    except RecursionError:
        raise Refusal(400, "too_deep", too_deep) from None
    except ValueError as error:
        raise Refusal(400, "invalid_json", f"the body is not valid JSON: {_fault(error)}") from None
    if not isinstance(body, dict):
        raise Refusal(400, "invalid_json", "the body must be a JSON object")
    level: list[Any] = [body]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
        if not level:
            return body
    raise Refusal(400, "too_deep", too_deep)


def _fault(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        return str(error) if error.doc else "it is empty"
    if isinstance(error, UnicodeDecodeError):
        return f"byte {error.start} is not UTF-8 (a compressed body is not read)"
    return "a number has too many digits"


def field(value: object, name: str) -> Json:
    """The object under `name`, or an empty one where the shape is not as expected."""
    child = value.get(name) if isinstance(value, dict) else None
    return child if isinstance(child, dict) else {}


def objects(value: object) -> list[Json]:
    """The objects in a list, or none where it is no list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def number(value: object) -> int:
    """An index or a count, or 0 where it is missing."""
    return value if isinstance(value, int) else 0


def within_limit(held: bytearray) -> None:
    """Refuse a reply that would grow without bound."""
    if len(held) > MAX_REPLY_BYTES:
        message = f"the upstream's reply is larger than {MAX_REPLY_BYTES // 2**20} MiB"
        raise Refusal(502, "upstream_too_large", message)


class EventSplitter:
    """Cuts a stream into events, each with its blank line, so that joined they are the stream."""

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """Take the next bytes, and return the events that they complete."""
        held, start, events = self._held, 0, []
        searched = max(len(held) - 1, 0)
        held += chunk
        while blank := _BLANK_LINE.search(held, max(start, searched)):
            events.append(bytes(held[start : blank.end()]))
            start = blank.end()
        del held[:start]
        within_limit(held)
        return events

    def close(self) -> list[bytes]:
        """End the stream. Its last event may lack the blank line, if it is whole."""
        data = data_of(rest := bytes(self._held))
        return [rest + b"\n\n"] if data == b"[DONE]" or isinstance(load(data), dict) else []


def data_of(event: bytes) -> bytes:
    """An event's data lines, joined."""
    lines = event.removeprefix(_BOM).splitlines()
    return b"\n".join([line[5:] for line in lines if line.startswith(b"data:")]).strip()


def write_event(data: Json, named: bool, like: bytes = b"") -> bytes:
    """An event that holds `data`, with the other fields of the event `like`, such as its id."""
    lines = like.removeprefix(_BOM).splitlines()
    kept = [line for line in lines if line and not line.startswith((b"data:", b"event:"))]
    name = [b"event: " + dump(data.get("type")).strip(b'"')] if named else []
    return b"\n".join([*kept, *name, b"data: " + dump(data), b"\n"])
