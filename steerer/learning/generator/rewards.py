"""What PPO raises: the scoreboard, the paper's raw rewards, or the user's own function."""

from collections import Counter
from collections.abc import Sequence

from steerer.evaluation.trials import Trial
from steerer.judges.classifier import EmotionJudge
from steerer.judges.panel import Panel
from steerer.judges.reply import ReplyJudge
from steerer.judges.topics import TopicJudge
from steerer.learning.learning_run import Reward
from steerer.learning.objective import fitness
from steerer.registry import resolve_judge
from steerer.utils.bridge import wait
from steerer.utils.specs import parse_spec

SAMENESS_COST = 0.6


def scoreboard(trials: Sequence[Trial]) -> list[float]:
    """A reply's fitness, less a cost for opening as the condition's other replies do."""
    replies = Counter(trial.condition for trial in trials)
    alike = Counter((trial.condition, trial.opening) for trial in trials)
    return [
        fitness(t)
        - SAMENESS_COST * (alike[t.condition, t.opening] - 1) / max(1, replies[t.condition] - 1)
        for t in trials
    ]


def resolve_reward(reward: object, panel: Panel) -> Reward:
    """The reward that a name, a function or a `py:` spec stands for."""
    if reward == "scoreboard":
        return scoreboard
    if isinstance(reward, str):
        parse_spec(reward, "scoreboard, raw, py:module:function", "the reward is a function, or it")
    own = None if reward == "raw" else resolve_judge(reward)

    def score(trials: Sequence[Trial]) -> list[float]:
        scores: dict[int, float] = {}
        for condition in {trial.condition for trial in trials}:
            group = [trial for trial in trials if trial.condition == condition]
            judge, texts = own or panel.judges(condition)[0], [trial.text for trial in group]
            if not own and isinstance(judge, ReplyJudge):  # the paper's reward is a classifier's
                judge = EmotionJudge()
            found: Sequence[float]
            if isinstance(judge, TopicJudge):
                found = judge.counts(str(condition), texts)
            else:
                verdicts = wait(judge.score(str(condition), texts, [t.sample.text for t in group]))
                found = [verdict.score if verdict else 0 for verdict in verdicts]
            scores |= dict(zip(map(id, group), found, strict=True))
        return [scores[id(t)] - bool(t.broke) - 2 * t.extras.get("unsafe", 0) for t in trials]

    return score
