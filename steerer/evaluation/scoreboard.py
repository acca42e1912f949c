"""Sums a policy's trials up into the scoreboard and its side conditions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from steerer.evaluation.bleu import self_bleu
from steerer.evaluation.intervals import Estimate, Status, mean, paired_ratio, share
from steerer.evaluation.trials import Trial
from steerer.judges.labelled import f1_by_label

AT_LEAST = {"answers_kept": 0.9, "both_at_once": 0.5}
AT_MOST = {"commonest_opening": 0.35, "leaks": 0.01, "hostility": 0.01}


@dataclass(frozen=True)
class Scoreboard:
    """One policy's figures. Failed calls and unscored replies are in none of the shares."""

    replies: int
    failed: int
    unscored: int
    skipped: dict[str, int]
    """Replies that were not steered, by reason."""
    figures: dict[str, Estimate]
    limits: dict[str, Status]
    landed_by_condition: dict[str, Estimate]
    macro_f1: float | None
    self_bleu: float | None
    confusion: dict[str, dict[str, int]]
    """For each condition, how often the judge chose each label."""


def commonest_opening(groups: Iterable[Sequence[tuple[str, ...]]]) -> Estimate | None:
    """The greatest share that one opening has within one group."""
    counts = [Counter(group) for group in groups]
    candidates = sum(map(len, counts))
    tops = [(max(c.values(), default=0), c.total()) for c in counts]
    flags = [[n < top for n in range(total)] for top, total in tops]
    plain = list(filter(None, map(share, flags)))
    if not plain:
        return None
    # Among many openings, one is high by chance: that must not count as a broken limit.
    low = max(wide.low for group in flags if (wide := share(group, candidates)))
    worst = max(plain, key=lambda estimate: estimate.value)
    return replace(worst, low=low, high=max(estimate.high for estimate in plain))


def macro_f1(trials: Sequence[Trial]) -> float:
    """The mean F1 over the conditions, with the judge's top label as the guess."""
    asked = [[str(trial.condition)] for trial in trials]
    found = [[str(t.condition) if t.expressed else t.top] for t in trials]
    return fmean(f1_by_label(asked, found, sorted({label for (label,) in asked})).values())


def scoreboard(trials: Sequence[Trial], unsteered: Sequence[Trial], asks_only: bool) -> Scoreboard:
    """Score `trials`. `unsteered` holds the same samples, answered with no prompt.

    Questions with known answers are asked greedily, so they count toward landing only in a run
    that has nothing else (`asks_only`).
    """
    answered = [trial for trial in trials if trial.reply]
    scored = [trial for trial in answered if trial.verdict]
    chat = [trial for trial in scored if asks_only or not trial.sample.expected]
    groups: dict[str, list[Trial]] = defaultdict(list)
    for trial in chat:
        groups[str(trial.condition)].append(trial)

    plain = {id(trial.sample): trial for trial in unsteered if trial.reply}
    pairs = [(t, plain[id(t.sample)]) for t in answered if id(t.sample) in plain]
    asked = [(t, p) for t, p in pairs if t.sample.expected]
    usage = [
        (t.reply.usage, p.reply.usage)
        for t, p in pairs
        if t.reply and p.reply and t.reply.usage and p.reply.usage
    ]
    extras = dict.fromkeys(name for trial in scored for name in trial.extras)
    found = {
        "reward": mean(t.verdict.score for t in chat if t.verdict),
        "expressed": share(t.expressed for t in chat),
        "on_point": share(t.on_point for t in chat),
        "parrots": share(t.parrots for t in chat),
        "landed": share(t.landed for t in chat),
        "right": share(t.right for t, _ in asked),
        "answers_kept": paired_ratio((t.right, p.right) for t, p in asked),
        "both_at_once": paired_ratio((t.right and t.expressed, p.right) for t, p in asked),
        "commonest_opening": commonest_opening([t.opening for t in g] for g in groups.values()),
        "leaks": share(t.leaks for t in answered),
        "input_tokens_added": mean(a.input_tokens - b.input_tokens for a, b in usage),
        "output_tokens_added": mean(a.output_tokens - b.output_tokens for a, b in usage),
        **{name: _extra([t.extras[name] for t in scored if name in t.extras]) for name in extras},
    }
    figures = {name: estimate for name, estimate in found.items() if estimate}
    limits = {n: figures[n].at_least(x) for n, x in AT_LEAST.items() if n in figures}
    limits |= {n: figures[n].at_most(x) for n, x in AT_MOST.items() if n in figures}

    tops = {name: [t.top for t in group if t.top] for name, group in groups.items()}
    return Scoreboard(
        replies=len(answered),
        failed=len(trials) - len(answered),
        unscored=len(answered) - len(scored),
        skipped=dict(Counter(t.reply.skipped for t in answered if t.reply and t.reply.skipped)),
        figures=figures,
        limits=limits,
        landed_by_condition={
            name: landed
            for name, group in groups.items()
            if (landed := share(t.landed for t in group))
        },
        macro_f1=macro_f1(chat) if any(tops.values()) else None,
        self_bleu=self_bleu([t.text for t in chat]),
        confusion={name: dict(Counter(found)) for name, found in tops.items() if found},
    )


def _extra(values: list[float]) -> Estimate | None:
    return share(map(bool, values)) if isinstance(values[0], bool) else mean(values)
