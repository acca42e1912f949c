"""An NLG server: Rasa names a response, and gets it back filled and reworded."""

from __future__ import annotations

import asyncio
import hmac
import json
import logging
from collections import OrderedDict
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.responses import Response as HTTPResponse
from starlette.routing import Route

from steerer.adapters.rasa.conversation import Steering, reason
from steerer.adapters.rasa.domain import Responses
from steerer.adapters.rasa.metadata import Response, settings_of
from steerer.adapters.rasa.responses import choose, eligible, why_not_reword
from steerer.conditions import Condition
from steerer.core import Steerer
from steerer.files import MAX_FILE_BYTES
from steerer.reply import Reply
from steerer.rewording import BACKEND_FAILED

logger = logging.getLogger(__name__)

DEFAULT_TIMEOUT = 20.0
_REMEMBERED = 1024
_OPTIONAL = ("utter_default", "utter_restart")  # Rasa asks for these even if they are not defined


class _Tracker(BaseModel):
    slots: dict[str, Any] | None = None
    events: list[dict[str, Any]] | None = None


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
        self._bot, self._responses, self._timeout = bot, responses, timeout
        self._recent: OrderedDict[tuple[str, Condition], Reply] = OrderedDict()

    async def generate(self, call: _Call) -> Response:
        slots = call.tracker.slots or {}
        variations = self._responses.get(call.response, [])
        candidates = eligible(variations, slots, call.channel.name)
        named = [
            variation for variation in candidates if call.id and variation.get("id") == call.id
        ]
        response = choose(named or candidates, slots | (call.arguments or {}))
        if not response:
            if call.response not in _OPTIONAL:
                logger.warning("The domain has no response %.100r that fits", call.response)
            return response  # Rasa sends nothing for this, whereas an error would end its turn
        steering = Steering(slots, call.tracker.events or ())
        if skipped := why_not_reword(response, variations):
            return steering.signed(response, skipped)
        reply = await self._reword(response["text"], steering)
        return steering.signed({**response, "text": reply.text}, reply.skipped)

    async def _reword(self, text: str, steering: Steering) -> Reply:
        try:
            async with asyncio.timeout(self._timeout):
                condition, skipped = await steering.decide(self._bot)
                if skipped:
                    return Reply(text, skipped=skipped)
                if (key := (text, condition)) in self._recent:
                    self._recent.move_to_end(key)
                    return self._recent[key]
                reply = await self._bot.arewrite(text, **settings_of(condition))
        except Exception as error:
            logger.error("Sending the original response: %s", reason(error))
            return Reply(text, skipped=BACKEND_FAILED)
        if reply.steered:
            self._recent[key] = reply
            if len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)
        return reply


def nlg_app(
    bot: Steerer,
    responses: Responses,
    *,
    token: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Starlette:
    """The ASGI app: `POST /nlg` and `GET /health`. `token` is the one in Rasa's endpoints.yml."""
    generator = _Generator(bot, responses, timeout)

    async def nlg(request: Request) -> HTTPResponse:
        if "origin" in request.headers:
            raise HTTPException(403, "web pages may not call this server")
        given = request.query_params.get("token", "")
        if token and not hmac.compare_digest(given.encode(), token.encode()):
            raise HTTPException(401, "the token is missing or wrong")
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
    except (ValueError, RecursionError):
        raise HTTPException(400, "the body is not valid JSON") from None
