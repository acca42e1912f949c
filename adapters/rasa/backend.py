"""A Rasa bot as a backend, through its REST channel."""

import functools
import json
import logging
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import httpx2
from pydantic import BaseModel, TypeAdapter

from steerer.adapters.base import BaseBackend
from steerer.adapters.rasa.metadata import (
    KEY,
    Response,
    order_for,
    take_receipts,
)
from steerer.core import Steerer
from steerer.types.errors import BackendError, InputError
from steerer.types.messages import GAP, join, newest_text, newest_turn, split_system
from steerer.types.protocols import BackendLike
from steerer.types.reply import Completion, Skip
from steerer.types.request import Request
from steerer.utils.bridge import wait

logger = logging.getLogger(__name__)

_SILENT_COMMANDS = ("/restart", "/session_start")
_HINTS = {404: ": is 'rest:' in its credentials.yml?"}


class _Message(BaseModel):
    text: str | None = None
    buttons: list[dict[str, Any]] | None = None


_SHAPE = TypeAdapter(list[_Message])
_tls = functools.cache(httpx2.create_ssl_context)


class RasaBackend(BaseBackend):
    """Sends the newest message to a Rasa bot, which keeps the history itself.

    The message goes unchanged, with the steering in its metadata for `SteerAction` or the NLG
    server. `reword` is a second backend, or a `Steerer`, for the answers that neither steered.
    `prepend` puts the prompt into the message instead, which suits only a generative bot.
    """

    repeatable = False

    def __init__(
        self,
        url: str,
        *,
        reword: BackendLike | Steerer | None = None,
        prepend: bool = False,
        timeout: float = 120,
    ) -> None:
        if prepend and reword is not None:
            raise InputError("give prepend or reword, not both: a reply would be steered twice")
        self._url = _webhook(url)
        self.name = f"rasa:{self._url.scheme}://{self._url.netloc.decode()}{self._url.path}"
        self._prepend, self._timeout = prepend, timeout
        self._rewriter = (
            reword if reword is None or isinstance(reword, Steerer) else Steerer(reword)
        )

    def complete(self, request: Request) -> Completion:
        """Answer one request. `raw` is the list of the bot's messages."""
        return wait(self.acomplete(request))

    async def acomplete(self, request: Request) -> Completion:
        """The async twin of `complete`."""
        text = newest_text(split_system(request.conversation)[1])
        metadata = _callers_metadata(request)
        prompt, message = request.prompt, text
        skipped: str | None = Skip.BOT_DID_NOT_STEER
        if not self._prepend:
            metadata |= order_for(request) if prompt else {}
        elif text.lstrip().startswith("/"):
            skipped = Skip.COMMAND
        else:
            message, skipped = join(prompt.system, prompt.before, text, prompt.after), None

        body = {"sender": _sender(request), "message": message, "metadata": metadata}
        responses, receipts = take_receipts(await self._post(body))
        completion = _completion(responses, skipped)
        if not completion.text.strip() and text.strip() not in _SILENT_COMMANDS:
            raise BackendError(
                f"{self.name} answered with no message: an action may have failed (see its log)"
            )
        if receipts:
            return replace(completion, skipped=None if None in receipts else receipts[0])
        if self._rewriter and prompt and any(_text(response).strip() for response in responses):
            return await _reworded(self._rewriter, responses, request)
        return completion

    async def _post(self, body: dict[str, Any]) -> list[Response]:
        # A client for each call, since an async client is tied to one event loop.
        try:
            async with httpx2.AsyncClient(verify=_tls(), timeout=self._timeout) as client:
                answer = await client.post(
                    self._url,
                    content=json.dumps(body),
                    headers={"content-type": "application/json"},
                )
        except httpx2.TimeoutException:
            raise BackendError(f"{self.name} did not answer in time") from None
        except httpx2.RequestError:
            raise BackendError(f"the connection to {self.name} failed: is Rasa running?") from None
        if not answer.is_success:
            status = answer.status_code
            raise BackendError(
                f"{self.name} answered with status {status}{_HINTS.get(status, '')}", status=status
            )
        try:
            responses: list[Response] = answer.json()
            _SHAPE.validate_python(responses)
        except ValueError, RecursionError:
            raise BackendError(f"{self.name} answered, but not with a list of messages") from None
        return responses


def _webhook(address: str) -> httpx2.URL:
    try:
        url = httpx2.URL(address)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("a Rasa backend needs a URL, such as rasa:http://localhost:5005")
    path = url.path.rstrip("/")
    return url.copy_with(
        path=path if path.endswith("/webhook") else f"{path}/webhooks/rest/webhook"
    )


def _sender(request: Request) -> str:
    if request.conversation_id == "default":
        raise InputError("the conversation_id 'default' is the one that Rasa's callers all share")
    if request.conversation_id:
        return str(request.conversation_id)
    earlier = request.conversation[: newest_turn(request.conversation)]
    if any(message["role"] == "user" for message in earlier):
        logger.warning("With no conversation_id, Rasa takes each message as a new conversation")
    return uuid.uuid4().hex


def _callers_metadata(request: Request) -> dict[str, Any]:
    metadata = request.options.get("metadata", {})
    if not isinstance(metadata, Mapping):
        raise InputError("metadata must be a dict")
    return {name: value for name, value in metadata.items() if name != KEY}


async def _reworded(rewriter: Steerer, responses: list[Response], request: Request) -> Completion:
    """Reword a turn as one text, so that bad news in any of its messages counts for all."""
    whole = GAP.join(filter(None, map(_text, responses)))
    reply = await rewriter.arewrite(whole, **request.condition.settings)
    paragraphs = iter(reply.text.split(GAP))  # rewording adds no line break and removes none
    responses = [
        {**response, "text": GAP.join(islice(paragraphs, text.count(GAP) + 1))}
        if reply.steered and (text := _text(response))
        else response
        for response in responses
    ]
    return replace(_completion(responses, reply.skipped), usage=reply.usage)


def _text(response: Response) -> str:
    return response.get("text") or ""


def _completion(responses: list[Response], skipped: str | None) -> Completion:
    texts = ("\n".join(filter(None, _lines(response))) for response in responses)
    return Completion(GAP.join(filter(None, texts)), skipped=skipped, raw=responses)


def _lines(response: Response) -> Iterator[str]:
    """A message as Rasa writes it for channels that carry only text."""
    yield _text(response)
    for number, button in enumerate(response.get("buttons") or (), 1):
        payload = f" ({button['payload']})" if button.get("payload") else ""
        yield f"{number}: {button.get('title', '')}{payload}"
    for kind in ("image", "attachment", "custom"):
        if value := response.get(kind):
            shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield shown if kind == "custom" else f"{kind.capitalize()}: {shown}"
