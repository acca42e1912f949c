"""The wire formats, by the path that each is posted to."""

from steerer.wire.anthropic import AnthropicRequest
from steerer.wire.base import WireRequest
from steerer.wire.chat import ChatRequest
from steerer.wire.responses import ResponsesRequest

WIRES: dict[str, type[WireRequest]] = {
    wire.path: wire for wire in (ChatRequest, ResponsesRequest, AnthropicRequest)
}
