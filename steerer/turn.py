"""The one turn that every interface runs.

message -> tact -> policy -> backend -> judge (again?) -> safety -> tag -> reply
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from steerer.conditions import AUTO
from steerer.errors import PolicyError, SteererError
from steerer.guards.attempts import judged, standing
from steerer.guards.auto import FITTING, Table, fitting_emotion
from steerer.guards.safety import Safety
from steerer.guards.tact import Tact
from steerer.guards.tag import Tag
from steerer.messages import Prompt, newest_text
from steerer.outlet import FILTERED, Outlet
from steerer.protocols import Judge, Policy, Request
from steerer.reply import Reply, Usage
from steerer.steps import Steps, Wait, Work

# How vLLM and llama.cpp are asked for a fixed shape.
_GRAMMAR_OPTIONS = (
    *("structured_outputs", "json_schema", "grammar"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)


@dataclass(frozen=True)
class Turn:
    """The parts that a turn uses. It holds no state, so one serves any number of calls."""

    policy: Policy
    judge: Judge | None = None
    tact: Tact | None = None
    safety: Safety | None = None
    tag: Tag | None = None
    attempts: int = 1
    auto_table: Table = field(default_factory=lambda: FITTING, repr=False, hash=False)
    repeatable: bool = True
    """False if a call has side effects, so that no guard may make it again."""
    live: bool = True
    """False if the backend answers in one piece, even for a stream."""
    trusted: bool = True
    """False if the condition is a sender's free text, which must stay out of the system message."""

    def steps(
        self, request: Request, *, stream: bool = False, skipped: str | None = None
    ) -> Steps[Reply]:
        """Answer `request`, which has no prompt yet. With `stream`, yield the text as it comes.

        `skipped` is the caller's own reason to add no prompt.
        """
        if self.tag:
            untagged = self.tag.removed(request.conversation, str(request.condition))
            request = replace(request, conversation=untagged)
        request, skipped = yield from self.decide(request, _reason_to_skip(request) or skipped)
        if not skipped:
            request = replace(request, prompt=(yield from self._prompt(request, 0)))
            skipped = None if request.prompt else "no_prompt"

        again = self.repeatable and not skipped
        outlet = Outlet(request, skipped, self.safety, self.tag)
        reply = yield from self._answer(outlet, stream, again)
        if reply.blocked and again and not (outlet.spoken or reply.tool_calls):
            outlet = Outlet(replace(request, prompt=Prompt()), "unsafe", self.safety, self.tag)
            plain = yield from self._answer(outlet, stream, again=False)
            reply = replace(plain, usage=_together(reply.usage, plain.usage))
        if stream and not outlet.spoken:
            yield from outlet.show(reply.text)
        return reply

    def decide(self, request: Request, skipped: str | None) -> Steps[tuple[Request, str | None]]:
        """Read the user: give the request with its emotion chosen, and any reason not to steer."""
        if self.tact and not skipped:
            skipped = yield Work(partial(self.tact, request.conversation))
        if request.condition.emotion == AUTO:
            text, emotion = newest_text(request.conversation), None
            if not skipped:
                emotion = yield Work(partial(fitting_emotion, text, self.auto_table, self.judge))
            request = replace(request, condition=replace(request.condition, emotion=emotion))
            skipped = skipped or (None if request.condition else "neutral")
        return request, skipped

    def _prompt(self, request: Request, attempt: int) -> Steps[Prompt]:
        asked = request.condition, request.conversation, attempt
        submit = getattr(self.policy, "submit", None)
        prompt = (yield Wait(submit(*asked))) if submit else self.policy.prompt(*asked)
        if not isinstance(prompt, Prompt):
            raise PolicyError(f"a policy must return a Prompt, not {type(prompt).__name__}")
        return prompt if self.trusted else Prompt(before=prompt.system) + replace(prompt, system="")

    def _answer(self, outlet: Outlet, stream: bool, again: bool) -> Steps[Reply]:
        """One reply, through the guards. `again` says whether the call may be repeated."""
        if again and self.attempts > 1:
            reply = yield from self._best(outlet.request)
        elif stream and self.live:
            reply = yield from outlet.stream(tentative=again and self.safety is not None)
            return (yield from self._scored(outlet.request, reply, outlet.untagged))
        else:
            reply = yield from outlet.ask()
            reply = yield from self._scored(outlet.request, reply, reply.text)
        return (yield from outlet.checked(reply))

    def _scored(self, request: Request, reply: Reply, text: str) -> Steps[Reply]:
        asked = self.judge or (self.attempts > 1 and reply.steered)
        if not (asked and request.condition and text) or reply.finish_reason == FILTERED:
            return reply
        verdict = yield Work(partial(judged, self.judge, request, text))
        return replace(reply, score=verdict.score)

    def _best(self, request: Request) -> Steps[Reply]:
        """Ask with one prompt after another until a reply will do, and count every call."""
        tried: list[tuple[tuple[bool, bool, float], Reply]] = []
        usage = None
        for attempt in range(self.attempts):
            if attempt:
                prompt = yield from self._prompt(request, attempt)
                request = replace(request, prompt=prompt or request.prompt)
            try:
                reply = yield from Outlet(request, None, None, None).ask()
            except SteererError:
                if not tried:
                    raise
                break
            usage = _together(usage, reply.usage)
            if reply.tool_calls:  # the bot may have acted on it already
                return replace(reply, usage=usage)
            if not (reply.text and reply.steered) or reply.finish_reason == FILTERED:
                tried.append(((False, False, float("-inf")), reply))
                break
            will_do, expressed, score = yield Work(
                partial(standing, self.judge, request, reply.text)
            )
            tried.append(((will_do, expressed, score), replace(reply, score=score)))
            if will_do:
                break
        return replace(max(tried, key=lambda entry: entry[0])[1], usage=usage)


def _together(first: Usage | None, second: Usage | None) -> Usage | None:
    return first + second if first and second else first or second


def _reason_to_skip(request: Request) -> str | None:
    """Why the request must go through as it is: steering would break a program that reads it."""
    if not request.condition:
        return "no_condition"
    shape = request.options.get("response_format")
    if shape and not (isinstance(shape, Mapping) and shape.get("type") == "text"):
        return "structured_output"
    if any(map(request.options.get, _GRAMMAR_OPTIONS)):
        return "structured_output"
    choice = request.options.get("tool_choice") or request.options.get("function_call")
    if isinstance(choice, Mapping):
        allowed = choice.get("allowed_tools")
        mode = (allowed if isinstance(allowed, Mapping) else choice).get("mode")
        choice = mode or choice.get("type", "named")
    if choice not in (None, "auto", "none"):
        return "forced_tool_call"
    return None
