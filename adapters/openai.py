"""OpenAI and compatible servers, through the official SDK's Chat Completions."""

import asyncio
import copy
import inspect
import os
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import httpx2
import openai
from openai.resources.chat import Completions

from steerer.adapters.base import BaseBackend
from steerer.types.errors import BackendError, InputError
from steerer.types.messages import text_of
from steerer.types.reply import Completion, Piece, Skip
from steerer.types.request import Request
from steerer.utils.bridge import to_async, to_sync, wait
from steerer.utils.forking import fork_safe
from steerer.wire.assembler import Assembler
from steerer.wire.chat import ChatReply
from steerer.wire.codec import Json, field, objects

_SDK_OPTIONS = frozenset(inspect.signature(Completions.create).parameters)
_HINTS = {
    401: "check OPENAI_API_KEY",
    404: "check the model's name and OPENAI_BASE_URL",
}
_QUOTE_LENGTH = 10


class OpenAIBackend(BaseBackend):
    """A model behind Chat Completions. Only the options that the caller set are sent.

    Without a `client`, it reads `OPENAI_API_KEY` and `OPENAI_BASE_URL`. A server of your own
    needs no key. An `AsyncOpenAI` client serves sync calls too, and the other way round.
    """

    remote = True

    def __init__(
        self,
        model: str,
        *,
        client: openai.OpenAI | openai.AsyncOpenAI | None = None,
        concurrency: int = 8,
    ) -> None:
        self.model: str = model
        self.concurrency = concurrency
        self._client: Any = fork_safe(client or openai.OpenAI(api_key=_key_from_environment()))
        # An async client is tied to one event loop, so ours is made when a loop first asks.
        self._async: tuple[asyncio.AbstractEventLoop, openai.AsyncOpenAI] | None = None
        self._own = client is None
        url = self._client.base_url
        self._server = f"{url.scheme}://{url.netloc.decode()}{url.path.rstrip('/')}"
        self.name = f"openai:{model} at {self._server}"

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self._own:  # the copy reads the key from its own environment
            return partial(OpenAIBackend, concurrency=self.concurrency), (self.model,)
        return super().__reduce__()

    def without_retries(self) -> OpenAIBackend:
        """This backend with the SDK's retries off."""
        backend = copy.copy(self)
        backend._client, backend._async = self._client.with_options(max_retries=0), None
        return backend

    def complete(self, request: Request) -> Completion:
        """Answer one request."""
        if isinstance(self._client, openai.AsyncOpenAI):
            return wait(self.acomplete(request))
        with self._errors(request):
            return self._read(self._client.chat.completions.create(**self._body(request)))

    async def acomplete(self, request: Request) -> Completion:
        """Answer one request; cancelling it closes the connection."""
        if (client := self._async_client()) is None:
            return await super().acomplete(request)
        with self._errors(request):
            return self._read(await client.chat.completions.create(**self._body(request)))

    def stream(self, request: Request) -> Generator[Piece]:
        """Yield the answer as the server sends it."""
        if isinstance(self._client, openai.AsyncOpenAI):
            yield from to_sync(self._astream(self._client, request))
            return
        whole = _Chunks()
        with (
            self._errors(request),
            self._client.chat.completions.create(**self._body(request), stream=True) as chunks,
        ):
            for chunk in chunks:
                yield from whole.add(chunk)
        yield whole.end(self._server)

    def astream(self, request: Request) -> AsyncGenerator[Piece]:
        """The async twin of `stream`."""
        client = self._async_client()
        return self._astream(client, request) if client else to_async(self.stream(request))

    async def _astream(self, client: Any, request: Request) -> AsyncGenerator[Piece]:
        whole = _Chunks()
        with self._errors(request):
            chunks = await client.chat.completions.create(**self._body(request), stream=True)
            async with chunks:
                async for chunk in chunks:
                    for piece in whole.add(chunk):
                        yield piece
        yield whole.end(self._server)

    def _async_client(self) -> Any:
        client, loop, made = self._client, asyncio.get_running_loop(), self._async
        if not self._own:
            return client if isinstance(client, openai.AsyncOpenAI) else None
        if made is None or made[0] is not loop:
            twin = openai.AsyncOpenAI(
                api_key=client.api_key, base_url=client.base_url, max_retries=client.max_retries
            )
            made = self._async = (loop, twin)
        return made[1]

    def _body(self, request: Request) -> dict[str, Any]:
        known = {k: v for k, v in request.options.items() if k in _SDK_OPTIONS}
        if unknown := {k: v for k, v in request.options.items() if k not in _SDK_OPTIONS}:
            known["extra_body"] = {**unknown, **known.get("extra_body", {})}
        return {"model": self.model, **known, "messages": request.messages}

    def _read(self, response: Any) -> Completion:
        _raise_if_failed(
            data := response.to_dict(warnings=False) if hasattr(response, "to_dict") else response
        )
        choices = getattr(response, "choices", None)
        if not choices or not all(getattr(choice, "message", None) for choice in choices):
            raise BackendError(f"{self._server} answered, but not with a chat completion")
        whole = Assembler(wire := ChatReply(refusals=True))
        whole.add(wire.read_whole(data))
        return replace(whole.completion(response), skipped=_refusal(data, "message"))

    @contextmanager
    def _errors(self, request: Request) -> Iterator[None]:
        # `from None`: the SDK's own errors quote the server, which may quote the key or the user.
        try:
            yield
        except openai.APITimeoutError, httpx2.TimeoutException:
            raise BackendError(f"{self._server} did not answer in time", transient=True) from None
        except openai.APIConnectionError, httpx2.TransportError:
            raise BackendError(
                f"the connection to {self._server} failed: is the server running?", transient=True
            ) from None
        except openai.APIStatusError as error:
            status, delay = error.status_code, None
            with suppress(ValueError):
                delay = float(error.response.headers.get("retry-after", ""))
            reasons = filter(None, (self._detail(error, request), _HINTS.get(status)))
            raise BackendError(
                ": ".join([f"{self._server} answered with status {status}", *reasons]),
                status=status,
                transient=_is_transient(status) and error.code != "insufficient_quota",
                retry_after=delay,
            ) from None
        except (openai.APIError, _Failed) as error:
            detail = self._detail(error, request) or "no reason given"
            code = _described(error.body).get("code")
            known = code if isinstance(code, int) and 400 <= code < 600 else None
            transient = _is_transient(known or 500)
            message = f"{self._server} failed: {detail}"
            raise BackendError(message, status=known, transient=transient) from None
        except ValueError:
            raise BackendError(f"{self._server} answered, but not with valid JSON") from None

    def _detail(self, error: openai.APIError | _Failed, request: Request) -> str:
        """The server's explanation, or only its code where that quotes the key or a message."""
        body = _described(error.body)
        said = body.get("message") or body.get("msg")
        detail = " ".join(str(said or "").split())[:300]
        secrets = [str(self._client.api_key), *map(text_of, request.conversation)]
        pieces = [detail[i : i + _QUOTE_LENGTH] for i in range(len(detail) - _QUOTE_LENGTH + 1)]
        quotes = any(
            (len(secret) > 3 and secret in detail) or any(piece in secret for piece in pieces)
            for secret in secrets
        )
        if quotes or not detail or isinstance(error, openai.AuthenticationError):
            parts = body.get("code") or body.get("type"), body.get("param")
            return " ".join(str(part) for part in parts if part)
        return detail


