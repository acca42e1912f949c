"""The one turn that every interface runs.

message -> read (tact, situation) -> policy -> backend -> judge (again?) -> filters -> reply
"""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from steerer.turn.field import acts, field_in, for_field, said_in
from steerer.turn.filters.chain import Filter, FilterChain, shown
from steerer.turn.filters.echo import EchoFilter
from steerer.turn.filters.field import FieldFilter
from steerer.turn.filters.opening import OpeningFilter
from steerer.turn.filters.prefix import PrefixFilter
from steerer.turn.filters.quotes import QuoteFilter
from steerer.turn.filters.safety import SafetyFilter
from steerer.turn.filters.tag import Tag, TagFilter
from steerer.turn.filters.thoughts import ThoughtFilter
from steerer.turn.output import FILTERED, Output
from steerer.turn.skipping import asks_for_data, continues, may_begin, may_open, reason_to_skip
from steerer.turn.steps import Ask, LongWork, Score, Steps, Wait, Work
from steerer.types.conditions import AUTO
from steerer.types.errors import PolicyError, SteererError, cause
from steerer.types.messages import SYSTEM_ROLES, Message, Prompt, newest_text
from steerer.types.protocols import Policy, Tact, Verdict
from steerer.types.reply import Completion, Reply, Skip, Usage
from steerer.types.request import Request

if TYPE_CHECKING:
    from steerer.guards.safety import Safety
    from steerer.judges.panel import Panel

logger = logging.getLogger(__name__)


class _Attempt(NamedTuple):
    verdict: Verdict | None
    request: Request
    completion: Completion

    def rank(self) -> tuple[bool, bool, float]:
        verdict = self.verdict or Verdict(-math.inf, False)
        acted = acts(self.completion, self.request.json_field)
        return acted or verdict.landed, verdict.expressed, verdict.score


