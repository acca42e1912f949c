"""The user's own bot: a plain or async function, or an object with the backend protocol."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from typing import Any

from steerer.backend import BaseBackend, Outcome, Piece
from steerer.bridge import to_async, to_sync, wait
from steerer.errors import BackendError, SteererError, describe
from steerer.protocols import Request
from steerer.reply import Completion

ASYNC_CONCURRENCY = 8


def _is_async(function: Any) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _name(thing: Any) -> str:
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"py:{getattr(named, '__module__', 'builtins')}:{named.__qualname__}"


class _UserCode(BaseBackend):
    """Calls code that may be sync or async, may raise anything, and may return a bare string."""

    def __init__(self, name: str, call: Callable[[Request], Any], is_async: bool) -> None:
        self.name = name
        self.concurrency = ASYNC_CONCURRENCY if is_async else 1
        self._call = call
        self._is_async = is_async

    def complete(self, request: Request) -> Completion:
        with self._errors():
            answer = self._call(request)
            return self._completion(wait(answer) if inspect.isawaitable(answer) else answer)

    async def acomplete(self, request: Request) -> Completion:
        with self._errors():
            call = self._call
            answer = call(request) if self._is_async else await asyncio.to_thread(call, request)
            return self._completion(await answer if inspect.isawaitable(answer) else answer)

    def _completion(self, answer: object) -> Completion:
        if isinstance(answer, str):
            return Completion(answer, raw=answer)
        if isinstance(answer, Completion):
            return answer
        raise BackendError(f"{self.name} returned {type(answer).__name__}, not a string")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except SteererError:
            raise
        except Exception as error:
            transient = isinstance(error, ConnectionError | TimeoutError)
            message = f"{self.name} raised {describe(error)}"
            raise BackendError(message, transient=transient) from error


class FunctionBackend(_UserCode):
    """A function from text to text. It also gets the call's options that its signature names."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters: list[inspect.Parameter] = []
        with suppress(ValueError):  # some built-ins have no signature
            parameters = list(inspect.signature(function).parameters.values())
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        names = {p.name for p in parameters[1:]}

        def call(request: Request) -> Any:
            options = dict(request.options)
            if request.conversation_id is not None:
                options["conversation_id"] = request.conversation_id
            wanted = {key: value for key, value in options.items() if takes_all or key in names}
            return function(request.text, **wanted)

        super().__init__(_name(function), call, _is_async(function))


class ObjectBackend(_UserCode):
    """An object with `complete` or `acomplete`, and any other parts of `BaseBackend`."""

    def __init__(self, bot: Any) -> None:
        call = getattr(bot, "complete", None) or bot.acomplete
        super().__init__(_name(bot), call, _is_async(call))
        self._bot = bot
        self.batch_size = 32 if hasattr(bot, "batch") else 1
        settings = {"name": str, "model": str, "repeatable": bool}
        for setting, kind in (settings | {"concurrency": int, "batch_size": int}).items():
            if isinstance(value := getattr(bot, setting, None), kind):
                setattr(self, setting, value)

    async def acomplete(self, request: Request) -> Completion:
        if not hasattr(self._bot, "acomplete"):
            return await super().acomplete(request)
        with self._errors():
            return self._completion(await self._bot.acomplete(request))

    def stream(self, request: Request) -> Generator[Piece, None, None]:
        with self._errors():
            if hasattr(self._bot, "stream"):
                yield from self._bot.stream(request)
            elif hasattr(self._bot, "astream"):
                yield from to_sync(self._bot.astream(request))
            else:
                yield from super().stream(request)

    async def astream(self, request: Request) -> AsyncGenerator[Piece, None]:
        if hasattr(self._bot, "astream"):
            pieces = self._bot.astream(request)
        elif hasattr(self._bot, "stream"):
            pieces = to_async(self.stream(request))
        else:
            pieces = self._in_one_piece(request)
        with self._errors():
            async with aclosing(pieces):
                async for piece in pieces:
                    yield piece

    def batch(self, requests: Sequence[Request]) -> list[Outcome]:
        if not hasattr(self._bot, "batch"):
            return super().batch(requests)
        with self._errors():
            answers = self._bot.batch(requests)
        if len(answers) != len(requests):
            raise BackendError(f"{self.name} gave {len(answers)} answers to {len(requests)} calls")
        return [a if isinstance(a, SteererError) else self._completion(a) for a in answers]
