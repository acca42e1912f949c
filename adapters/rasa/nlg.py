"""An NLG server: Rasa names a response, and gets it back filled and reworded."""

import asyncio
import json
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.responses import Response as HTTPResponse
from starlette.routing import Route

from steerer.adapters.rasa.conversation import TrackerContext
from steerer.adapters.rasa.domain import Responses, read_responses
from steerer.adapters.rasa.metadata import Response
from steerer.adapters.rasa.responses import choose, eligible, why_not_reword
from steerer.core import Steerer
from steerer.types.errors import cause
from steerer.types.reply import Reply, Skip
from steerer.utils.files import MAX_FILE_BYTES
from steerer.utils.recent import Recent
from steerer.wire.access import Access
from steerer.wire.errors import Refusal

logger = logging.getLogger(__name__)

DEFAULT_TIMEOUT = 20.0
_REMEMBERED = 1024
_BUILT_IN = Path(__file__).with_name("built_in.yml")
_OPTIONAL = ("utter_default", "utter_restart")  # Rasa asks for these even if they are not defined


class _Tracker(BaseModel):
    slots: dict[str, Any] | None = None
    events: list[dict[str, Any]] | None = None
    stack: list[dict[str, Any]] | None = None
    """Only Rasa Pro sends it."""


class _Channel(BaseModel):
    name: str | None = None


class _Call(BaseModel):
    response: str
    id: str | None = None
    arguments: dict[str, Any] | None = None
    tracker: _Tracker = _Tracker()
    channel: _Channel = _Channel()


class _Generator:
    """Answers Rasa's calls, and remembers the texts that it last reworded."""

    def __init__(self, bot: Steerer, responses: Responses, timeout: float) -> None:
        self._bot, self._timeout = bot, timeout
        self._responses = read_responses([_BUILT_IN]) | responses
        self._recent = Recent[Reply](_REMEMBERED)

    async def generate(self, call: _Call) -> Response:
        slots = call.tracker.slots or {}
        variations = self._responses.get(call.response, [])
        candidates = eligible(variations, slots, call.channel.name)
        if variations and not candidates and call.tracker.stack is not None:
            variations = self._responses["utter_internal_error_rasa"]
            candidates = eligible(variations, slots, call.channel.name)
        named = [
            variation for variation in candidates if call.id and variation.get("id") == call.id
        ]
        response = choose(named or candidates, slots | (call.arguments or {}), call.tracker.stack)
        if not response:
            if call.response not in _OPTIONAL:
                logger.warning("The domain has no response %.100r that fits", call.response)
            return response  # Rasa sends nothing for this, whereas an error would end its turn
        context = TrackerContext(slots, call.tracker.events or ())
        if skipped := why_not_reword(response, variations):
            return context.signed(response, skipped)
        reply = await self._reword(response["text"], context)
        return context.signed({**response, "text": reply.text}, reply.skipped)

    async def _reword(self, text: str, context: TrackerContext) -> Reply:
        try:
            async with asyncio.timeout(self._timeout):
                condition, skipped = await context.decide(self._bot)
                if skipped:
                    return Reply(text, skipped=skipped)
                if known := self._recent.get((text, condition)):
                    return known
                reply = await self._bot.arewrite(text, **condition.settings)
        except Exception as error:
            logger.error("Sending the original response: %s", cause(error))
            return Reply(text, skipped=Skip.BACKEND_FAILED)
        if reply.steered:
            self._recent.put((text, condition), reply)
        return reply


def nlg_app(
    bot: Steerer,
    responses: Responses,
    *,
    token: str | None = None,
    public: bool = False,
    allow_host: Collection[str] = (),
    timeout: float = DEFAULT_TIMEOUT,
) -> Starlette:
    """The ASGI app: `POST /nlg` and `GET /health`. `token` is the one in Rasa's endpoints.yml."""
    access = Access(token, spends=True, public=public, hosts=allow_host)
    generator = _Generator(bot, responses, timeout)

    async def nlg(request: Request) -> HTTPResponse:
        headers = dict(request.headers.raw)
        try:
            access.check_place(headers, (request.scope.get("server") or ("",))[0])
            access.check_token({b"x-steerer-token": request.query_params.get("token", "").encode()})
        except Refusal as refusal:
            raise HTTPException(refusal.status, str(refusal)) from None
        response = await generator.generate(await _read_call(request))
        return HTTPResponse(json.dumps(response, default=str), media_type="application/json")

    async def health(request: Request) -> HTTPResponse:
        return JSONResponse({"status": "ok"})

    return Starlette(routes=[Route("/nlg", nlg, methods=["POST"]), Route("/health", health)])


async def _read_call(request: Request) -> _Call:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FILE_BYTES:
            raise HTTPException(413, f"the body is larger than {MAX_FILE_BYTES // 10**6} MB")
    try:
        # Not pydantic's parser: it refuses half an emoji, which a tracker would then hold for good.
        return _Call.model_validate(json.loads(body))
    except ValidationError as problems:
        first = problems.errors()[0]
        place = ".".join(map(str, first["loc"][:2])) or "the body"
        raise HTTPException(400, f"{place}: {first['msg']}") from None
    except ValueError, RecursionError:
        raise HTTPException(400, "the body is not valid JSON") from None
