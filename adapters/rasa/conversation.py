"""What a tracker says about a conversation: its messages, and how it is to be steered."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from steerer.adapters.rasa.metadata import KEY, Order, Response, with_receipt
from steerer.core import Steerer
from steerer.settings import CONDITION
from steerer.turn.drivers import arun
from steerer.types.conditions import Condition
from steerer.types.errors import InputError
from steerer.types.messages import Message
from steerer.types.protocols import TURNS, FixedPolicy
from steerer.types.reply import Reply, Skip
from steerer.types.request import Request

logger = logging.getLogger(__name__)

Event = Mapping[str, Any]

_ROLES = {"user": "user", "bot": "assistant"}


def history(events: Sequence[Event], newest: str, turns: int) -> list[Message]:
    """The session's last `turns` exchanges, then `newest`, in roles that strictly alternate."""
    said: list[tuple[str, str]] = []
    for event in events:
        if event.get("event") == "session_started":
            said.clear()
        elif event.get("event") in _ROLES and (event.get("text") or "").strip():
            said.append((_ROLES[event["event"]], event["text"]))
    asked = [index for index, (role, _) in enumerate(said) if role == "user"]
    if asked and said[asked[-1]][1] == newest:
        del said[asked.pop() :]
    kept = asked[max(len(asked) - turns, 0) :]
    said = [*(said[kept[0] :] if kept else ()), ("user", newest)]
    return [
        {"role": role, "content": "\n".join(text for _, text in group)}
        for role, group in groupby(said, key=lambda item: item[0])
    ]


class TrackerContext:
    """One turn's steering: the message's metadata, else the slots over the steerer's own."""

    def __init__(self, slots: Mapping[str, Any], events: Sequence[Event]) -> None:
        self._slots, self._events = slots, events
        self._order: Order | None = None
        newest = next((event for event in reversed(events) if event.get("event") == "user"), {})
        self._newest: str = newest.get("text") or ""
        metadata = newest.get("metadata")
        if isinstance(metadata, Mapping) and KEY in metadata:
            try:
                self._order = Order(metadata[KEY])
            except InputError:
                logger.warning("Ignoring the message's metadata.%s, which is not valid", KEY)

    def condition(self, bot: Steerer) -> Condition:
        """What this turn is steered toward."""
        if self._order and self._order.condition:
            return self._order.condition
        condition = bot.condition
        for setting in CONDITION:
            if (value := self._slots.get(f"{KEY}_{setting}")) or value == 0:
                with suppress(InputError):
                    condition = condition.updated(**{setting: value})
                    continue
                logger.warning("Ignoring the slot %s_%s: it holds no %s", KEY, setting, setting)
        return condition

    async def chat(self, bot: Steerer, messages: Sequence[Message], sender: str) -> Reply:
        """Answer the user."""
        request = bot.request(messages, conversation_id=sender, **self.condition(bot).settings)
        turn = bot.turn
        if any(self._slots.get(f"{KEY}_{setting}") for setting in ("topic", "condition")):
            turn = replace(turn, trusted=False)  # a slot may hold the user's own words
        if self._order and self._order.condition:
            policy = FixedPolicy(self._order.prompt) if self._order.prompt else turn.policy
            turn = replace(turn, policy=policy, trusted=False)
        return await arun(turn.steps(request), bot.backend)

    async def decide(self, bot: Steerer) -> tuple[Condition, str | None]:
        """What a ready response is steered toward, given the user's words, or why it is not."""
        request = Request(history(self._events, self._newest, TURNS), self.condition(bot))
        skipped: str | None = None if request.condition else Skip.NO_CONDITION
        request, skipped = await arun(bot.turn.decide(request, skipped), bot.backend)
        return request.condition, skipped

    async def rewrite(self, bot: Steerer, text: str) -> Reply:
        """Reword a ready response."""
        condition, skipped = await self.decide(bot)
        if skipped:
            return Reply(text, skipped=skipped)
        return await bot.arewrite(text, **condition.settings)

    def signed(self, response: Response, skipped: str | None) -> Response:
        """The response to send: with a receipt, if the sender asked for one."""
        return with_receipt(response, skipped) if self._order and self._order.receipt else response
