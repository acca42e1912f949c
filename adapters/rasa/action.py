"""`SteerAction`: a Rasa custom action that answers, or rewords a response, through a `Steerer`."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from steerer.adapters.rasa.conversation import TrackerContext, history
from steerer.adapters.rasa.metadata import Response
from steerer.adapters.rasa.responses import choose, eligible, why_not_reword
from steerer.core import Steerer
from steerer.types.errors import BackendError, InputError, cause, needs_extra
from steerer.types.reply import Reply, Skip

with needs_extra("rasa", "SteerAction"):
    from rasa_sdk import Action, Tracker  # type: ignore[import-untyped]
    from rasa_sdk.executor import CollectingDispatcher  # type: ignore[import-untyped]

logger = logging.getLogger(__name__)

DEFAULT_FALLBACK = "Sorry, I can't answer that right now. Please try again."


# The action server instantiates every subclass that is not abstract, then pickles it into a worker.
class SteerAction(Action, ABC):  # type: ignore[misc]
    """Answers the user's turn. A subclass gives `name()` and `make_steerer()`.

    The slots `steerer_emotion`, `steerer_topic` and `steerer_condition` steer one conversation.
    """

    system: str = ""
    """The bot's own system prompt."""
    response: str | None = None
    """The name of a response in the domain, to send reworded in place of a generated answer."""
    fallback: str = DEFAULT_FALLBACK
    """What is sent if anything fails: a text, or the name of a response in the domain."""
    turns: int = 10
    """How many earlier exchanges the backend sees."""
    timeout: float = 50
    """Seconds until the fallback is sent, loading included."""

    _loading: Future[Steerer] | None = None

    @abstractmethod
    def name(self) -> str:
        """The action's name in the domain."""

    @abstractmethod
    def make_steerer(self) -> Steerer:
        """Build the steerer. It is called at the first message, off the event loop."""

    async def run(
        self, dispatcher: CollectingDispatcher, tracker: Tracker, domain: Mapping[str, Any] | None
    ) -> list[dict[str, Any]]:
        """Send one message, whatever happens."""
        context = TrackerContext(tracker.slots, tracker.events)
        responses = (domain or {}).get("responses") or {}
        try:
            if self.response:
                response, skipped = await self._canned(self.response, tracker, responses)
            else:
                reply = await asyncio.wait_for(self._answer(tracker, context), self.timeout)
                response, skipped = {"text": reply.text}, reply.skipped
        except Exception as error:
            logger.error("%s sends its fallback: %s", self.name(), cause(error))
            text = DEFAULT_FALLBACK if self.fallback.startswith("utter_") else self.fallback
            response = _from_domain(self.fallback, tracker, responses)
            response, skipped = response or {"text": text or DEFAULT_FALLBACK}, Skip.BACKEND_FAILED
        dispatcher.utter_message(**context.signed(response, skipped))
        return []

    async def reword(self, text: str, tracker: Tracker) -> Reply:
        """`text` in the conversation's emotion, or as it is if anything fails."""
        try:
            async with asyncio.timeout(self.timeout):
                context = TrackerContext(tracker.slots, tracker.events)
                return await context.rewrite(await self._steerer(), text)
        except Exception as error:
            logger.error("%s sends the original response: %s", self.name(), cause(error))
            return Reply(text, skipped=Skip.BACKEND_FAILED)

    async def _answer(self, tracker: Tracker, context: TrackerContext) -> Reply:
        newest = tracker.latest_message.get("text") or ""
        messages = history(tracker.applied_events(), newest, self.turns)
        if self.system:
            messages.insert(0, {"role": "system", "content": self.system})
        reply = await context.chat(await self._steerer(), messages, tracker.sender_id)
        if not reply.text.strip():
            raise BackendError("the backend's answer is empty")
        return reply

    async def _canned(
        self, name: str, tracker: Tracker, responses: Mapping[str, Any]
    ) -> tuple[Response, str | None]:
        response = _from_domain(name, tracker, responses)
        if not response:
            raise InputError(f"the domain has no response {name} for this channel and these slots")
        if skipped := why_not_reword(response, responses[name]):
            return response, skipped
        reply = await self.reword(response["text"], tracker)
        return {**response, "text": reply.text}, reply.skipped

    async def _steerer(self) -> Steerer:
        """Load once for all conversations. A load outlives a time-out; a failed one is retried."""
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            thread = ThreadPoolExecutor(1, "steerer-load")
            self._loading = thread.submit(self.make_steerer)
            thread.shutdown(wait=False)
        return await asyncio.shield(asyncio.wrap_future(self._loading))


def _from_domain(name: str, tracker: Tracker, responses: Mapping[str, Any]) -> Response:
    channel = tracker.get_latest_input_channel()
    candidates = eligible(responses.get(name, ()), tracker.slots, channel)
    return choose(candidates, tracker.slots, tracker.stack)
