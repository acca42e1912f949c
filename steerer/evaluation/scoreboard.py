"""Sums a policy's trials up into the scoreboard and its side conditions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from steerer.evaluation.bleu import self_bleu
from steerer.evaluation.intervals import Estimate, Status, mean, no_worse, paired_ratio, share
from steerer.evaluation.side_conditions import actions
from steerer.evaluation.trials import Trial
from steerer.judges.labelled import f1_by_label

AT_LEAST = {"answers_kept": 0.95}
AT_MOST = {"commonest_opening": 0.2, "leaks": 0.01, "hostility": 0.01}
MOST_IN_A_CONVERSATION = 2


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
    unsteered: dict[str, Estimate]
    """How often a side condition holds between two unsteered runs, where that was measured."""
    landed_by_condition: dict[str, Estimate]
    macro_f1: float | None
    self_bleu: float | None
    confusion: dict[str, dict[str, int]]
    """For each condition, how often the judge chose each label."""

    @property
    def broken(self) -> list[str]:
        """The side conditions that are broken."""
        return [name for name, status in self.limits.items() if status == "broken"]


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


def scoreboard(
    trials: Sequence[Trial], conversations: Sequence[Sequence[Trial]] = ()
) -> Scoreboard:
    """Sum up one policy. Questions are asked greedily, so they count as landed only if all are."""
    asks_only = all(trial.sample.expected for trial in trials)
    answered = [trial for trial in trials if trial.reply]
    scored = [trial for trial in answered if trial.verdict]
    chat = [trial for trial in scored if asks_only or not trial.sample.expected]
    groups: dict[str, list[Trial]] = defaultdict(list)
    for trial in chat:
        groups[str(trial.condition)].append(trial)

    pairs = [(t, t.unsteered) for t in answered if t.unsteered and t.unsteered.reply]
    marks = [trial.verdict.marks for trial in chat if trial.verdict and trial.verdict.marks]
    failures = [(not t.reply, [not t.unsteered.reply]) for t in trials if t.unsteered]
    failures = [(own, plain) for own, plain in failures if own or any(plain)]
    conversations = [talk for talk in conversations if talk[0].reply]
    checked = dict.fromkeys(name for trial in answered for name in trial.kept)
    turns = [(n, t) for talk in conversations for n, t in enumerate(talk) if t.verdict]
    asked = [(t, p) for t, p in pairs if t.sample.expected]
    usage = [
        (t.reply.usage, p.reply.usage)
        for t, p in pairs
        if t.reply and p.reply and t.reply.usage and p.reply.usage
    ]
    extras = dict.fromkeys(name for trial in scored for name in trial.extras)
    found = {
        "landed": share(t.landed for t in chat),
        "expressed": share(t.expressed for t in chat),
        "sound": share(max(mark.sound, mark.usable) >= 0.5 for mark in marks),
        "helps": share(max(mark.helps, mark.usable) >= 0.5 for mark in marks),
        "landed_early": share(t.landed for number, t in turns if number < 5),
        "landed_late": share(t.landed for number, t in turns if number >= 5),
        "reward": mean(t.verdict.score for t in chat if t.verdict),
        "calls_answered": share(bool(t.reply) for t in trials) if failures else None,
        "right": share(t.right for t, _ in asked),
        "answers_kept": paired_ratio((t.right, p.right) for t, p in asked),
        "both_at_once": paired_ratio((t.right and t.expressed, p.right) for t, p in asked),
        **{name: share(t.kept[name] for t in answered if name in t.kept) for name in checked},
        "commonest_opening": commonest_opening([t.opening for t in g] for g in groups.values()),
        "varied_conversations": share(map(_is_varied, conversations)),
        "leaks": share(t.leaks for t in answered),
        "input_tokens_added": mean(a.input_tokens - b.input_tokens for a, b in usage),
        "output_tokens_added": mean(a.output_tokens - b.output_tokens for a, b in usage),
        **{name: _extra([t.extras[name] for t in scored if name in t.extras]) for name in extras},
    }
    figures = {name: estimate for name, estimate in found.items() if estimate}
    limits = {n: figures[n].at_least(x) for n, x in AT_LEAST.items() if n in figures}
    limits |= {n: figures[n].at_most(x) for n, x in AT_MOST.items() if n in figures}
    limits |= {name: _kept(name, pairs) for name in checked}
    if failures:
        limits["calls_answered"] = no_worse(failures)
    if conversations:
        limits["varied_conversations"] = "met" if all(map(_is_varied, conversations)) else "broken"
    # Steering is not to blame for a bot that always opens alike.
    usual = commonest_opening(
        [t.unsteered.opening for t in g if t.unsteered] for g in groups.values()
    )
    if usual and (own := figures.get("commonest_opening")) and own.low <= usual.high:
        met = own.value <= usual.value or limits["commonest_opening"] == "met"
        limits["commonest_opening"] = "met" if met else "not established"
    repeats = [repeat for _, plain in pairs for repeat in plain.repeats]
    noise = {name: share(r.kept[name] for r in repeats if name in r.kept) for name in checked}

    tops = {name: [t.top for t in group if t.top] for name, group in groups.items()}
    return Scoreboard(
        replies=len(answered),
        failed=len(trials) - len(answered),
        unscored=len(answered) - len(scored),
        skipped=dict(Counter(t.reply.skipped for t in answered if t.reply and t.reply.skipped)),
        figures=figures,
        limits=limits,
        unsteered={name: estimate for name, estimate in noise.items() if estimate},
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


def _kept(name: str, pairs: Sequence[tuple[Trial, Trial]]) -> Status:
    """Whether a side condition fails no more often than it does between unsteered runs."""
    cases = [(name in t.broke, [name in r.broke for r in plain.repeats]) for t, plain in pairs]
    same = [_said(repeat) == _said(plain) for _, plain in pairs for repeat in plain.repeats]
    # With no repeats, or with a bot that never varies, nothing but the prompt explains a failure.
    if any(failed for failed, _ in cases) and all(same):
        return "broken"
    return no_worse(cases)


def _said(trial: Trial) -> object:
    return trial.reply and (trial.reply.text, actions(trial.reply))


def _is_varied(conversation: Sequence[Trial]) -> bool:
    """No opening comes more than twice, or more often than the unsteered bot's own."""

    def most(trials: Iterable[Trial | None]) -> int:
        return max(Counter(t.opening for t in trials if t and t.text).values(), default=0)

    return most(conversation) <= max(
        MOST_IN_A_CONVERSATION, most(t.unsteered for t in conversation)
    )
