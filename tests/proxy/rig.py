"""A scripted upstream on a real socket, replies in each format, and the SDKs as callers."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import anthropic
import httpx2
import openai
import uvicorn
from aiohttp import web

PATIENCE = 60
WORDS = ["Hello ", "wörld ", "🙂."]
SSE = {"content-type": "text/event-stream"}
DROP = object()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def sse(*events, end="\n"):
    """Events as a server would write them, with spaces that re-encoding would lose."""
    lines = []
    for event in events:
        name = f"event: {event['type']}{end}" if "type" in event and event != "[DONE]" else ""
        data = event if event == "[DONE]" else json.dumps(event, ensure_ascii=False)
        lines.append(f"{name}data: {data}{end}{end}".encode())
    return lines


@dataclass
class Script:
    """One answer. A part is bytes, an event to wait for, or DROP to cut the connection."""

    parts: list
    status: int = 200
    headers: Any = field(default_factory=lambda: SSE)
    head_after: threading.Event | None = None


def whole(body, status=200, **headers):
    return Script(
        [json.dumps(body).encode()], status, {"content-type": "application/json", **headers}
    )


@dataclass
class Seen:
    method: str
    target: str
    headers: Any
    raw: bytes
    cancelled: bool = False

    @property
    def body(self):
        return json.loads(self.raw)


class Upstream:
    """Plays `scripts` in order. With none left it says WORDS, in the format that was asked for."""

    def __init__(self):
        self.scripts, self.seen = [], []
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._call(self._start())

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE)

    async def _start(self):
        self._runner = web.ServerRunner(web.Server(self._answer, handler_cancellation=True))
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.root = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = self.root + "/v1"

    def close(self):
        self._call(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _answer(self, request):
        seen = Seen(request.method, request.raw_path, request.headers, await request.content.read())
        script = self.scripts.pop(0) if self.scripts else self._default(request.path, seen)
        self.seen.append(seen)
        response = web.StreamResponse(status=script.status, headers=script.headers)
        try:
            await _wait(script.head_after)
            await response.prepare(request)
            for part in script.parts:
                if part is DROP:
                    request.transport.close()
                    return response
                await (response.write(part) if isinstance(part, bytes) else _wait(part))
        except asyncio.CancelledError, ConnectionResetError:  # the second, if it was writing
            seen.cancelled = True
            raise
        return response

    def _default(self, path, seen):
        api = next((api for api in APIS if path == "/v1" + api.path), None)
        if api is None or seen.method != "POST":
            return whole({"path": path})
        return api.script(WORDS, seen.body.get("stream"), seen.body.get("instructions"))


async def _wait(event):
    while event and not event.is_set():
        await asyncio.sleep(0.01)


@dataclass
class Said:
    """What an SDK made of a reply."""

    text: str
    filtered: bool
    output_tokens: int
    deltas: list = field(default_factory=list)


class Api:
    def script(self, words, stream, instructions=None):
        if stream:
            return Script(sse(*self.events(words, instructions)))
        return whole(self.whole("".join(words), instructions))

    def client(self, root, **options):
        return openai.OpenAI(
            base_url=root + "/v1", **{"api_key": "sk-client", "max_retries": 0, **options}
        )

    def __repr__(self):
        return self.path.rpartition("/")[2]


def chunk(delta, reason=None, index=0, **more):
    choice = {"index": index, "delta": delta, "finish_reason": reason, **more}
    return {
        "id": "c1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": [choice],
    }


class Chat(Api):
    path = "/chat/completions"
    opening = 1
    """How many events come before the first text."""
    usage = {"prompt_tokens": 5, "completion_tokens": 3, "total_tokens": 8}

    def request(self, text="Hi", system=None):
        first = [{"role": "system", "content": system}] if system else []
        return {"model": "m", "messages": [*first, {"role": "user", "content": text}]}

    def system(self, body):
        return "".join(m["content"] for m in body["messages"] if m["role"] == "system")

    def whole(self, text, instructions=None):
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": text},
            "finish_reason": "stop",
        }
        return chunk({}) | {"object": "chat.completion", "choices": [choice], "usage": self.usage}

    def events(self, words, instructions=None):
        return [
            chunk({"role": "assistant", "content": ""}),
            *(chunk({"content": word}) for word in words),
            chunk({}, "stop"),
            chunk({}) | {"choices": [], "usage": self.usage},
            "[DONE]",
        ]

    def resource(self, client):
        return client.chat.completions

    def call(self, client, stream, request=None, heard=None, **more):
        request, heard = (request or self.request()) | more, [] if heard is None else heard
        if stream:
            try:
                with client.chat.completions.stream(**request) as events:
                    heard += (e.delta for e in events if e.type == "content.delta" and e.delta)
                    reply = events.get_final_completion()
            except openai.ContentFilterFinishReasonError, openai.LengthFinishReasonError:
                reply = events.current_completion_snapshot
        else:
            reply = client.chat.completions.create(**request)
        choice, tokens = reply.choices[0], reply.usage.completion_tokens if reply.usage else 0
        return Said(choice.message.content, choice.finish_reason == "content_filter", tokens, heard)


class Responses(Api):
    path = "/responses"
    opening = 3

    def request(self, text="Hi", system=None):
        return {"model": "m", "input": text} | ({"instructions": system} if system else {})

    def system(self, body):
        return body.get("instructions") or ""

    def whole(self, text, instructions=None):
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed"}
        return {
            "id": "resp_1",
            "object": "response",
            "model": "m",
            "status": "completed",
            "instructions": instructions,
            "output": [item | {"content": [part]}],
            "usage": {"input_tokens": 5, "output_tokens": 3, "total_tokens": 8},
        }

    def events(self, words, instructions=None):
        done = self.whole("".join(words), instructions)
        (item,) = done["output"]
        (part,) = item["content"]
        at = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
        events = [
            (
                "created",
                {"response": done | {"status": "in_progress", "output": [], "usage": None}},
            ),
            ("output_item.added", {"output_index": 0, "item": item | {"content": []}}),
            ("content_part.added", at | {"part": part | {"text": ""}}),
            *(("output_text.delta", at | {"delta": word, "logprobs": []}) for word in words),
            ("output_text.done", at | {"text": part["text"], "logprobs": []}),
            ("content_part.done", at | {"part": part}),
            ("output_item.done", {"output_index": 0, "item": item}),
            ("completed", {"response": done}),
        ]
        return [
            {"type": f"response.{kind}", "sequence_number": n, **fields}
            for n, (kind, fields) in enumerate(events)
        ]

    def resource(self, client):
        return client.responses

    def call(self, client, stream, request=None, heard=None, **more):
        request, heard = (request or self.request()) | more, [] if heard is None else heard
        if stream:
            seen = []
            with client.responses.stream(**request) as events:
                for event in events:
                    seen.append(event)
                    if event.type == "response.output_text.delta" and event.delta:
                        heard.append(event.delta)
                reply = events.get_final_response()
            self._check_agreement(seen, "".join(heard))
        else:
            reply = client.responses.create(**request)
        assert reply.instructions == request.get("instructions")
        filtered = (
            reply.status == "incomplete" and reply.incomplete_details.reason == "content_filter"
        )
        return Said(
            reply.output_text, filtered, reply.usage.output_tokens if reply.usage else 0, heard
        )

    def _check_agreement(self, events, text):
        def of(kind):
            return [event for event in events if event.type == f"response.{kind}"]

        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert "".join(e.text for e in of("output_text.done")) == text
        assert "".join(e.part.text for e in of("content_part.done")) == text
        items = [e.item for e in of("output_item.done") if e.item.type == "message"]
        assert "".join(part.text for item in items for part in item.content) == text


class Messages(Api):
    path = "/messages"
    opening = 2

    def client(self, root, **options):
        return anthropic.Anthropic(
            base_url=root, **{"api_key": "sk-client", "max_retries": 0, **options}
        )

    def request(self, text="Hi", system=None):
        return CHAT.request(text) | {"max_tokens": 20} | ({"system": system} if system else {})

    def system(self, body):
        return body.get("system", "")

    def whole(self, text, instructions=None):
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 5, "output_tokens": 3},
        }

    def events(self, words, instructions=None):
        begun = {
            "content": [],
            "stop_reason": None,
            "usage": {"input_tokens": 5, "output_tokens": 1},
        }
        return [
            {"type": "message_start", "message": self.whole("") | begun},
            {
                "type": "content_block_start",
                "index": 0,
                "content_block": {"type": "text", "text": ""},
            },
            *(
                {
                    "type": "content_block_delta",
                    "index": 0,
                    "delta": {"type": "text_delta", "text": w},
                }
                for w in words
            ),
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": "end_turn"},
                "usage": {"output_tokens": 3},
            },
            {"type": "message_stop"},
        ]

    def resource(self, client):
        return client.messages

    def call(self, client, stream, request=None, heard=None, **more):
        request, heard = (request or self.request()) | more, [] if heard is None else heard
        if stream:
            with client.messages.stream(**request) as events:
                heard += filter(None, events.text_stream)
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**request)
        text = "".join(block.text for block in reply.content if block.type == "text")
        return Said(text, reply.stop_reason == "refusal", reply.usage.output_tokens, heard)


CHAT, RESPONSES, MESSAGES = APIS = Chat(), Responses(), Messages()
SDK_ERRORS = (openai.APIError, anthropic.APIError)


@contextmanager
def serving(app):
    """Run an ASGI app on a loopback port, and give its address."""
    listener = socket.create_server(("127.0.0.1", 0))
    config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    until(lambda: server.started)
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True


@contextmanager
def command(folder, *flags, env=None):
    """Run `steerer serve`, and give its address, process and log."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    root, log = f"http://127.0.0.1:{port}", folder / "serve.log"

    def healthy():
        assert process.poll() is None, log.read_text()
        try:
            return httpx2.get(root + "/health", verify=False).is_success
        except httpx2.TransportError:
            time.sleep(0.1)

    with log.open("w") as file:
        argv = [sys.executable, "-m", "steerer", "serve", "--port", str(port), *flags]
        process = subprocess.Popen(argv, stdout=file, stderr=file, cwd=folder, env=env)
    try:
        until(healthy)
        yield root, process, log
    finally:
        process.terminate()
        process.wait(PATIENCE)
