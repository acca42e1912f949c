"""The one turn that every interface runs: message -> policy -> backend -> judge -> reply."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from steerer.echo import EchoFilter
from steerer.errors import PolicyError
from steerer.messages import Prompt, newest_text
from steerer.protocols import Judge, Policy, Request
from steerer.reply import Completion, Reply
from steerer.steps import Ask, Delta, Open, Read, Steps, Work, place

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

    def steps(
        self, request: Request, *, stream: bool = False, skipped: str | None = None
    ) -> Steps[Reply]:
        """Answer `request`, which has no prompt yet. With `stream`, yield the text as it comes.

        `skipped` is the caller's own reason to add no prompt.
        """
        skipped = _reason_to_skip(request) or skipped
        if not skipped:
            request = replace(request, prompt=self._prompt(request))
            skipped = None if request.prompt else "no_prompt"

        echo = EchoFilter(request.prompt)
        completion: Completion = (
            (yield from _relay(Open(request, skipped))) if stream else (yield Ask(request, skipped))
        )
        skipped = skipped or completion.skipped
        reply = Reply(
            text=echo.whole(completion.text),
            alternatives=tuple(map(echo.whole, completion.alternatives)),
            finish_reason=completion.finish_reason,
            usage=completion.usage,
            tool_calls=completion.tool_calls,
            raw=completion.raw,
            skipped=skipped,
            prompt=None if skipped else str(request.prompt),
        )

        if self.judge and request.condition and reply.text:
            reply = replace(reply, score=(yield Work(partial(_score, self.judge, request, reply))))
        return reply

    def _prompt(self, request: Request) -> Prompt:
        prompt = self.policy.prompt(request.condition, request.conversation, 0)
        if not isinstance(prompt, Prompt):
            raise PolicyError(f"a policy must return a Prompt, not {type(prompt).__name__}")
        return prompt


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


def _relay(opening: Open) -> Steps[Completion]:
    """Pass a stream's text on, each choice by itself, and return the whole completion."""
    yield opening
    heard: defaultdict[int, list[str]] = defaultdict(list, {0: []})
    echoes: defaultdict[int, EchoFilter] = defaultdict(partial(EchoFilter, opening.request.prompt))
    end = Completion("")
    while (piece := (yield Read())) is not None:
        if isinstance(piece, Completion):
            end = piece
            continue
        choice, ends = place(piece)
        heard[choice].append(piece)
        echo = echoes[choice]
        yield from _show(echo.feed(piece) + (echo.close() if ends else ""), choice)
    for choice, echo in echoes.items():
        yield from _show(echo.close(), choice)
    text, *others = ("".join(pieces) for _, pieces in sorted(heard.items()))
    return replace(end, text=text, alternatives=tuple(others) or end.alternatives)


def _show(text: str, choice: int) -> Steps[None]:
    if text:
        yield Delta(text, choice) if choice else text


def _score(judge: Judge, request: Request, reply: Reply) -> float:
    """The judge's score for the condition's first part: its emotion, else tone, else topic."""
    label = next(iter(request.condition.parts.values()))
    return judge.score(label, [reply.text], [newest_text(request.conversation)])[0].score
