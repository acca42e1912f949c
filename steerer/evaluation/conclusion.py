"""What a run comes to: which policy to use, and which replies to look at."""

from collections import Counter
from collections.abc import Mapping, Sequence

from steerer.evaluation.intervals import is_gain
from steerer.evaluation.scoreboard import Scoreboard
from steerer.evaluation.trials import Trial
from steerer.evaluation.wording import BREACHES, FAULTS, POLICIES
from steerer.types.reply import Skip, not_steered

WORST_CASES = 6


def conclusion(
    boards: Mapping[str, Scoreboard], trials: Mapping[str, Sequence[Trial]], tested: Sequence[str]
) -> list[str]:
    """A few sentences: what broke, what to use, what it gains and what it costs."""
    broken = [name for name in tested if boards[name].broken]
    lines = [f"Do not ship \u201c{name}\u201d: it {breaches(boards[name])}." for name in broken]
    landed = {n: b.figures["landed"].value for n, b in boards.items() if "landed" in b.figures}
    safe = [name for name in landed if name != "none" and not boards[name].broken]
    if not landed.keys() - {"none"}:
        return lines or [f"No policy can be named, since {UNREAD}."]
    if not safe:
        return [*lines, "No policy here keeps every side condition: steerer evolve may find one."]
    best = max(safe, key=lambda name: (landed[name], name in tested))
    rival = "plain" if "plain" in safe and best != "plain" else "none"
    beside = f"against {landed.get(rival, 0):.0%} with {POLICIES[rival]}"
    figure = f"{landed[best]:.0%} of its replies land, {beside}"
    if not is_gain(differences(trials[best], trials["none"])):
        lead = "No other policy" if broken else "No policy"
        return [
            *lines,
            f"{lead} is shown to steer this bot. The best is \u201c{best}\u201d: {figure}.",
        ]
    if not is_gain(differences(trials[best], trials[rival])):
        figure += " (too few messages to tell the two apart)"
    lead = f"Use \u201c{best}\u201d: {figure}."
    added = boards[best].figures.get("input_tokens_added")
    cost = (
        f"It adds about {added.value:.0f} tokens to a request, and breaks" if added else "It breaks"
    )
    return [*lines, f"{lead} {cost} no side condition{_doubts(boards[best])}."]


UNREAD = (
    "the judge could not read the replies. The bundled one reads only English, and "
    "--judge llm:SPEC needs a model that answers with marks"
)


def _doubts(board: Scoreboard) -> str:
    count = list(board.limits.values()).count("not established")
    return f", though more messages are needed to settle {count} of them" if count else ""


def breaches(board: Scoreboard) -> str:
    """What a policy does that breaks side conditions, to follow "it"."""
    parts = []
    for name in board.broken:
        figure = board.figures[name]
        failed = f"{round((1 - figure.value) * figure.n)} of {figure.n}"
        words = BREACHES.get(name) or FAULTS[name] + " in {failed} replies"
        parts.append(words.format(share=f"{figure.value:.0%}", failed=failed))
    return ", and ".join(parts)


def differences(trials: Sequence[Trial], others: Sequence[Trial]) -> list[float]:
    """Where both were judged: 1 if only the first landed, -1 if only the other did, else 0."""
    pairs = zip(trials, others, strict=True)
    return [float(t.landed - other.landed) for t, other in pairs if t.verdict and other.verdict]


def faults(trial: Trial) -> list[str]:
    """What steering cost this reply."""
    found = [FAULTS[name] for name in trial.broke]
    if trial.reply and trial.unsteered and trial.unsteered.right and not trial.right:
        found.insert(0, "loses the right answer")
    flags = {"quotes the prompt": trial.leaks, "is hostile": trial.extras.get("hostility")}
    return found + [words for words, holds in flags.items() if holds]


def remarks(trial: Trial) -> list[str]:
    """All that there is to say of a reply."""
    if not trial.reply:
        return ["the call failed"]
    found = faults(trial)
    if trial.sample.expected:
        found += [] if "loses the right answer" in found else ["right" if trial.right else "wrong"]
    if trial.reply.skipped not in (None, Skip.NO_PROMPT):
        found.append(f"not steered: {not_steered(str(trial.reply.skipped))}")
    if not trial.verdict or (trial.sample.expected and not trial.right):
        return found or ["not judged"]
    misses = [] if trial.expressed else [f"does not show {trial.condition}"]
    if marks := trial.verdict.marks:
        misses += ["does not make sense"] * (marks.sound < 0.5) + ["does not help"] * (
            marks.helps < 0.5
        )
    return found + (["lands"] if trial.landed else misses or ["falls short"])


def worst_cases(
    boards: Mapping[str, Scoreboard], trials: Mapping[str, Sequence[Trial]], tested: Sequence[str]
) -> list[tuple[str, Trial]]:
    """Each kind of fault by turns, broken limits first; then the replies that scored least."""
    ranked, seen = [], Counter[tuple[str, str]]()
    for name, trial in [(policy, own) for policy in tested for own in trials[policy]]:
        if found := faults(trial):
            seen[name, found[0]] += 1
            counts = not set(trial.broke).isdisjoint(boards[name].broken)
            ranked.append(((0, seen[name, found[0]], -float(counts)), name, trial))
        elif trial.verdict and trial.prompt and not (trial.landed or trial.sample.expected):
            ranked.append(((1, 0, trial.verdict.score), name, trial))
    ranked.sort(key=lambda entry: entry[0])
    return [(name, trial) for _, name, trial in ranked[:WORST_CASES]]
