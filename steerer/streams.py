"""What `stream` and `astream` return: the text in pieces, and then the whole `Reply`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator
from typing import Self

from steerer.errors import InputError
from steerer.reply import Reply
from steerer.steps import Done


class _Ending:
    _reply: Reply | None = None

    @property
    def reply(self) -> Reply:
        """The whole reply, once the stream has been read to its end."""
        if self._reply is None:
            raise InputError("the stream has not ended yet, so it has no reply")
        return self._reply


class Stream(_Ending):
    """An iterator of text. Closing it, or dropping it, stops the bot."""

    def __init__(self, items: Generator[str | Done[Reply], None, None]) -> None:
        self._items = items

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        while isinstance(item := next(self._items), Done):
            self._reply = item.value
        return item

    def close(self) -> None:
        """Stop the bot."""
        self._items.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(_Ending):
    """The async twin of `Stream`."""

    def __init__(self, items: AsyncGenerator[str | Done[Reply], None]) -> None:
        self._items = items

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        while isinstance(item := await anext(self._items), Done):
            self._reply = item.value
        return item

    async def aclose(self) -> None:
        """Stop the bot."""
        await self._items.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
