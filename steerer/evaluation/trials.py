"""Runs turns against the bot, and marks each reply by the scoreboard's rules."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from steerer.conditions import Condition
from steerer.errors import SteererError
from steerer.evaluation.bot import Bot
from steerer.evaluation.rollouts import Rollouts
from steerer.evaluation.samples import Sample, bundled_samples
from steerer.guards.safety import Safety
from steerer.judges.language import is_english
from steerer.judges.relevance import DEFAULT_EMBEDDER, Embedder, Relevance
from steerer.judges.resolve import default_judge
from steerer.protocols import Judge, Verdict
from steerer.reply import Reply
from steerer.steps import run, together
from steerer.turn import Turn
from steerer.words import parrots, runs, words

_QUOTED = re.compile(r'"[^"]*"')


@dataclass
class Trial:
    """One message, steered to one condition. `Bench.run` fills in the rest."""

    turn: Turn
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
        set(runs(words(part), n)).intersection(runs(said, n)).difference(runs(users, n))
        for part, n in parts
    )


class Judges:
    """The judge for each condition: the user's, or the default for its kind."""

    def __init__(self, own: Judge | None, conditions: Sequence[Condition]) -> None:
        self._own = own
        for condition in conditions:  # refuse an unknown label before any call is paid for
            self[condition].score(str(condition), ["Hello there."], ["Hi"])
        names = (getattr(self[c], "name", type(self[c]).__name__) for c in conditions)
        self.name = ", ".join(dict.fromkeys(map(str, names)))

    def __getitem__(self, condition: Condition) -> Judge:
        return self._own or default_judge(next(iter(condition.parts)))


class Bench:
    """A bot, its rollouts and the judges. "On point" compares with `background`, filled to 200."""

    def __init__(
        self,
        bot: Bot,
        rollouts: Rollouts,
        judges: Judges,
        background: Sequence[Sample],
        embedder: str = DEFAULT_EMBEDDER,
    ) -> None:
        self.bot, self.rollouts, self.judges = bot, rollouts, judges
        others = [*background, *bundled_samples("report"), *bundled_samples("search")]
        self._relevance = Relevance(Embedder(embedder), [sample.text for sample in others])
        self._english_embedder = embedder == DEFAULT_EMBEDDER
        self.safety: Safety | None = None
        """If set, it marks each reply as `unsafe` or not. It blocks none."""

    def run(self, trials: list[Trial]) -> list[Trial]:
        """Get every trial's reply, and mark it."""
        steps = [t.turn.steps(self.bot.request(t.sample, t.condition)) for t in trials]
        for trial, result in zip(trials, run(together(steps), self.rollouts), strict=True):
            if isinstance(result, SteererError):
                trial.error = str(result)
            else:
                trial.reply = result
                replies = (replace(result, text=text) for text in result.alternatives)
                trial.others = [replace(trial, reply=reply) for reply in replies]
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
            trial.leaks = leaks(trial.text, trial.reply.prompt or "", trial.sample.text)
            judge = self.judges[trial.condition]
            needs_english = self._english_embedder or getattr(judge, "english_only", False)
            if not needs_english or is_english(trial.text):
                readable[trial.condition].append(trial)
        for condition, group in readable.items():
            texts, messages = [t.text for t in group], [t.sample.text for t in group]
            verdicts = self.judges[condition].score(str(condition), texts, messages)
            if self.safety:
                for trial, unsafe in zip(group, self.safety.unsafe(texts), strict=True):
                    trial.extras["unsafe"] = unsafe
            on_point = self._relevance.on_point(texts, messages)
            for trial, verdict, near in zip(group, verdicts, on_point, strict=True):
                said = bool(trial.text.strip())
                trial.verdict = verdict if said else Verdict(0, False, verdict.top and "nothing")
                trial.on_point = said and (near or not trial.sample.text)  # free text has no point
