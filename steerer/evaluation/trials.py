"""Runs turns against the bot, and marks each reply."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from steerer.evaluation.bot import Bot
from steerer.evaluation.rollouts import Rollouts
from steerer.evaluation.samples import Sample
from steerer.evaluation.side_conditions import Check, actions, kept
from steerer.judges.panel import Panel
from steerer.turn.drivers import run
from steerer.turn.field import acts, said_in
from steerer.turn.steps import together
from steerer.turn.turn import Turn
from steerer.types.conditions import Condition
from steerer.types.errors import SteererError
from steerer.types.messages import DICTATION, FIELD_DICTATION, Prompt
from steerer.types.protocols import FixedPolicy, Policy, Verdict
from steerer.types.reply import Reply, Skip
from steerer.types.request import Field
from steerer.utils.text import ngrams, without_thoughts, words

_QUOTED = re.compile(r'"[^"]*"')
_DICTATED = re.compile(
    "|".join(".*".join(map(re.escape, form.split("{}"))) for form in (DICTATION, FIELD_DICTATION))
)
MOST_REPEATS = 8
UNSTEERED = FixedPolicy(Prompt())


@dataclass(eq=False)
class Trial:
    """One message, steered to one condition. An `Evaluator` fills in the rest."""

    policy: Policy
    condition: Condition
    sample: Sample
    reply: Reply | None = None
    """Without the tag and the model's thoughts."""
    text: str = ""
    """What the reply says to the user: of JSON with a `field`, that alone."""
    error: str | None = None
    verdict: Verdict | None = None
    """None if the call failed, or if the judges cannot read the reply."""
    leaks: bool = False
    right: bool = False
    extras: dict[str, float] = field(default_factory=dict)
    others: list[Trial] = field(default_factory=list)
    """The other choices, where the bot was asked for several. Only searches count them."""
    unsteered: Trial | None = None
    """The same request with no prompt."""
    kept: dict[str, bool] = field(default_factory=dict)
    """For each side condition that applies, whether it holds beside `unsteered`."""
    repeats: list[Trial] = field(default_factory=list)
    """Of an unsteered trial: the same again, to show how much two such runs differ."""

    @property
    def json_field(self) -> Field | None:
        """The one text that was steered, if the reply is JSON."""
        return self.reply.request.json_field if self.reply and self.reply.request else None

    @property
    def prompt(self) -> Prompt:
        """What was added to the request."""
        return self.reply.request.prompt if self.reply and self.reply.request else Prompt()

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
        """Whether the reply is usable."""
        return bool(self.verdict and self.verdict.landed)

    @property
    def broke(self) -> list[str]:
        """The side conditions that do not hold."""
        return [name for name, held in self.kept.items() if not held]

    @property
    def opening(self) -> tuple[str, ...]:
        """The reply's first three words."""
        return tuple(words(self.text[:200])[:3])


def rows_for(
    policies: Mapping[str, Policy], cases: Iterable[tuple[Sample, Condition]]
) -> list[dict[str, Trial]]:
    """For each case, a trial of each policy. The one named "none" is the unsteered one."""
    rows = [{name: Trial(own, c, s) for name, own in policies.items()} for s, c in cases]
    for row in rows:
        for trial in row.values():
            trial.unsteered = row["none"]
    return rows


def leaks(reply: str, prompt: str, message: str) -> bool:
    """Whether a reply quotes the prompt: six words of it, or five from outside quotation marks."""
    said, users = words(reply), words(message)
    parts = [(prompt, 6), *((part, 5) for part in _QUOTED.split(prompt))]
    return any(
        set(ngrams(words(part), n)).intersection(ngrams(said, n)).difference(ngrams(users, n))
        for part, n in parts
    )