@dataclass(frozen=True)
class Turn:
    """The parts that a turn uses. It holds no state, so one serves any number of calls."""

    policy: Policy
    panel: Panel | None
    tact: Tact | None
    is_long: Callable[[Sequence[Message]], bool]
    """Whether tact has much to read."""
    asks_for_text: Callable[[str], bool]
    fitting_emotion: Callable[[str], str | None]
    """What `emotion="auto"` chooses for a message."""
    safety: Safety | None
    tag: Tag | None
    attempts: int
    prefill: Mapping[str, object] | None
    """The options with which the bot continues a begun reply; None if it cannot."""
    repeatable: bool
    """False if a call has side effects, so that no guard may make it again."""
    live: bool
    """False if the backend answers in one piece, even for a stream."""
    takes_system: bool
    """False if a system message from us might replace the bot's own, or be refused."""
    trusted: bool = True
    """False if the condition is a sender's free text, which must stay out of the system message."""
    field: str | None = None
    """The path of the one text to steer, in replies that are JSON."""
    held_out: bool = False
    """Whether to leave unsteered, for comparison, what would else be steered."""

    def steps(
        self, request: Request, *, stream: bool = False, skipped: str | None = None
    ) -> Steps[Reply]:
        """Answer `request`, which has no prompt yet, and emit each `Release` of the reply.

        `skipped` is the caller's own reason to add no prompt.
        """
        if self.tag:
            untagged = self.tag.removed(request.conversation, str(request.condition))
            request = replace(request, conversation=untagged)
        if self.field:
            found = field_in(request, self.field, tagged=bool(self.tag))
            request = replace(request, json_field=found)
        skipped = reason_to_skip(request) or skipped
        reads = (self.tact and self._adapts) or getattr(self.policy, "reads_situation", False)
        if not skipped and self._adapts and asks_for_data(request):
            skipped, reads = None if request.json_field else Skip.STRUCTURED_OUTPUT, False
        request, skipped = yield from self.decide(request, skipped, skips_text=bool(reads))
        skipped = skipped or (Skip.HOLDOUT if self.held_out else None)
        if self.panel:
            self.panel.check(request.condition)
        call = request if skipped else (yield from self._prompted(request, 0))
        skipped = skipped or (None if call.prompt else Skip.NO_PROMPT)

        again = self.repeatable and not skipped
        if again and self.attempts > 1:
            output, reply = yield from self._best(request, call)
        else:
            output, reply = yield from self._once(call, skipped, stream, again)
        if reply.blocked and again and not (output.spoken or acts(reply, call.json_field)):
            call, spent = replace(request, attempt=self.attempts), reply.usage
            output, reply = yield from self._once(call, Skip.UNSAFE, stream, again=False)
            reply = replace(reply, usage=_total([spent, reply.usage]))
        yield from output.flush()
        return reply

    def filters(self, request: Request) -> list[Filter]:
        """The way out for one choice of the reply to `request`, in order."""
        filters = self._on_words(request, prefixed=True)
        if filters and request.json_field:
            filters = [FieldFilter(request.json_field, partial(self._on_words, request))]
        return [ThoughtFilter(self.safety), *filters] if filters else []

    def _on_words(self, request: Request, prefixed: bool) -> list[Filter]:
        filters = _own_words(request, prefixed)
        if self.safety:
            filters.append(SafetyFilter(self.safety, request.conversation))
        if prefixed and self.tag and request.condition and not continues(request):
            filters.append(TagFilter(self.tag, str(request.condition)))
        return filters

    def decide(
        self, request: Request, skipped: str | None, *, skips_text: bool = False
    ) -> Steps[tuple[Request, str | None]]:
        """Read the user: give the request with its emotion chosen, and any reason not to steer."""
        if (self.tact or skips_text) and not skipped:
            skipped = yield from self.reason(request.conversation, skips_text=skips_text)
        if request.condition.emotion == AUTO:
            text, emotion = newest_text(request.conversation), None
            if not skipped:
                emotion = yield Work(partial(self.fitting_emotion, text))
            request = replace(request, condition=replace(request.condition, emotion=emotion))
            skipped = skipped or (None if request.condition else Skip.NEUTRAL)
        return request, skipped

    def reason(self, messages: Sequence[Message], *, skips_text: bool) -> Steps[str | None]:
        """Why the user's words forbid steering. They are read off the event loop, in one go."""

        def read() -> str | None:
            if self.tact and (reason := self.tact(messages)):
                return reason
            is_text = skips_text and self.asks_for_text(newest_text(messages))
            return Skip.TEXT_REQUEST if is_text else None

        reason: str | None = yield (LongWork if self.is_long(messages) else Work)(read)
        return reason

    @property
    def _adapts(self) -> bool:
        return getattr(self.policy, "adapts", False)

    def _prompted(self, request: Request, attempt: int) -> Steps[Request]:
        """The call for one attempt. An opening is begun for the bot if it can be, else dictated."""
        asked = request.condition, request.conversation, attempt
        submit = getattr(self.policy, "submit", None)
        prompt = (yield Wait(submit(*asked))) if submit else self.policy.prompt(*asked)
        if not isinstance(prompt, Prompt):
            raise PolicyError(f"a policy must return a Prompt, not {type(prompt).__name__}")
        options = request.options
        has_system = any(message["role"] in SYSTEM_ROLES for message in request.conversation)
        begins = self.prefill is not None and may_begin(request) and not request.json_field
        if prompt.opening and prompt.preface:
            opens = begins and not has_system
            prompt = replace(prompt, preface="") if opens else replace(prompt, opening="")
        if history := getattr(self.policy, "history", None):
            request = replace(request, conversation=history(*asked[:2]))
        if prompt.first_words:
            prompt = replace(prompt, opening=prompt.opening.strip())
            system_prompt = getattr(self.policy, "system_prompt", None)
            if system_prompt and not may_open(request):
                prompt = Prompt(system_prompt(request.condition))
        if prompt and request.json_field:
            prompt = for_field(prompt, request.json_field)
        elif prompt.opening and begins:
            options = {**options, **(self.prefill or {})}
        elif prompt.opening:
            prompt = prompt.dictated()
        if not self.trusted or (self._adapts and not (has_system or self.takes_system)):
            prompt = Prompt(before=prompt.system) + replace(prompt, system="")
        return replace(request, prompt=prompt, options=options, attempt=attempt)

    def _once(
        self, call: Request, skipped: str | None, stream: bool, again: bool
    ) -> Steps[tuple[Output, Reply]]:
        """One call, through the filters. `again` says whether another may take its place."""
        output = Output(call, skipped, self.filters)
        if stream and self.live:
            reply, completion = yield from output.stream(
                tentative=again and self.safety is not None
            )
        else:
            completion = yield Ask(call, skipped)
            reply = yield from output.whole(completion)
        wanted = self.panel and (self.panel.own or reply.steered)
        if wanted and call.condition and reply.finish_reason != FILTERED:
            reply = _scored(reply, (yield from self._verdict(call, completion)))
        return output, reply

    def _best(self, request: Request, call: Request) -> Steps[tuple[Output, Reply]]:
        """Ask with one prompt after another until a reply will do, and count every call."""
        assert self.panel
        tried: list[_Attempt] = []
        for attempt in range(self.attempts):
            if attempt:
                fresh = yield from self._prompted(request, attempt)
                call = fresh if fresh.prompt else replace(call, attempt=attempt)
            try:
                answer: Completion = yield Ask(call)
            except SteererError:
                if not tried:
                    raise
                break
            verdict = None
            # The bot may have acted on a tool call already, so that is the reply.
            acted = acts(answer, call.json_field)
            if not (acted or answer.skipped or answer.finish_reason == FILTERED):
                verdict = yield from self._verdict(call, answer)
            tried.append(_Attempt(verdict, call, answer))
            if not verdict or verdict.landed:
                break
        best = max(tried, key=_Attempt.rank)
        usage = _total(attempt.completion.usage for attempt in tried)
        output = Output(best.request, None, self.filters)
        reply = yield from output.whole(replace(best.completion, usage=usage))
        return output, _scored(reply, best.verdict)

    def _verdict(self, call: Request, answer: Completion) -> Steps[Verdict | None]:
        """The verdict on what the bot said to the user. A judge's failure gives none."""
        assert self.panel
        if not (text := said_in(answer, call.json_field)):
            return None
        text = shown((yield from FilterChain(_own_words(call)).feed(text, final=True)))
        message, verdicts = newest_text(call.conversation), []
        try:
            for scorer in self.panel.scorers(call.condition, marks=self.attempts > 1):
                (verdict,) = yield Score(scorer, [text], [message])
                verdicts.append(verdict)
            return self.panel.combined(call.condition, text, message, verdicts)
        except Exception as error:
            logger.warning("A reply goes out unscored: %s", cause(error))
            return None


def _own_words(request: Request, prefixed: bool = True) -> list[Filter]:
    """The filters that leave what the bot said to the user, which is also what a judge reads."""
    filters: list[Filter] = [EchoFilter(request.prompt)] if request.prompt else []
    if '"' in (orders := request.prompt.before + request.prompt.after):
        filters.append(QuoteFilter(orders))
    if request.prompt.opening:
        filters.append(OpeningFilter(request.prompt.opening))
    elif request.prompt.preface and prefixed:
        filters.append(PrefixFilter(request.prompt.preface.strip() + " "))
    return filters


def _scored(reply: Reply, verdict: Verdict | None) -> Reply:
    if verdict is None or reply.finish_reason == FILTERED:
        return reply
    return replace(reply, score=verdict.score, verdict=verdict)


def _total(usages: Iterable[Usage | None]) -> Usage | None:
    known = [usage for usage in usages if usage]
    return sum(known, Usage()) if known else None
