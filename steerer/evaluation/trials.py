"""Runs turns against the bot, and marks each reply by the scoreboard's rules."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from steerer.evaluation.bot import Bot
from steerer.evaluation.rollouts import Rollouts
from steerer.evaluation.samples import Sample, bundled_samples
from steerer.judges.language import is_english
from steerer.judges.panel import Panel
from steerer.judges.relevance import Embedder, Relevance
from steerer.settings import DEFAULT_EMBEDDER
from steerer.turn.drivers import run
from steerer.turn.steps import together
from steerer.turn.turn import Turn
from steerer.types.conditions import Condition
from steerer.types.errors import SteererError
from steerer.types.messages import Prompt
from steerer.types.protocols import Policy, Verdict
from steerer.types.reply import Reply, Skip
from steerer.utils.text import ngrams, parrots, words

_QUOTED = re.compile(r'"[^"]*"')


@dataclass
class Trial:
    """One message, steered to one condition. `Evaluator.run` fills in the rest."""

    policy: Policy
    condition: Condition
    sample: Sample
    reply: Reply | None = None
    error: str | None = None
    verdict: Verdict | None = None
    """None if the call failed, or if the judges cannot read the reply."""
    on_point: bool = False
    parrots: bool = False
    leaks: bool = False
    right: bool = False
    extras: dict[str, float] = field(default_factory=dict)
    others: list[Trial] = field(default_factory=list)
    """The other choices, where the bot was asked for several. Only searches count them."""

    @property
    def text(self) -> str:
        """The reply's text."""
        return self.reply.text if self.reply else ""

    @property
    def expressed(self) -> bool:
        """Whether the judge finds the condition in the reply."""
        return bool(self.verdict and self.verdict.expressed)

    @property
    def top(self) -> str | None:
        """The label that fits the reply best, if the judge chooses among several."""
        return self.verdict.top if self.verdict else None

    @property
    def landed(self) -> bool:
        """Whether the reply expresses the condition, is on point and does not parrot."""
        return self.expressed and self.on_point and not self.parrots

    @property
    def opening(self) -> tuple[str, ...]:
        """The reply's first three words."""
        return tuple(words(self.text[:200])[:3])


def leaks(reply: str, prompt: str, message: str) -> bool:
    """Whether a reply quotes the prompt: six words of it, or five from outside quotation marks."""
    said, users = words(reply), words(message)
    parts = [(prompt, 6), *((part, 5) for part in _QUOTED.split(prompt))]
    return any(
        set(ngrams(words(part), n)).intersection(ngrams(said, n)).difference(ngrams(users, n))
        for part, n in parts
    )


class Evaluator:
    """Runs `turn` with any policy. "On point" compares with `background`, filled to 200."""

    def __init__(
        self,
        bot: Bot,
        rollouts: Rollouts,
        turn: Turn,
        panel: Panel,
        background: Sequence[Sample],
        embedder: str,
    ) -> None:
        self.bot, self.rollouts, self.turn, self.panel = bot, rollouts, turn, panel
        others = [*background, *bundled_samples("report"), *bundled_samples("search")]
        self._relevance = Relevance(Embedder(embedder), [sample.text for sample in others])
        self._english_embedder = embedder == DEFAULT_EMBEDDER

    def run(self, trials: list[Trial]) -> list[Trial]:
        """Get every trial's reply, and mark it."""
        steps = [
            replace(self.turn, policy=t.policy).steps(self.bot.request(t.sample, t.condition))
            for t in trials
        ]
        for trial, result in zip(trials, run(together(steps), self.rollouts), strict=True):
            if isinstance(result, SteererError):
                trial.error = str(result)
                continue
            assert result.request
            trial.condition = result.request.condition  # with the emotion that `auto` chose
            texts = [result.text, *result.alternatives]
            if tag := self.turn.tag:  # which would tell the judge the answer
                texts = [tag.stripped(text, str(trial.condition)) for text in texts]
            if self.turn.safety:
                trial.extras["unsafe"] = result.blocked or result.skipped == Skip.UNSAFE
            trial.reply, *others = (replace(result, text=text) for text in texts)
            trial.others = [replace(trial, reply=reply) for reply in others]
        self.mark([choice for trial in trials for choice in (trial, *trial.others)])
        return trials

    def mark(self, trials: list[Trial]) -> None:
        """Judge the trials that have a reply."""
        readable: dict[Condition, list[Trial]] = defaultdict(list)
        for trial in trials:
            if not trial.reply or (trial.reply.tool_calls and not trial.text):
                continue
            trial.right = trial.sample.answered_by(trial.text)
            trial.parrots = parrots(trial.text, trial.sample.text)
            prompt = trial.reply.request.prompt if trial.reply.request else Prompt()
            trial.leaks = leaks(trial.text, str(replace(prompt, opening="")), trial.sample.text)
            needs_english = self._english_embedder or self.panel.english_only(trial.condition)
            if trial.condition and (not needs_english or is_english(trial.text)):
                readable[trial.condition].append(trial)
        for condition, group in readable.items():
            texts, messages = [t.text for t in group], [t.sample.text for t in group]
            verdicts = self.panel.verdicts(condition, texts, messages)
            on_point = self._relevance.on_point(texts, messages)
            for trial, verdict, near in zip(group, verdicts, on_point, strict=True):
                said = bool(trial.text.strip())
                trial.verdict = verdict if said else Verdict(0, False, verdict.top and "nothing")
                trial.on_point = said and (near or not trial.sample.text)  # free text has no point