class _Failed(Exception):
    """An error that came under the status 200, as OpenRouter's do."""

    def __init__(self, body: object) -> None:
        self.body = body


def _raise_if_failed(data: Any) -> None:
    for one in objects(data if isinstance(data, list) else [data]):
        for part in (one, *objects(one.get("choices"))):
            if part.get("error") or part.get("detail") or part.get("finish_reason") == "error":
                raise _Failed(part)


def _described(body: object) -> Json:
    """The object that describes an error. Servers put it in lists, and under several names."""
    if isinstance(body, list) and body:
        return _described(body[0])
    if not isinstance(body, dict):
        return {"message": body} if isinstance(body, str) and "<" not in body else {}  # no pages
    inner = body.get("error") or body.get("detail")
    return (
        {**body, "message": body.get("message") or inner}
        if isinstance(inner, str)
        else _described(inner) or body
    )


def _is_transient(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def _refusal(data: Json, key: str) -> Skip | None:
    refuses = any(field(choice, key).get("refusal") for choice in objects(data.get("choices"))[:1])
    return Skip.REFUSAL if refuses else None


def _key_from_environment() -> str:
    if key := os.environ.get("OPENAI_API_KEY", "").strip():
        return key
    if httpx2.URL(os.environ.get("OPENAI_BASE_URL", "")).host in ("", "api.openai.com"):
        raise InputError("set OPENAI_API_KEY, or OPENAI_BASE_URL for a server that needs no key")
    return "no-key-was-set"


class _Chunks:
    """A stream's chunks, as the SDK gives them."""

    def __init__(self) -> None:
        self._raw: list[Any] = []
        self._wire = ChatReply(refusals=True)
        self._whole = Assembler(self._wire)

    def add(self, chunk: Any) -> Iterator[Piece]:
        """Take a chunk, and yield the first choice's new text."""
        self._raw.append(chunk)
        _raise_if_failed(data := chunk.to_dict(warnings=False))
        self._whole.add(reading := self._wire.read_event(data))
        if skipped := _refusal(data, "delta"):
            yield Completion("", skipped=skipped)
        yield from (slot.text for slot in reading.slots if slot.text and not slot.choice)

    def end(self, server: str) -> Completion:
        """The whole answer. A stream that stopped without saying why was cut off."""
        if not self._whole.reasons.get(0):
            raise BackendError(f"the stream from {server} ended before the reply", transient=True)
        return self._whole.completion(self._raw)
