"""The operator's settings, and what one request may change of them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import steerer
from steerer.backend import BaseBackend
from steerer.conditions import AUTO, EMOTIONS, Condition
from steerer.core import Steerer
from steerer.errors import InputError
from steerer.files import read_json
from steerer.messages import Message, Prompt, newest_turn
from steerer.protocols import Policy, Request
from steerer.proxy.anthropic import AnthropicRequest
from steerer.proxy.chat import ChatRequest
from steerer.proxy.errors import Refusal
from steerer.proxy.responses import ResponsesRequest
from steerer.proxy.wire import WireRequest
from steerer.reply import Completion
from steerer.resolve import BackendLike, resolve_policy
from steerer.turn import Turn

WIRES: dict[str, type[WireRequest]] = {
    wire.path: wire for wire in (ChatRequest, ResponsesRequest, AnthropicRequest)
}
OUR_HEADERS = b"x-steerer-"

_CONDITION_HEADERS = {
    OUR_HEADERS + name.encode(): name for name in ("emotion", "topic", "condition")
}
_LONGEST_MODEL_NAME = 200


class _Remote(BaseBackend):
    """Stands for the upstream's model where a backend must be named. Each exchange calls it."""

    def __init__(self, model: str | None = None) -> None:
        self.model = model

    def complete(self, request: Request) -> Completion:
        raise InputError("the upstream answers only clients' own requests, with their own keys")


@dataclass(frozen=True)
class _SystemOnly:
    """A policy's constant form."""

    policy: Policy

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        if hasattr(self.policy, "system_prompt"):
            return Prompt(self.policy.system_prompt(condition))
        return Prompt(self.policy.prompt(condition, messages, attempt).system)


class Steering:
    """Gives each request its turn and its condition. `settings` are `Steerer`'s keywords."""

    def __init__(self, backend: BackendLike | None, settings: Mapping[str, Any]) -> None:
        self.bot = Steerer(_Remote() if backend is None else backend, **settings)
        self._remote = backend is None
        self._policy_for = resolve_policy(settings.get("policy", "instruction"))
        self._turn = functools.lru_cache(maxsize=256)(self._make_turn)
        self.offers: dict[str, dict[str, str]] = {}
        """By kind, the names that a request may choose. Before `limit`, it may give any."""

    def limit(self, emotions: Iterable[str] | None, topics: Iterable[str] | None) -> None:
        """Let requests choose only from lists, so that no client's text reaches a prompt."""
        if isinstance(emotions, str) or isinstance(topics, str):
            raise InputError("allow_emotions and allow_topics take lists of names")
        if topics is None:
            files = getattr(self.bot.turn.policy, "files", ())
            bundled = read_json(Path(steerer.__file__).with_name("judges") / "topics.json")
            assert isinstance(bundled, dict)
            topics = [*bundled, *(name for file in files for name in file.topics if name != "*")]
        emotions = (*EMOTIONS, AUTO) if emotions is None else emotions
        offered: dict[str, list[str | None]] = {
            "emotion": [Condition().updated(emotion=emotion).emotion for emotion in emotions],
            "topic": [Condition().updated(topic=topic).topic for topic in topics],
            "tone": [],
        }
        self.offers = {
            kind: {n.casefold(): n for n in (*names, getattr(self.bot.condition, kind)) if n}
            for kind, names in offered.items()
        }

    def plan(self, wire: WireRequest, headers: Mapping[bytes, bytes]) -> tuple[Turn, Request]:
        """The turn for a request, and what it starts from."""
        model = wire.body.get("model") if self._remote else None
        model = model[-_LONGEST_MODEL_NAME:] if isinstance(model, str) else None
        system_only = wire.system_only or newest_turn(wire.conversation) is None
        named = headers.get(OUR_HEADERS + b"conversation", b"").decode(errors="replace")
        user = wire.body.get("user")
        return self._turn(model, system_only, wire.repeatable), Request(
            wire.conversation,
            self._condition(headers),
            options=wire.options,
            conversation_id=named or (user if isinstance(user, str) and user else None),
        )

    def _make_turn(self, model: str | None, system_only: bool, repeatable: bool) -> Turn:
        """As in the library, the bundled policy is chosen by the model's name."""
        turn = self.bot.turn
        policy = self._policy_for(_Remote(model)) if model else turn.policy
        return replace(
            turn,
            policy=_SystemOnly(policy) if system_only else policy,
            repeatable=turn.repeatable and repeatable,
            live=turn.live or self._remote,
        )

    def _condition(self, headers: Mapping[bytes, bytes]) -> Condition:
        asked = {
            setting: unquote(headers[header].decode(errors="replace"))
            for header, setting in _CONDITION_HEADERS.items()
            if header in headers
        }
        condition = self.bot.condition.updated(**asked)
        if not (asked and self.offers):
            return condition
        chosen = {}
        for kind, name in condition.parts.items():
            if name.casefold() not in (offers := self.offers[kind]):
                names = ", ".join([*offers.values(), "none"])
                raise Refusal(
                    400, "not_offered", f"that {kind} is not on offer; choose from: {names}"
                )
            chosen[str(kind)] = offers[name.casefold()]
        return Condition(**chosen)
