"""The playground: one static page, and the comparison that it asks for.

A comparison is two ordinary exchanges, each with its own history: one with the condition, and one
with none. The page gets their news as lines of JSON.
"""

import asyncio
import base64
import hashlib
import os
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from steerer.adapters.base import Remote
from steerer.proxy.answer import Head, Headers, Item, Last, encoded
from steerer.proxy.asgi import Connection
from steerer.proxy.exchange import Exchange
from steerer.registry import resolve_panel
from steerer.settings import SETTINGS as EVERY_SETTING
from steerer.settings import Settings
from steerer.turn.drivers import adrive
from steerer.turn.field import said_in
from steerer.turn.turn import Turn
from steerer.types.errors import SteererError
from steerer.types.messages import newest_text
from steerer.types.reply import Reply, not_steered
from steerer.types.request import Request
from steerer.utils.bridge import wait
from steerer.wire.chat import ChatReply, ChatRequest
from steerer.wire.codec import EventSplitter, Json, data_of, dump, field, load
from steerer.wire.errors import refusal_for

PAGES = ("", "/playground")
SETTINGS = "/playground/settings"
COMPARE = "/playground/compare"
FORWARDED = (b"authorization", b"content-type")
"""A browser's other headers, such as cookies and `Origin`, are not for the upstream."""

_PLAIN = "plain_messages"
_SHOWN = ("policy", "template", "place", "prefill", "field", "attempts", "tact", "safety", "tag")
_VERBS = {
    "emotion": ("shows", "does not show"),
    "topic": ("brings in", "does not bring in"),
    "tone": ("sounds", "does not sound"),
}
_ENDINGS = {
    "length": "The reply was cut off at the token limit.",
    "content_filter": "The provider's filter stopped this reply.",
    "tool_calls": "The bot called a tool.",
}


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


def fixed_settings(settings: Settings, *, served: bool) -> Json:
    """The operator's own choices, for the page's line of code. It names no folder or address."""
    given = {name: getattr(settings, name) for name in _SHOWN} | settings.generation()
    if served:
        spec = str(settings.backend)
        scheme, _, model = spec.partition(":")
        public = scheme in ("hf", "onnx", "openai") and not os.path.exists(model)
        given = {"backend": spec if public else "BACKEND"} | given
    if isinstance(settings.policy, str | os.PathLike):
        given["policy"] = os.path.basename(settings.policy)
    return {
        name: value
        for name, value in given.items()
        if name in EVERY_SETTING
        and isinstance(value, str | int | float)
        and (name == "backend" or value != EVERY_SETTING[name].default)
    }


def both_requests(body: bytes) -> tuple[ChatRequest, ChatRequest]:
    """The plain request and the steered one. The plain side's history comes in a key of its own."""
    wire = ChatRequest(body)
    if _PLAIN not in wire.body:
        return wire, wire
    messages = wire.body.pop(_PLAIN)
    return ChatRequest(dump(wire.body | {"messages": messages})), ChatRequest(dump(wire.body))


async def compare(
    plain_wire: ChatRequest,
    wire: ChatRequest,
    fetch_for: Callable[[ChatRequest], Any],
    turn: Turn,
    request: Request,
    page: Connection,
) -> None:
    """Stream the plain and the steered reply together, then the prompt and the marks."""
    plain, steered = _Side("plain", page), _Side("steered", page)
    begun = asyncio.Event()

    def exchange(side: _Side, own: ChatRequest) -> Exchange:
        async def fetch(call: Request) -> AsyncGenerator[Item]:
            if side is steered:
                await steered.tell(prompt=asdict(call.prompt))
                begun.set()
            await begun.wait()  # tact delays the steered call, and a local model should batch both
            async with aclosing(fetch_for(own)(call)) as items:
                async for item in items:
                    yield item

        return Exchange(own, fetch)

    kind = {"content-type": "application/x-ndjson", "x-content-type-options": "nosniff"}
    await page.send(Head(200, encoded(kind)))
    async with asyncio.TaskGroup() as group:
        unsteered = Request(plain_wire.conversation, options=plain_wire.options)
        group.create_task(plain.run(exchange(plain, plain_wire), turn, unsteered))
        await steered.run(exchange(steered, wire), turn, request)
        begun.set()

    if (reply := steered.reply) and reply.request:
        asked = reply.request
        heading = f"Steered to {asked.condition}, at strength {asked.condition.strength:g}"
        if reply.skipped:
            heading = f"Not steered: {not_steered(reply.skipped)}"
        await steered.tell(prompt=asdict(asked.prompt), heading=heading)
        for side in (plain, steered) if reply.steered else ():
            if side.reply and not side.reply.blocked:
                try:
                    marks = await asyncio.to_thread(_marks, turn, asked, side.reply)
                    await side.tell(marks=[{"text": text, "good": good} for text, good in marks])
                except SteererError as error:
                    await side.tell(error=f"The judge failed: {error}")
    await page.send(Last(dump({"done": True}) + b"\n"))


class _Side:
    """One exchange. It passes on the text and the errors that a client would get."""

    def __init__(self, name: str, page: Connection) -> None:
        self._name, self._page = name, page
        self._status, self._events = 200, EventSplitter()
        self._refusal = ""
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
                        await self.tell(reply=item.value.to_dict(), notice=self._notice(item.value))
        except Exception as error:
            await self.tell(error=str(refusal_for(error)))

    def _notice(self, reply: Reply) -> str | None:
        if reply.blocked:
            return "Safety replaced this reply."
        if self._refusal:
            return f"The bot refused: {self._refusal}"
        empty = None if reply.text.strip() else "The bot's reply was empty."
        return _ENDINGS.get(str(reply.finish_reason), empty)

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
            for slot in ChatReply(refusals=True).read_event(event).slots:
                if slot.key == "refusal":
                    self._refusal += slot.text
                elif slot.text and not slot.choice:
                    await self.tell(text=slot.text)

    async def _failed(self, what: str, body: object) -> None:
        error = body.get("error") if isinstance(body, dict) else None
        cause = field(body, "error").get("message") or error
        await self.tell(error=f"{what}: {cause}" if cause else what)


def _marks(turn: Turn, request: Request, reply: Reply) -> list[tuple[str, bool | None]]:
    """The judge's view in plain words, each with whether it is good. The first sums them up."""
    condition, message = request.condition, newest_text(request.conversation)
    text = said_in(reply, request.json_field)
    if not (text := turn.tag.stripped(text, str(condition)) if turn.tag else text).strip():
        return []
    panel = turn.panel or resolve_panel(None)
    parts = [wait(scorer([text], [message]))[0] for scorer in panel.scorers(condition)]
    if not (whole := panel.combined(condition, text, message, parts)):
        return [("Not judged: the judge cannot read this language", None)]
    marks: list[tuple[str, bool | None]] = [
        ("Lands" if whole.landed else "Falls short", whole.landed)
    ]
    for (kind, label), part in zip(condition.parts.items(), parts, strict=False):
        does, does_not = _VERBS[kind]
        shown = bool(part and part.expressed)
        marks.append((f"{does if shown else does_not} {label}", shown))
    if read := whole.marks:
        sound, helps = read.sound >= 0.5, read.helps >= 0.5
        if whole.landed or (whole.expressed and sound and helps):
            sound, helps = whole.landed, True  # what sinks a reply that shows it and helps is sense
        marks.append(("makes sense" if sound else "may not make sense", sound))
        marks.append(("helps" if helps else "may not help", helps))
    return marks
