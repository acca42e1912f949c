"""`Steerer`: a bot, wrapped so that it answers with a chosen emotion, topic or tone."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from steerer.backend import BaseBackend
from steerer.conditions import Condition
from steerer.errors import BatchError, InputError, SteererError
from steerer.guards.attempts import check_attempts
from steerer.guards.auto import Table, resolve_table
from steerer.guards.safety import resolve_safety
from steerer.guards.tact import resolve_tact
from steerer.guards.tag import resolve_tag
from steerer.messages import Messages, read_conversation
from steerer.protocols import Request
from steerer.reply import Reply
from steerer.resolve import (
    DEFAULT_BACKEND,
    BackendLike,
    PolicyLike,
    resolve_backend,
    resolve_policy,
)
from steerer.rewording import reword
from steerer.steps import Steps, adrive, arun, drive, run, together
from steerer.streams import AsyncStream, Stream
from steerer.turn import Turn

_CONDITION_SETTINGS = ("emotion", "topic", "condition")


class Steerer:
    """Steers a bot's replies. It keeps no conversation, and threads and tasks may share it.

    Every call takes a string or a list of messages, and these keywords: `emotion`, `topic` and
    `condition`, each replacing that setting for the call (None turns it off); `conversation_id`;
    and generation options such as `max_tokens`, which go to the backend over those in `options`.

    The guards are `tact`, `safety`, `tag`, `attempts` and `emotion="auto"`: see docs/guards.md.
    """

    def __init__(
        self,
        backend: BackendLike = DEFAULT_BACKEND,
        *,
        emotion: str | None = None,
        topic: str | None = None,
        condition: str | None = None,
        policy: PolicyLike = "instruction",
        judge: object = None,
        tact: bool | Callable[[str], object] = True,
        safety: bool | str | Callable[[str], object] = False,
        safety_threshold: float | None = None,
        safety_fallback: str | None = None,
        tag: bool | str = False,
        attempts: int = 1,
        auto_table: Table | str | os.PathLike[str] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.condition = Condition().updated(emotion=emotion, topic=topic, condition=condition)
        self.options = dict(options or {})
        # The backend comes last, so that a wrong setting is refused before a model is loaded.
        policy_for = resolve_policy(policy)
        attempts, table, label = (
            check_attempts(attempts),
            resolve_table(auto_table),
            resolve_tag(tag),
        )
        scorer = None
        if judge is not None or attempts > 1:
            from steerer.judges.resolve import default_judge, resolve_judge

            if judge is not None:
                scorer = resolve_judge(judge)
            elif self.condition:
                default_judge(next(iter(self.condition.parts)))
        tactful = resolve_tact(tact)
        checker = resolve_safety(safety, safety_threshold, safety_fallback)
        self.backend = resolve_backend(backend)
        kind = type(self.backend)
        self.turn = Turn(
            policy_for(self.backend),
            scorer,
            tact=tactful,
            safety=checker,
            tag=label,
            attempts=attempts,
            auto_table=table,
            repeatable=self.backend.repeatable,
            live=(kind.stream, kind.astream) != (BaseBackend.stream, BaseBackend.astream),
        )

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
        return run(reword(self.turn, self.request(text, **options)), self.backend)

    async def arewrite(self, text: str, **options: Any) -> Reply:
        """The async twin of `rewrite`."""
        return await arun(reword(self.turn, self.request(text, **options)), self.backend)

    def request(
        self, messages: Messages, *, conversation_id: str | None = None, **options: Any
    ) -> Request:
        """Check a call's arguments, and return the request that its turn starts from."""
        if options.pop("stream", False):
            raise InputError("stream is not an option: call stream() or astream()")
        changes = {name: options.pop(name) for name in _CONDITION_SETTINGS if name in options}
        merged = {**self.options, **options}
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
