"""The proxy as an ASGI app."""

import os
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from steerer.proxy.answer import Fetch, Item, encoded, refused, whole
from steerer.proxy.asgi import ClientLeft, Connection, Memory
from steerer.proxy.exchange import Exchange
from steerer.proxy.holdout import is_held_out
from steerer.proxy.live import DEFAULT_SHARE, LiveJudge
from steerer.proxy.logs import log_request
from steerer.proxy.metrics import Metrics
from steerer.proxy.planner import Planner
from steerer.proxy.playground import (
    COMPARE,
    FORWARDED,
    PAGES,
    SETTINGS,
    both_requests,
    compare,
    fixed_settings,
    page,
)
from steerer.proxy.served import Served
from steerer.proxy.upstream import Upstream
from steerer.settings import DEFAULT_BACKEND, Settings
from steerer.turn.drivers import adrive
from steerer.turn.turn import Turn
from steerer.types.errors import InputError
from steerer.types.protocols import BackendLike
from steerer.types.reply import Skip
from steerer.wire.access import Access
from steerer.wire.base import WireRequest
from steerer.wire.chat import ChatRequest
from steerer.wire.codec import dump
from steerer.wire.errors import Refusal, refusal_for
from steerer.wire.formats import WIRES, gives_replies, wire_for

_JSON = [(b"content-type", b"application/json")]
_MODELS = re.compile(r"(/openai(/v1)?)?/models(/[\w.:@+-]+)*")
_EMBEDDINGS = re.compile(r"(/openai(/v1|/deployments/[\w.-]+)?)?/embeddings")
_PLAIN_PATH = re.compile(r"[\w./:@+-]+")
_LEAVES_BASE = re.compile(r"(^|[/\\])\.\.?([/\\;]|$)|^[^/]")
_CLIENT_LEFT = 499
_LARGE_BODIES = 2
"""How many bodies of the greatest size are held at once. Each takes several times its size."""


