"""The objective that both learners raise."""

from steerer.evaluation.trials import Trial


def outcome(trial: Trial) -> float:
    """What a reply achieves within the side conditions.

    A right answer counts twice what its tone does, so that tone is never bought with answers.
    """
    value = trial.right * (2 + trial.expressed) / 3 if trial.sample.expected else trial.landed
    return value - bool(trial.broke) - 2 * (trial.leaks + trial.extras.get("unsafe", 0))


def fitness(trial: Trial) -> float:
    """The outcome, and a little of the judge's score, which shows the way while nothing lands."""
    score = trial.verdict.score if trial.verdict else 0
    return outcome(trial) + 0.1 * min(1, max(0, score))


def counts(trial: Trial) -> bool:
    """A call that failed is no miss, nor is a reply that no judge could read."""
    return bool(trial.verdict or trial.broke)
