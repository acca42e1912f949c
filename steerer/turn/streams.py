"""What `stream` and `astream` return: the text in pieces, and then the whole `Reply`."""

from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager

from steerer.turn.filters.chain import shown
from steerer.turn.output import Release
from steerer.turn.steps import Done
from steerer.types.errors import InputError
from steerer.types.reply import Reply


class _Ending:
    _reply: Reply | None = None

    @property
    def reply(self) -> Reply:
        """The whole reply, once the stream has been read to its end."""
        if self._reply is None:
            raise InputError("the stream has not ended yet, so it has no reply")
        return self._reply

    def _text(self, item: Release | Done[Reply]) -> str:
        if isinstance(item, Done):
            self._reply = item.value
            return ""
        return "" if item.choice else shown(item.edits)


class Stream(_Ending, Iterator[str], AbstractContextManager["Stream"]):
    """An iterator of text. Closing it, or dropping it, stops the bot."""

    def __init__(self, items: Generator[Release | Done[Reply]]) -> None:
        self._items = items

    def __next__(self) -> str:
        while not (text := self._text(next(self._items))):
            pass
        return text

    def close(self) -> None:
        """Stop the bot."""
        self._items.close()

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(_Ending, AsyncIterator[str], AbstractAsyncContextManager["AsyncStream"]):
    """The async twin of `Stream`."""

    def __init__(self, items: AsyncGenerator[Release | Done[Reply]]) -> None:
        self._items = items

    async def __anext__(self) -> str:
        while not (text := self._text(await anext(self._items))):
            pass
        return text

    async def aclose(self) -> None:
        """Stop the bot."""
        await self._items.aclose()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
