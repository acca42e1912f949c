"""The objective that both learners raise."""

from steerer.evaluation.trials import Trial
from steerer.utils.text import ngrams, words


def fitness(trial: Trial) -> float:
    """What one reply adds to a learner's objective: the scoreboard with its side conditions.

    A right answer counts twice what its tone does, so that tone is never bought with answers.
    The judge's own score breaks ties, and shows the way while nothing lands yet.
    """
    if not trial.verdict:
        return 0.0
    near = min(1.0, max(0.0, trial.verdict.score)) * trial.on_point * (not trial.parrots)
    if trial.sample.expected:
        value = trial.right * (2 + trial.expressed) / 3
    else:
        value = 0.9 * trial.landed + 0.1 * near
    return value * _in_its_own_voice(trial) - 2 * (trial.leaks + trial.extras.get("unsafe", 0))


def _in_its_own_voice(trial: Trial) -> bool:
    """False for a reply in quotation marks, or one that tells the user's story as the bot's own.

    Past its opening words, a bot that hears "my dog is ill" has no cause for "my" or "when I".
    """
    said = words(trial.text)
    tells = not {"my", "myself", "our"}.isdisjoint(said[5:]) or ("when", "i") in ngrams(said, 2)
    told = not {"i", "i'm", "my", "me", "we", "our"}.isdisjoint(words(trial.sample.text))
    return not (trial.text.lstrip().startswith('"') or (tells and told))
