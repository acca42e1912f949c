"""`evaluate`: compares policies on the user's own bot."""

from __future__ import annotations

import os
import random
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from steerer.errors import BackendError, InputError, needs_extra
from steerer.evaluation.bot import Bot
from steerer.evaluation.report import Report
from steerer.evaluation.run import TEST_EMOTIONS, Names, RunSettings, read_task
from steerer.evaluation.samples import Sample, Source, bundled_samples, read_samples
from steerer.evaluation.trials import Trial
from steerer.guards.tact import Tact, resolve_tact, user_turns
from steerer.messages import Message
from steerer.protocols import Policy
from steerer.resolve import DEFAULT_BACKEND, BackendLike, PolicyLike, resolve_policy
from steerer.tables import PathLike
from steerer.turn import Turn

if TYPE_CHECKING:
    from steerer.evaluation.extras import Measure

BASELINES = ("plain", "human-0", "human-1")
EXTRAS = ("hostility", "second-opinion", "perplexity", "coherence")
BUNDLED_COUNT = 42
BUNDLED_QUESTIONS = 24
LEAST_MESSAGES = 6


def evaluate(
    backend: BackendLike = DEFAULT_BACKEND,
    *,
    emotion: Names = None,
    topic: Names = None,
    condition: Names = None,
    policy: PolicyLike | Iterable[PolicyLike] | Mapping[str, PolicyLike | Turn] = "instruction",
    baselines: bool = True,
    messages: Source | None = None,
    count: int | None = None,
    questions: int | None = None,
    request: PathLike | Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    judge: object = None,
    tact: object = True,
    extra: Iterable[str] = (),
    **run: Any,
) -> Report:
    """Measure each policy beside no prompt and the baselines, on the same messages.

    The conditions take turns over `count` messages, and over `questions` with known answers.
    `run` holds the keywords of `RunSettings`, such as `budget`. The report is also saved in the
    run's folder.
    """
    settings = RunSettings(**run)
    emotion = emotion if emotion or topic or condition else TEST_EMOTIONS
    conditions, judges = read_task(emotion, topic, condition, judge)
    if not conditions:
        raise InputError("there is no condition to measure")
    named = {"none": "none", **{name: name for name in BASELINES if baselines}, **_named(policy)}
    makers = {name: p if isinstance(p, Turn) else resolve_policy(p) for name, p in named.items()}
    pool = bundled_samples("report") if messages is None else read_samples(messages)
    random.Random(settings.seed).shuffle(pool)
    if messages is None and count is None:
        count = max(BUNDLED_COUNT, len(conditions))
    samples = _choose(pool, count, questions, messages is None, len(named), settings.budget)
    measures = [_measure(name) for name in ([extra] if isinstance(extra, str) else extra)]
    tactful = _once_each(resolve_tact(tact))
    bot = Bot(backend, request, options)

    turns = {
        n: m if isinstance(m, Turn) else Turn(m(bot.backend), tact=tactful)
        for n, m in makers.items()
    }
    cases = list(zip(samples, cycle(conditions)))
    trials = {name: [Trial(turn, c, s) for s, c in cases] for name, turn in turns.items()}
    identity = [list(named), list(map(str, conditions)), len(samples)]
    calls = len(samples) * len(named)
    with settings.start("eval", identity, bot, judges, pool, calls) as (bench, bar):
        # Message by message, so that a run cut short has treated all policies alike.
        everything = bench.run([t for row in zip(*trials.values(), strict=True) for t in row])
        bar.close()
        if not any(trial.reply for trial in everything):
            raise BackendError(f"every call failed: {everything[0].error}")
        for measure in measures:
            measure([trial for trial in everything if trial.verdict])
        report = Report.of(bench, trials)
        report.save(report.folder / "report.json")
        report.save(report.folder / "report.html")
        bench.rollouts.ledger.finish()
    return report


def _named(policy: Any) -> dict[str, Any]:
    if isinstance(policy, Mapping):
        return dict(policy)
    policies = [policy] if isinstance(policy, str | os.PathLike | Policy) else policy
    return {
        os.fspath(p) if isinstance(p, str | os.PathLike) else f"{type(p).__name__} {number}": p
        for number, p in enumerate(policies, 1)
    }


def _once_each(tact: Tact | None) -> Tact | None:
    """Tact that reads a message once, however many policies answer it."""
    if tact is None:
        return None
    reasons: dict[tuple[str, ...], str | None] = {}

    def reason(messages: Sequence[Message]) -> str | None:
        if (said := tuple(user_turns(messages))) not in reasons:
            reasons[said] = tact(messages)
        return reasons[said]

    return reason


def _choose(
    pool: Sequence[Sample],
    count: int | None,
    questions: int | None,
    bundled: bool,
    policies: int,
    budget: int | None,
) -> list[Sample]:
    """The messages, then the questions, cut down in proportion if the budget needs it."""
    if min(count or 0, questions or 0) < 0:
        raise InputError("count and questions cannot be negative")
    chat = [sample for sample in pool if not sample.expected][:count]
    asks = [sample for sample in pool if sample.expected]
    if bundled or not asks:
        asks = asks or [sample for sample in bundled_samples("report") if sample.expected]
        questions = BUNDLED_QUESTIONS if questions is None else questions
    asks = asks[:questions]
    if not (total := len(chat) + len(asks)):
        raise InputError("count and questions leave no message to measure on")
    if budget is not None and budget < total * policies:
        if budget < (least := min(total, LEAST_MESSAGES) * policies):
            raise InputError(f"comparing {policies} policies needs a budget of at least {least}")
        room = budget // policies
        asks = asks[: len(asks) * room // total]
        chat = chat[: room - len(asks)]
    return [*chat, *asks]


def _measure(spec: str) -> Measure:
    name, _, model = spec.partition(":")
    if name not in EXTRAS:
        raise InputError(f"unknown extra measure {name!r}; there are: {', '.join(EXTRAS)}")
    with needs_extra("local", f"The measure {name}"):
        from steerer.evaluation import extras
    measure: Measure = getattr(extras, name.replace("-", "_"))(*filter(None, [model]))
    return measure