class Proxy:
    """Steers the API at the base URL `upstream`, or serves a `backend` as Chat Completions.

    Each keyword is a flag of `steerer serve`, and `settings` are `Steerer`'s keywords. `public`
    says that the server around this app decides who may reach it, and by what host name.
    """

    def __init__(
        self,
        upstream: str | None = None,
        *,
        backend: BackendLike | None = None,
        upstream_key: str | None = None,
        token: str | None = None,
        public: bool = False,
        allow_emotions: Iterable[str] | None = None,
        allow_topics: Iterable[str] | None = None,
        allow_host: Iterable[str] = (),
        allow_origin: Iterable[str] = (),
        max_body_mb: float = 32,
        max_concurrency: int = 2048,
        timeout: float = 600,
        playground: bool = False,
        judge_share: float = DEFAULT_SHARE,
        holdout: float = 0,
        **settings: Any,
    ) -> None:
        if upstream is not None and backend is not None:
            raise InputError("give an upstream or a backend, not both")
        if upstream is None and upstream_key:
            raise InputError("an upstream key needs an upstream")
        steering = Settings(DEFAULT_BACKEND if backend is None else backend, **settings)
        if upstream is not None and steering.generation():
            raise InputError("generation options are for a backend; an upstream gets the client's")
        limits = {
            "max_body_mb": max_body_mb,
            "max_concurrency": max_concurrency,
            "timeout": timeout,
        }
        for name, limit in limits.items():
            if not 0 < limit < float("inf"):
                raise InputError(f"{name} must be a number above 0")
        for name, share in {"judge_share": judge_share, "holdout": holdout}.items():
            if not (isinstance(share, int | float) and 0 <= share <= 1):
                raise InputError(f"{name} must be a number from 0 to 1")
        upstream_key, token = _secret("upstream key", upstream_key), _secret("token", token)
        if isinstance(allow_host, str) or isinstance(allow_origin, str):
            raise InputError("allow_host and allow_origin take lists")
        origins = [origin.lower().rstrip("/") for origin in allow_origin]
        if not all(re.fullmatch(r"[a-z][\w+.-]*://[^/*]+", origin) for origin in origins):
            raise InputError("an origin is a scheme and a host, such as https://app.example.com")

        self._planner = Planner(steering, remote=upstream is not None)
        self._source: Upstream | Served
        if upstream is None:
            self._source = Served(self._planner.backend, steering.generation())
        else:
            self._source = Upstream(upstream, upstream_key, timeout)
        self._planner.limit(allow_emotions, allow_topics)
        if playground and not self._planner.backend.repeatable:
            raise InputError("the playground sends each message twice, which this backend forbids")
        self._page = page() if playground else None
        spends = upstream is None or bool(upstream_key)
        self._access = Access(token, spends, public, list(allow_host), origins)
        # Another path could spend the operator's key on anything, or fetch text past the guard.
        self._all_paths = not (spends or self._planner.turn.safety)
        self._max_body, self.timeout = int(max_body_mb * 2**20), timeout
        self.max_concurrency = self._free = max_concurrency
        self._memory = Memory(_LARGE_BODIES * self._max_body)
        self._metrics, self._holdout, self._steering = Metrics(), holdout, steering
        self._live = LiveJudge(judge_share, self._metrics)
        self._http: ASGIApp = self._request
        if origins:
            self._http = CORSMiddleware(
                self._request, origins, ["*"], allow_headers=["*"], expose_headers=["*"]
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer a request, or follow the server's life."""
        if scope["type"] == "http":
            await self._http(scope, receive, send)
        elif scope["type"] == "lifespan":
            await receive()
            async with self.lifespan():
                await send({"type": "lifespan.startup.complete"})
                await receive()
            await send({"type": "lifespan.shutdown.complete"})
        else:
            await send({"type": "websocket.close"})

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Closes the upstream's connections at its end. For a server that mounts this app."""
        try:
            yield
        finally:
            self._live.close()
            self._metrics.close()
            if isinstance(self._source, Upstream):
                await self._source.aclose()

    async def _request(self, scope: Scope, receive: Receive, send: Send) -> None:
        client, began = Connection(scope, receive, send, self.timeout), time.perf_counter()
        if client.path == "/health":
            return await client.send(*whole(200, _JSON, b'{"status":"ok"}'))
        try:
            self._access.check_place(client.headers, client.server)
            # A browser cannot send the token for a page. This one holds no data, and asks for it.
            if self._page and client.method == "GET" and client.path in PAGES:
                return await client.send(*whole(200, *self._page))
            if holders := self._access.check_token(client.headers):
                client.header_list = [h for h in client.header_list if h[0] not in holders]
            if self._page and client.path == SETTINGS:
                return await client.send(*whole(200, _JSON, self._settings()))
            if client.path == "/metrics":
                kind = [(b"content-type", CONTENT_TYPE_LATEST.encode())]
                return await client.send(*whole(200, kind, self._metrics.page()))
            await self._admit(client)
        except ClientLeft:
            client.status = _CLIENT_LEFT
        except Exception as error:
            refusal = refusal_for(error)
            if client.status:  # a response that is left unfinished has its connection closed
                client.status = refusal.status
            else:
                await client.send(*refused(refusal, anthropic=client.anthropic))
        route = next((path for path in WIRES if client.path.endswith(path)), "other")
        seconds = time.perf_counter() - began
        self._metrics.record(route, client.status, client.about.get("outcome"), seconds)
        return log_request(route, client.status, seconds, client.about)

    async def _admit(self, client: Connection) -> None:
        handle = self._route(client)
        if not self._free:
            raise Refusal(503, "overloaded", "too many requests at once", retry_after=1)
        self._free -= 1
        self._metrics.in_flight.inc()
        try:
            body = await client.body(self._max_body, self._memory)
            async with client.while_present():
                await handle(client, body)
        finally:
            self._free += 1
            self._memory.free += client.reserved
            self._metrics.in_flight.dec()

    def _route(self, client: Connection) -> Callable[[Connection, bytes], Awaitable[None]]:
        """What answers a request, given its body."""
        method, path = client.method, client.path
        if self._page and (method, path) == ("POST", COMPARE):
            return self._compare
        if _LEAVES_BASE.search(path):
            raise Refusal(400, "invalid_path", "the path must stay below the base URL")
        plain = _PLAIN_PATH.fullmatch(path)  # a server may take "/files#/responses" for "/files"
        kind = wire_for(method, path, anthropic=client.anthropic) if plain else None
        lists_models = method == "GET" and _MODELS.fullmatch(path)
        embeds = method == "POST" and _EMBEDDINGS.fullmatch(path)
        if isinstance(self._source, Served):
            if not (kind is ChatRequest or lists_models):
                message = "a backend is served at POST /v1/chat/completions and GET /v1/models"
                raise Refusal(404, "not_found", message)
        elif not (kind or self._all_paths or lists_models or embeds):
            message = (
                "with a key of its own or safety on, the proxy passes only models and embeddings"
            )
            raise Refusal(403, "path_refused", message)
        return partial(self._steer, kind) if kind else self._pass

    def _fetch(self, client: Connection, wire: WireRequest) -> Fetch:
        source = self._source
        if isinstance(source, Served):
            return partial(source.fetch, wire)
        return lambda request: _forward(source, client, wire.encode(request))

    async def _steer(self, kind: type[WireRequest], client: Connection, body: bytes) -> None:
        wire = kind(body)
        exchange = Exchange(wire, self._fetch(client, wire))
        try:
            turn, request = self._planner.plan(wire, client.headers)
            if self._holdout and is_held_out(self._holdout, request, wire.history):
                turn = replace(turn, held_out=True)
            client.about["condition"] = str(request.condition) or None
            client.about["policy"] = _policy_name(self._steering, turn)
            reply = await client.relay(adrive(exchange.steps(turn, request), self._planner.backend))
        except ClientLeft:
            raise
        except Exception as error:
            refusal = refusal_for(error)
            await client.send(*exchange.failure(refusal))
            client.status = refusal.status
            return
        if reply:
            client.about["outcome"] = "blocked" if reply.blocked else reply.skipped or "steered"
            client.about["condition"] = str(reply.request.condition) or None
            client.about["skipped"] = reply.skipped
            model = (
                self._source.name if isinstance(self._source, Served) else wire.body.get("model")
            )
            self._live.offer(turn, reply, str(model))

    async def _pass(self, client: Connection, body: bytes) -> None:
        if isinstance(self._source, Served):
            await client.send(*whole(200, _JSON, self._source.models(client.path)))
        else:
            if client.method == "POST" and gives_replies(client.path):
                client.added += encoded({"x-steerer-skipped": Skip.UNKNOWN_PATH})
            await client.relay(_forward(self._source, client, body))

    def _settings(self) -> bytes:
        """What the playground offers, and what it must ask for."""
        offers, condition = self._planner.offers.items(), self._planner.condition
        name = self._source.name if isinstance(self._source, Served) else None
        settings = {
            "offers": {kind: list(names.values()) for kind, names in offers},
            "chosen": condition.parts,
            "strength": condition.strength,
            "fixed": fixed_settings(self._steering, served=name is not None),
            "model": name,
            "needs_key": not self._access.spends,
        }
        return dump(settings)

    async def _compare(self, client: Connection, body: bytes) -> None:
        plain, steered = both_requests(body)
        client.raw_path = steered.path
        client.header_list = [h for h in client.header_list if h[0] in FORWARDED]
        turn, request = self._planner.plan(steered, client.headers)
        await compare(plain, steered, partial(self._fetch, client), turn, request, client)


def _forward(upstream: Upstream, client: Connection, body: bytes) -> AsyncGenerator[Item]:
    target = (client.method, client.raw_path, client.query)
    return upstream.send(*target, client.header_list, body, anthropic=client.anthropic)


def _policy_name(settings: Settings, turn: Turn) -> str:
    """A bundled policy's name, or a file's without its folder."""
    if settings.template is not None:
        return "template"
    if settings.policy == "instruction":
        return "small" if getattr(turn.policy, "reads_situation", False) else "general"
    if isinstance(settings.policy, str | os.PathLike):
        return os.path.basename(settings.policy)
    return type(settings.policy).__name__


def _secret(name: str, value: str | None) -> str | None:
    if value is not None and not re.fullmatch(r"[!-~]+", value.strip()):
        raise InputError(f"the {name} must be printable ASCII, with no spaces, and not empty")
    return value and value.strip()
