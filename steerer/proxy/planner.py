"""The operator's settings, and what one request may change of them."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from steerer.adapters.base import Remote
from steerer.proxy.answer import OUR_HEADERS
from steerer.registry import resolve_backend, turn_factory
from steerer.settings import CONDITION, Settings
from steerer.turn.turn import Turn
from steerer.types.conditions import AUTO, EMOTIONS, Condition
from steerer.types.errors import InputError
from steerer.types.messages import Message, Prompt, newest_turn
from steerer.types.protocols import Policy
from steerer.types.request import Request
from steerer.utils.files import read_json
from steerer.wire.base import WireRequest
from steerer.wire.errors import Refusal

_CONDITION_HEADERS = {OUR_HEADERS + name.encode(): name for name in CONDITION}
_LONGEST_MODEL_NAME = 200


@dataclass(frozen=True)
class _SystemOnly:
    """A policy's constant form."""

    policy: Policy

    @property
    def adapts(self) -> bool:
        return getattr(self.policy, "adapts", False)

    def prompt(self, condition: Condition, messages: Sequence[Message], attempt: int) -> Prompt:
        if hasattr(self.policy, "system_prompt"):
            return Prompt(self.policy.system_prompt(condition))
        return Prompt(self.policy.prompt(condition, messages, attempt).system)


class Planner:
    """Gives each request its turn and its condition. Without a backend, it steers an upstream."""

    def __init__(self, settings: Settings, *, remote: bool) -> None:
        self.condition, self._remote = settings.toward(), remote
        self._turn_for = turn_factory(settings)
        self.backend = Remote() if remote else resolve_backend(settings.backend)
        self.turn = self._turn_for(self.backend)
        self._turn = functools.lru_cache(maxsize=256)(self._make_turn)
        self.offers: dict[str, dict[str, str]] = {}
        """By kind, the names that a request may choose. Before `limit`, it may give any."""

    def limit(self, emotions: Iterable[str] | None, topics: Iterable[str] | None) -> None:
        """Let requests choose only from lists, so that no client's text reaches a prompt."""
        if isinstance(emotions, str) or isinstance(topics, str):
            raise InputError("allow_emotions and allow_topics take lists of names")
        if topics is None:
            files = getattr(self.turn.policy, "files", ())
            bundled = read_json(Path(__file__).parents[1] / "judges" / "topics.json")
            assert isinstance(bundled, dict)
            topics = [*bundled, *(name for file in files for name in file.topics if name != "*")]
        emotions = (*EMOTIONS, AUTO) if emotions is None else emotions
        offered: dict[str, list[str | None]] = {
            "emotion": [Condition().updated(emotion=emotion).emotion for emotion in emotions],
            "topic": [Condition().updated(topic=topic).topic for topic in topics],
            "tone": [],
        }
        self.offers = {
            kind: {n.casefold(): n for n in (*names, getattr(self.condition, kind)) if n}
            for kind, names in offered.items()
        }

    def plan(self, wire: WireRequest, headers: Mapping[bytes, bytes]) -> tuple[Turn, Request]:
        """The turn for a request, and what it starts from."""
        model = wire.body.get("model") if self._remote else None
        model = model[-_LONGEST_MODEL_NAME:] if isinstance(model, str) else None
        system_only = wire.system_only or newest_turn(wire.conversation) is None
        named = headers.get(OUR_HEADERS + b"conversation", b"").decode(errors="replace")
        user = wire.body.get("user")
        return self._turn(model, system_only, wire.repeatable, wire.prefill), Request(
            wire.conversation,
            self._condition(headers),
            options=wire.options,
            conversation_id=named or (user if isinstance(user, str) and user else None),
        )

    def _make_turn(
        self, model: str | None, system_only: bool, repeatable: bool, prefill: bool
    ) -> Turn:
        """As in the library, the bundled policy is chosen by the model's name."""
        turn = self._turn_for(Remote(model)) if model else self.turn
        return replace(
            turn,
            policy=_SystemOnly(turn.policy) if system_only else turn.policy,
            takes_system=turn.takes_system or system_only,
            repeatable=turn.repeatable and repeatable,
            prefill=turn.prefill if prefill else None,
        )

    def _condition(self, headers: Mapping[bytes, bytes]) -> Condition:
        asked = {
            setting: unquote(headers[header].decode(errors="replace"))
            for header, setting in _CONDITION_HEADERS.items()
            if header in headers
        }
        condition = self.condition.updated(**asked)
        if not (asked and self.offers):
            return condition
        chosen: dict[str, Any] = {}
        for kind, name in condition.parts.items():
            if name.casefold() not in (offers := self.offers[kind]):
                names = ", ".join([*offers.values(), "none"])
                raise Refusal(
                    400, "not_offered", f"that {kind} is not on offer; choose from: {names}"
                )
            chosen[str(kind)] = offers[name.casefold()]
        return replace(condition, **chosen)
