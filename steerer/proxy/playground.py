"""The playground: one static page, and the comparison that it asks for.

A comparison is one Chat Completions request, run as two ordinary exchanges: with its condition,
and with none. The page gets their news as lines of JSON.
"""

from __future__ import annotations

import asyncio
import base64
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from pathlib import Path

from steerer.conditions import Condition
from steerer.errors import SteererError
from steerer.guards.attempts import judged
from steerer.messages import Prompt, text_of
from steerer.protocols import Request
from steerer.proxy.chat import ChatReply, ChatRequest
from steerer.proxy.codec import EventSplitter, Json, data_of, dump, field, load
from steerer.proxy.errors import refusal_for
from steerer.proxy.exchange import Answer, Exchange, Fetch, Headers, Sink, encoded
from steerer.reply import Reply
from steerer.turn import Turn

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
    return encoded(headers.items()), html.encode()


async def compare(
    wire: ChatRequest, fetch: Fetch, turn: Turn, request: Request, sink: Sink
) -> None:
    """Stream the plain and the steered reply together, then the prompt and the scores."""
    plain, steered = _Side("plain", sink), _Side("steered", sink)
    begun = asyncio.Event()
    prompts: dict[str | None, Prompt] = {}

    @asynccontextmanager
    async def fetch_steered(call: Request) -> AsyncIterator[Answer]:
        prompts[str(call.prompt)] = call.prompt
        await steered.tell(prompt=asdict(call.prompt))
        begun.set()
        async with fetch(call) as answer:
            yield answer

    @asynccontextmanager
    async def fetch_plain(call: Request) -> AsyncIterator[Answer]:
        await begun.wait()  # tact delays the other call, and a local model should batch the two
        async with fetch(call) as answer:
            yield answer

    kind = {"content-type": "application/x-ndjson", "x-content-type-options": "nosniff"}
    await sink.start(200, encoded(kind.items()))
    async with asyncio.TaskGroup() as group:
        group.create_task(
            plain.run(wire, fetch_plain, turn, replace(request, condition=Condition()))
        )
        await steered.run(wire, fetch_steered, turn, request)
        begun.set()

    if reply := steered.reply:
        await steered.tell(prompt=asdict(prompts.get(reply.prompt, Prompt())))
    emotion = reply.emotion if reply else None  # for `auto`, the one that was chosen
    condition = replace(request.condition, emotion=emotion) if reply and reply.steered else None
    request = replace(request, condition=condition or Condition())
    for side in (plain, steered):
        if side.reply and side.reply.text and not side.reply.blocked:
            try:
                await side.tell(**await asyncio.to_thread(_scores, turn, request, side.reply.text))
            except SteererError as error:
                await side.tell(error=f"The judge failed: {error}")
    await sink.write(dump({"done": True}) + b"\n", last=True)


class _Side:
    """The sink of one exchange. It passes on the text and the errors that a client would get."""

    def __init__(self, name: str, page: Sink) -> None:
        self._name, self._page = name, page
        self._status, self._events = 200, EventSplitter()
        self.reply: Reply | None = None

    async def run(self, wire: ChatRequest, fetch: Fetch, turn: Turn, request: Request) -> None:
        try:
            self.reply = reply = await Exchange(wire, fetch, self).run(turn, request)
        except Exception as error:
            await self.tell(error=str(refusal_for(error)))
        else:
            if reply:
                await self.tell(reply=reply.to_dict())

    async def tell(self, **news: object) -> None:
        await self._page.write(dump({"side": self._name, **news}) + b"\n")

    async def start(self, status: int, headers: Headers) -> None:
        self._status = status

    async def write(self, data: bytes, *, last: bool = False) -> None:
        if self._status >= 300:
            await self._failed(f"The upstream answered {self._status}", load(data))
            return
        for event in map(load, map(data_of, self._events.feed(data))):
            if not isinstance(event, dict):
                continue
            if event.get("error"):
                await self._failed("The upstream broke off", event)
            for slot in ChatReply().read_event(event).slots:
                if not slot.choice:
                    await self.tell(text=slot.text)

    async def _failed(self, what: str, body: object) -> None:
        error = body.get("error") if isinstance(body, dict) else None
        cause = field(body, "error").get("message") or error
        await self.tell(error=f"{what}: {cause}" if cause else what)


def _scores(turn: Turn, request: Request, text: str) -> Json:
    """The verdict on each part of the condition, and the emotions that the text shows most."""
    from steerer.judges import EmotionJudge

    if turn.tag:
        said = [{"role": "assistant", "content": text}]
        text = text_of(turn.tag.removed(said, str(request.condition))[0])
    verdicts = []
    # As in the turn, the operator's own judge is asked about the first part alone.
    for kind, label in list(request.condition.parts.items())[: 1 if turn.judge else None]:
        part = replace(request, condition=Condition(**{kind: label}))
        verdict = judged(turn.judge, part, text)
        verdicts.append({"label": label, "score": verdict.score, "expressed": verdict.expressed})
    (scores,) = EmotionJudge().scores([text])
    top = sorted(scores, key=scores.__getitem__, reverse=True)[:_TOP_EMOTIONS]
    return {"verdicts": verdicts, "emotions": [{"label": e, "score": scores[e]} for e in top]}