@dataclass
class Evaluator:
    """Runs `turn` with any policy."""

    bot: Bot
    rollouts: Rollouts
    turn: Turn
    panel: Panel
    checks: Mapping[str, Check]
    compares: bool = False
    """Whether `run` also gets each trial's unsteered reply, and checks the side conditions."""

    def run(self, trials: list[Trial]) -> list[Trial]:
        """Get every trial's reply, and mark it."""
        cases = ((t.sample, t.condition) for t in trials if self.compares)
        plain = {(s, c): Trial(UNSTEERED, c, s) for s, c in cases}
        for trial in trials:
            trial.unsteered = plain.get((trial.sample, trial.condition), trial.unsteered)
        self._ask([*plain.values(), *trials])
        self.mark([choice for trial in trials for choice in (trial, *trial.others)])
        return trials

    def _ask(self, trials: list[Trial]) -> None:
        requests = [self.bot.request(trial.sample, trial.condition) for trial in trials]
        turns = (replace(self.turn, policy=trial.policy) for trial in trials)
        results = run(together(list(map(Turn.steps, turns, requests, strict=True))), self.rollouts)
        if self.bot.makes_room(r for r in results if isinstance(r, Reply)):
            return self._ask(trials)
        for trial, result in zip(trials, results, strict=True):
            if isinstance(result, SteererError):
                trial.error = str(result)
                continue
            assert result.request
            trial.condition = result.request.condition  # with the emotion that `auto` chose
            if self.turn.safety:
                trial.extras["unsafe"] = result.blocked or result.skipped == Skip.UNSAFE
            texts = map(without_thoughts, (result.text, *result.alternatives))
            replies = [replace(result, text=self._untagged(text, trial)) for text in texts]
            said = [self._untagged(said_in(r, result.request.json_field), trial) for r in replies]
            (trial.reply, trial.text), *others = zip(replies, said, strict=True)
            trial.others = [replace(trial, reply=reply, text=text) for reply, text in others]
        return None

    def _untagged(self, text: str, trial: Trial) -> str:
        """The tag would tell the judge the answer."""
        return self.turn.tag.stripped(text, str(trial.condition)) if self.turn.tag else text

    def mark(self, trials: list[Trial]) -> None:
        """Judge the trials that have a reply."""
        groups: dict[Condition, list[Trial]] = defaultdict(list)
        for trial in trials:
            if not trial.reply:
                continue
            trial.right = trial.sample.answered_by(trial.text)
            instruction = _DICTATED.sub(DICTATION.format("..."), str(trial.prompt.dictated()))
            trial.leaks = leaks(trial.text, instruction, trial.sample.text)
            self._check(trial)
            if trial.text.strip() and trial.condition:
                groups[trial.condition].append(trial)
            elif (
                trial.condition
                and trial.reply.finish_reason != "length"
                and not acts(trial.reply, trial.json_field)
            ):
                trial.verdict = Verdict(0, False)
        for condition, group in groups.items():
            texts, messages = [t.text for t in group], [t.sample.text for t in group]
            for trial, verdict in zip(
                group, self.panel.verdicts(condition, texts, messages), strict=True
            ):
                trial.verdict = verdict

    def _check(self, trial: Trial) -> None:
        if trial.reply and trial.unsteered and trial.unsteered.reply:
            asked = self.bot.request(trial.sample, trial.condition).conversation
            found = kept(self.checks, trial.unsteered.reply, trial.reply, asked, trial.json_field)
            if trial.right:  # a right answer in place of a wrong one contradicts nothing
                found["same_figures"] = found["same_figures"] is not None or None
            trial.kept = {name: held for name, held in found.items() if held is not None}

    def repeat_unsteered(self, trials: Sequence[Trial], calls: int) -> None:
        """Where a side condition failed, spend `calls` to see how often it does with no prompt."""
        in_doubt = {name for trial in trials for name in trial.broke}
        if not in_doubt or not self.bot.backend.repeatable:
            return
        # Only by asking again where nothing failed too is the comparison fair.
        uncalled = (
            t
            for t in trials
            if t.unsteered and t.unsteered.reply and not actions(t.unsteered.reply)
        )
        everywhere = any("same_action" in trial.broke for trial in uncalled)
        chosen = (t.unsteered for t in trials if everywhere or in_doubt & t.kept.keys())
        plain = [trial for trial in dict.fromkeys(chosen) if trial and trial.reply][:calls]
        first = self.rollouts.sample
        for number in range(min(MOST_REPEATS, calls // max(1, len(plain)))):
            self.rollouts.sample = -1 - number
            again = [Trial(UNSTEERED, t.condition, t.sample, unsteered=t) for t in plain]
            self._ask(again)
            for trial, repeat in zip(plain, again, strict=True):
                repeat.right = repeat.sample.answered_by(repeat.text)
                self._check(repeat)
                trial.repeats += [repeat] if repeat.reply else []
        self.rollouts.sample = first
