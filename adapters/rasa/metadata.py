"""What `RasaBackend` and the steerer parts inside a bot tell each other.

The backend's order travels in the message's metadata. The REST channel drops an answer's metadata,
so the receipt travels back in a custom payload, which the backend takes out again.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from steerer.types.conditions import DEFAULT_STRENGTH, Condition
from steerer.types.errors import InputError
from steerer.types.messages import Prompt
from steerer.types.request import Request

KEY = "steerer"
MAX_PROMPT_LENGTH = 8000

Response = dict[str, Any]
"""One of a bot's messages: `text`, `buttons`, `image`, `custom` and so on."""


class _Places(BaseModel):
    system: str = Field(default="", max_length=MAX_PROMPT_LENGTH)
    before: str = Field(default="", max_length=MAX_PROMPT_LENGTH)
    after: str = Field(default="", max_length=MAX_PROMPT_LENGTH)


class _Order(BaseModel):
    emotion: str | None = None
    topic: str | None = None
    condition: str | None = None
    strength: float | None = None
    prompt: _Places = Field(default_factory=_Places)
    receipt: bool = False


class Order:
    """The steering that a message's metadata asks for. Anyone who can reach the bot can send it."""

    def __init__(self, data: object) -> None:
        try:
            order = _Order.model_validate(data)
        except ValidationError:
            raise InputError(f"the message's metadata.{KEY} is malformed") from None
        self.condition = Condition().updated(**order.model_dump(exclude={"prompt", "receipt"}))
        self.prompt = Prompt(**order.prompt.model_dump())
        self.receipt = order.receipt


def order_for(request: Request) -> dict[str, Any]:
    """The metadata that asks a bot for a request's steering."""
    places = {place: getattr(request.prompt, place) for place in _Places.model_fields}
    order = {**request.condition.settings, "prompt": places, "receipt": True}
    if request.condition.strength == DEFAULT_STRENGTH:
        del order["strength"]
    return {KEY: order}


def with_receipt(response: Response, skipped: str | None) -> Response:
    """The response, saying whether it was steered."""
    return {**response, "custom": {**(response.get("custom") or {}), KEY: {"skipped": skipped}}}


def take_receipts(responses: Iterable[Response]) -> tuple[list[Response], list[str | None]]:
    """The responses as they were before `with_receipt`, and each receipt's `skipped`."""
    kept, receipts = [], []
    for response in responses:
        custom = response.get("custom")
        if isinstance(custom, Mapping) and isinstance(receipt := custom.get(KEY), Mapping):
            skipped = receipt.get("skipped")
            receipts.append(None if skipped is None else str(skipped))
            response = {**response, "custom": {k: v for k, v in custom.items() if k != KEY}}
            if not response["custom"]:
                del response["custom"]
        if response.keys() - {"recipient_id"}:
            kept.append(response)
    return kept, receipts
