"""`Steerer`: a bot, wrapped so that it answers with a chosen emotion, topic or tone."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Concatenate

from steerer.registry import resolve_backend, rewording, turn_factory
from steerer.settings import CONDITION, SAMPLING, SETTINGS, Settings
from steerer.turn.drivers import adrive, arun, drive, run
from steerer.turn.steps import Steps, together
from steerer.turn.streams import AsyncStream, Stream
from steerer.types.errors import BatchError, InputError, SteererError
from steerer.types.messages import Messages, read_conversation
from steerer.types.reply import Reply
from steerer.types.request import Request


def _signed_as[**P](
    source: Callable[P, object],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, P], None]]:
    """Has editors and type checkers take a method's parameters for those of `source`."""
    return lambda method: method


class Steerer:
    """Steers a bot's replies. It keeps no conversation, and threads and tasks may share it.

    Its arguments are the fields of `Settings`. Every call takes a string or a list of messages,
    and these keywords: `emotion`, `topic`, `condition` and `strength`, each replacing that setting
    for the call; `conversation_id`; and generation options such as `max_tokens`.
    """

    @_signed_as(Settings)
    def __init__(self, *backend: Any, **keywords: Any) -> None:
        self.settings = settings = Settings(*backend, **keywords)
        self.condition, self.options = settings.toward(), settings.generation()
        turn_for = turn_factory(settings)
        self.backend = resolve_backend(settings.backend)
        self.turn = turn_for(self.backend)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is built from the settings, with models and connections of its own."""
        return partial(Steerer, **vars(self.settings) | self.condition.settings), ()

    def chat(self, messages: Messages, **options: Any) -> Reply:
        """Answer one message or conversation."""
        return run(self.turn.steps(self.request(messages, **options)), self.backend)

    async def achat(self, messages: Messages, **options: Any) -> Reply:
        """The async twin of `chat`."""
        return await arun(self.turn.steps(self.request(messages, **options)), self.backend)

    def stream(self, messages: Messages, **options: Any) -> Stream:
        """Answer in pieces of text. Afterwards the stream's `reply` holds the whole."""
        steps = self.turn.steps(self.request(messages, **options), stream=True)
        return Stream(drive(steps, self.backend))

    def astream(self, messages: Messages, **options: Any) -> AsyncStream:
        """The async twin of `stream`."""
        steps = self.turn.steps(self.request(messages, **options), stream=True)
        return AsyncStream(adrive(steps, self.backend))

    def batch(self, messages: Iterable[Messages], **options: Any) -> list[Reply]:
        """Answer many messages or conversations, in order."""
        return run(self._batch(messages, options), self.backend)

    async def abatch(self, messages: Iterable[Messages], **options: Any) -> list[Reply]:
        """The async twin of `batch`."""
        return await arun(self._batch(messages, options), self.backend)

    def rewrite(self, text: str, **options: Any) -> Reply:
        """Restate a ready response in the emotion, or return it as it is if a fact would change."""
        return run(rewording(self.turn, self.request(text, **options)), self.backend)

    async def arewrite(self, text: str, **options: Any) -> Reply:
        """The async twin of `rewrite`."""
        return await arun(rewording(self.turn, self.request(text, **options)), self.backend)

    def request(
        self, messages: Messages, *, conversation_id: str | None = None, **options: Any
    ) -> Request:
        """Check a call's arguments, and return the request that its turn starts from."""
        if options.pop("stream", False):
            raise InputError("stream is not an option: call stream() or astream()")
        changes = {name: options.pop(name) for name in CONDITION if name in options}
        merged = {**self.options, **(options.pop("options", None) or {}), **options}
        if fixed := options.keys() & SETTINGS.keys() - set(SAMPLING):
            raise InputError(f"{min(fixed)} cannot change for one call: give it to Steerer()")
        return Request(
            read_conversation(messages),
            self.condition.updated(**changes),
            options={name: value for name, value in merged.items() if value is not None},
            conversation_id=conversation_id,
        )

    def _batch(self, batch: Iterable[Messages], options: dict[str, Any]) -> Steps[list[Reply]]:
        if isinstance(batch, str | Mapping) or not isinstance(batch, Iterable):
            raise InputError("batch takes a list of messages or conversations; for one, use chat")
        turns = []
        for number, messages in enumerate(batch, 1):
            try:
                turns.append(self.turn.steps(self.request(messages, **options)))
            except InputError as error:
                raise InputError(f"item {number} of the batch: {error}") from None
        results = yield from together(turns)
        failed = [(n, r) for n, r in enumerate(results, 1) if isinstance(r, SteererError)]
        if failed:
            number, first = failed[0]
            summary = f"{len(failed)} of {len(results)} calls failed; item {number}: {first}"
            raise BatchError(summary, results) from first
        return [result for result in results if isinstance(result, Reply)]
