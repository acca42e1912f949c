"""The playground: one static page, and the comparison that it asks for.

A comparison is one Chat Completions request, run as two ordinary exchanges: with its condition,
and with none. The page gets their news as lines of JSON.
"""

import asyncio
import base64
import hashlib
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from steerer.adapters.base import Remote
from steerer.proxy.answer import Head, Headers, Item, Last, encoded
from steerer.proxy.asgi import Connection
from steerer.proxy.exchange import Exchange
from steerer.registry import resolve_judge, resolve_panel
from steerer.turn.drivers import adrive
from steerer.turn.turn import Turn
from steerer.types.conditions import Condition
from steerer.types.errors import SteererError
from steerer.types.messages import newest_text
from steerer.types.reply import Reply
from steerer.types.request import Request
from steerer.utils.bridge import wait
from steerer.utils.text import without_thoughts
from steerer.wire.chat import ChatReply, ChatRequest
from steerer.wire.codec import EventSplitter, Json, data_of, dump, field, load
from steerer.wire.errors import refusal_for

PAGES = ("", "/playground")
SETTINGS = "/playground/settings"
COMPARE = "/playground/compare"
FORWARDED = (b"authorization", b"content-type")
"""A browser's other headers, such as cookies and `Origin`, are not for the upstream."""

_TOP_EMOTIONS = 3


def page() -> tuple[Headers, bytes]:
    """The page, with a policy that lets it run its own script and style, and call only us."""
    html = Path(__file__).with_name("playground.html").read_text("utf-8")
    rules = ["default-src 'none'", "connect-src 'self'", "img-src data:", "base-uri 'none'"]
    rules += ["form-action 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"]
    for tag, source in re.findall(r"<(script|style)>(.*?)</\1>", html, re.DOTALL):
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        rules.append(f"{tag}-src 'sha256-{digest}'")
    headers = {
        "content-type": "text/html; charset=utf-8",
        "content-security-policy": "; ".join(rules),
        "referrer-policy": "no-referrer",
    }
    return encoded(headers), html.encode()


async def compare(
    wire: ChatRequest, fetch: Any, turn: Turn, request: Request, page: Connection
) -> None:
    """Stream the plain and the steered reply together, then the prompt and the scores."""
    plain, steered = _Side("plain", page), _Side("steered", page)
    begun = asyncio.Event()

    async def fetch_in_turn(side: _Side, call: Request) -> AsyncGenerator[Item]:
        if side is steered:
            await steered.tell(prompt=asdict(call.prompt))
            begun.set()
        await begun.wait()  # tact delays the steered call, and a local model should batch the two
        async with aclosing(fetch(call)) as items:
            async for item in items:
                yield item

    kind = {"content-type": "application/x-ndjson", "x-content-type-options": "nosniff"}
    await page.send(Head(200, encoded(kind)))
    async with asyncio.TaskGroup() as group:
        unsteered = replace(request, condition=Condition())
        group.create_task(plain.run(Exchange(wire, partial(fetch_in_turn, plain)), turn, unsteered))
        await steered.run(Exchange(wire, partial(fetch_in_turn, steered)), turn, request)
        begun.set()

    if (reply := steered.reply) and reply.request:
        await steered.tell(prompt=asdict(reply.request.prompt))
    request = reply.request if reply and reply.request and reply.steered else unsteered
    for side in (plain, steered):
        if side.reply and side.reply.text and not side.reply.blocked:
            try:
                await side.tell(**await asyncio.to_thread(_scores, turn, request, side.reply.text))
            except SteererError as error:
                await side.tell(error=f"The judge failed: {error}")
    await page.send(Last(dump({"done": True}) + b"\n"))


class _Side:
    """One exchange. It passes on the text and the errors that a client would get."""

    def __init__(self, name: str, page: Connection) -> None:
        self._name, self._page = name, page
        self._status, self._events = 200, EventSplitter()
        self.reply: Reply | None = None

    async def run(self, exchange: Exchange, turn: Turn, request: Request) -> None:
        try:
            async with aclosing(adrive(exchange.steps(turn, request), Remote())) as items:
                async for item in items:
                    if isinstance(item, Head):
                        self._status = item.status
                    elif isinstance(item, bytes):
                        await self._read(item)
                    elif item.value:
                        self.reply = item.value
                        await self.tell(reply=item.value.to_dict())
        except Exception as error:
            await self.tell(error=str(refusal_for(error)))

    async def tell(self, **news: object) -> None:
        await self._page.send(dump({"side": self._name, **news}) + b"\n")

    async def _read(self, data: bytes) -> None:
        if self._status >= 300:
            await self._failed(f"The upstream answered {self._status}", load(data))
            return
        for event in map(load, map(data_of, self._events.feed(data))):
            if not isinstance(event, dict):
                continue
            if event.get("error"):
                await self._failed("The upstream broke off", event)
            for slot in ChatReply().read_event(event).slots:
                if slot.text and not slot.choice:
                    await self.tell(text=slot.text)

    async def _failed(self, what: str, body: object) -> None:
        error = body.get("error") if isinstance(body, dict) else None
        cause = field(body, "error").get("message") or error
        await self.tell(error=f"{what}: {cause}" if cause else what)


def _scores(turn: Turn, request: Request, text: str) -> Json:
    """The verdict on each part of the condition, and the emotions that the text shows most."""
    condition, message = request.condition, newest_text(request.conversation)
    if turn.tag:
        text = turn.tag.stripped(text, str(condition))
    text, verdicts = without_thoughts(text), []
    scorers = (turn.panel or resolve_panel(None)).scorers(condition, marks=False)
    for label, scorer in zip(condition.parts.values(), scorers, strict=True):
        for verdict in filter(None, wait(scorer([text], [message]))):
            score = verdict.marks.feeling if verdict.marks else verdict.score
            verdicts.append({"label": label, "score": score, "expressed": verdict.expressed})
    emotions: Any = resolve_judge("emotion")
    (scores,) = emotions.scores([text])
    top = sorted(scores, key=scores.__getitem__, reverse=True)[:_TOP_EMOTIONS]
    return {"verdicts": verdicts, "emotions": [{"label": e, "score": scores[e]} for e in top]}
