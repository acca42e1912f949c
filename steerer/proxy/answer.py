"""An HTTP response as a stream of items: its head, then its body in pieces."""

from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import NamedTuple

from steerer.types.request import Request
from steerer.wire.codec import dump
from steerer.wire.errors import Refusal

OUR_HEADERS = b"x-steerer-"

Headers = list[tuple[bytes, bytes]]
"""With names in lower case."""


class Head(NamedTuple):
    """The first item. The body that follows is already decompressed."""

    status: int
    headers: Headers
    skipped: str | None = None
    """Why a backend could not use the prompt."""


class Last(bytes):
    """The end of a body."""


Item = Head | bytes
Fetch = Callable[[Request], Generator[Item] | AsyncGenerator[Item]]
"""Makes one call of a turn. Closing the generator hangs up."""


def whole(status: int, headers: Headers, body: bytes) -> tuple[Head, Last]:
    """A complete response."""
    return Head(status, [*headers, (b"content-length", b"%d" % len(body))]), Last(body)


def refused(refusal: Refusal, *, anthropic: bool) -> tuple[Head, Last]:
    """An error of our own."""
    headers = encoded({"content-type": "application/json", **refusal.headers})
    return whole(refusal.status, headers, dump(refusal.body(anthropic)))


def encoded(headers: Mapping[str, str]) -> Headers:
    """Headers as bytes."""
    return [(name.encode(), value.encode()) for name, value in headers.items()]
