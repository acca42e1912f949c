"""The wire formats, by the path that each is posted to."""

import re

from steerer.wire.anthropic import AnthropicRequest
from steerer.wire.base import WireRequest
from steerer.wire.chat import ChatRequest
from steerer.wire.responses import ResponsesRequest

WIRES: dict[str, type[WireRequest]] = {
    wire.path: wire for wire in (ChatRequest, ResponsesRequest, AnthropicRequest)
}
_GIVES_REPLIES = re.compile(
    r"/(complete|completions|responses|messages|batches|threads|conversations|sessions|invoke)\b"
    r"(?!/(count_tokens|input_tokens))|[rR]awPredict|[gG]enerateContent"
)


def wire_for(method: str, path: str, *, anthropic: bool) -> type[WireRequest] | None:
    """By the path's end, since Azure and others put their own words before it."""
    found = next((wire for ending, wire in WIRES.items() if path.endswith(ending)), None)
    # OpenAI has paths that end in /messages too.
    return None if method != "POST" or (found is AnthropicRequest and not anthropic) else found


def gives_replies(path: str) -> bool:
    """Whether a path is known to make or fetch a model's text, in whatever format."""
    return bool(_GIVES_REPLIES.search(path))
