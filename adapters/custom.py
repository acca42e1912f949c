"""The user's own bot: a plain or async function, or an object with the backend protocol."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from steerer.adapters.base import BaseBackend
from steerer.types.errors import BackendError, SteererError, foreign_errors
from steerer.types.reply import Completion, Outcome, Piece
from steerer.types.request import Request
from steerer.utils.bridge import to_sync, wait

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
        with foreign_errors(self.name):
            return self._completion(wait(self._call(request)))

    async def acomplete(self, request: Request) -> Completion:
        with foreign_errors(self.name):
            call = self._call
            answer = call(request) if self._is_async else await asyncio.to_thread(call, request)
            return self._completion(await answer if inspect.isawaitable(answer) else answer)

    def _completion(self, answer: object) -> Completion:
        if isinstance(answer, str):
            return Completion(answer, raw=answer)
        if isinstance(answer, Completion):
            return answer
        raise BackendError(f"{self.name} returned {type(answer).__name__}, not a string")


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
        self.code = function


class ObjectBackend(_UserCode):
    """An object with `complete` or `acomplete`, and any other parts of `BaseBackend`."""

    def __init__(self, bot: Any) -> None:
        call = getattr(bot, "complete", None) or bot.acomplete
        super().__init__(_name(bot), call, _is_async(call))
        self.code = bot
        self.batch_size = 32 if hasattr(bot, "batch") else 1
        settings = {"name": str, "model": str, "repeatable": bool, "prefill": bool}
        for setting, kind in (settings | {"concurrency": int, "batch_size": int}).items():
            if isinstance(value := getattr(bot, setting, None), kind):
                setattr(self, setting, value)

    @property
    def streams(self) -> bool:
        return hasattr(self.code, "stream") or hasattr(self.code, "astream")

    async def acomplete(self, request: Request) -> Completion:
        if not hasattr(self.code, "acomplete"):
            return await super().acomplete(request)
        with foreign_errors(self.name):
            return self._completion(await self.code.acomplete(request))

    def stream(self, request: Request) -> Generator[Piece]:
        with foreign_errors(self.name):
            if hasattr(self.code, "stream"):
                yield from self.code.stream(request)
            elif hasattr(self.code, "astream"):
                yield from to_sync(self.code.astream(request))
            else:
                yield from super().stream(request)

    async def astream(self, request: Request) -> AsyncGenerator[Piece]:
        pieces = getattr(self.code, "astream", super().astream)(request)
        with foreign_errors(self.name):
            async with aclosing(pieces):
                async for piece in pieces:
                    yield piece

    def batch(self, requests: Sequence[Request]) -> list[Outcome]:
        if not hasattr(self.code, "batch"):
            return super().batch(requests)
        with foreign_errors(self.name):
            answers = self.code.batch(requests)
        if len(answers) != len(requests):
            raise BackendError(f"{self.name} gave {len(answers)} answers to {len(requests)} calls")
        return [a if isinstance(a, SteererError) else self._completion(a) for a in answers]
