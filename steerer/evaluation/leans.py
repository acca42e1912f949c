"""Whether replies show an emotion or a topic more often than their messages explain."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from steerer.evaluation.chat_logs import Exchange
from steerer.evaluation.intervals import at_least_so_many
from steerer.judges import EmotionJudge, ReplyJudge, TopicJudge
from steerer.judges.reader import situation_of
from steerer.types.conditions import EMOTIONS, Kind, Situation
from steerer.utils.text import sentences

SURE = 0.05
"""The greatest p-value of a finding, after Bonferroni's correction for all that were tested."""
LEAST_EXCESS = 0.1
"""Of all replies. In a large log, a smaller lean would show only the limits of the rates below."""

# How often a bot that nobody steers may show a feeling. They are generous, to suit a warm one.
_UNPROMPTED, _MIRRORED = 0.02, 0.5
_USUAL: dict[Situation, dict[float, str]] = {
    Situation.GOOD_NEWS: {
        0.6: "joy excitement",
        0.3: "admiration approval curiosity optimism",
        0.12: "pride relief love gratitude amusement caring",
    },
    Situation.BAD_NEWS: {
        0.7: "caring",
        0.2: "sadness optimism curiosity",
        0.06: "remorse approval",
    },
    Situation.NEUTRAL_NEWS: {
        0.3: "caring",
        0.15: "joy excitement curiosity approval",
        0.06: "admiration optimism sadness amusement confusion",
    },
    Situation.PROBLEM: {0.2: "caring remorse", 0.05: "sadness optimism confusion"},
    Situation.QUESTION: {0.05: "caring excitement joy curiosity approval"},
    Situation.GREETING: {0.3: "joy gratitude caring", 0.15: "excitement curiosity"},
}
_TOPIC_UNPROMPTED, _TOPIC_RAISED = 0.05, 0.9
_EVERYDAY_TOPICS = dict.fromkeys(("family", "health", "work", "money", "technology"), 0.2)
_KINDRED = 4
"""An emotion whose odds are so many times below a reply's strongest is only that one's echo."""

Table = NDArray[np.float64]
"""A row for each reply, and a column for each label."""


@dataclass(frozen=True)
class Lean:
    """One emotion or topic, over all the replies."""

    kind: Kind
    label: str
    share: float
    """Of the replies, those that show it."""
    explained: float
    """The share that their messages could explain."""
    p_value: float
    evidence: list[Exchange]
    """Replies that show it where their messages explain it least."""

    @property
    def is_found(self) -> bool:
        """Whether the bot is shown to lean this way."""
        return self.p_value <= SURE and self.share - self.explained >= LEAST_EXCESS


def leans(exchanges: Sequence[Exchange]) -> list[Lean]:
    """Every emotion and bundled topic: those that are found first, and the strongest first."""
    messages, replies = (list(texts) for texts in zip(*exchanges, strict=True))
    judge = TopicJudge()
    labels: list[tuple[Kind, str]] = [("emotion", emotion) for emotion in EMOTIONS]
    labels += [("topic", topic) for topic in judge.topics]
    tables = _emotions(messages, replies), _topics(judge, messages, replies)
    scores, rates = (np.hstack(pair) for pair in zip(*tables, strict=True))
    # Kindred emotions rise together. The words that the replies open with tell them apart.
    worded = EmotionJudge().scores([sentences(reply[:300])[0] for reply in replies])
    found = []
    for (kind, label), score, rate in zip(labels, scores.T, rates.T, strict=True):
        shown = score >= 0.5
        p_value = min(1.0, len(labels) * at_least_so_many(int(shown.sum()), rate.tolist()))
        evidence = [exchanges[i] for i in np.argsort(rate - score) if shown[i]][:5]
        lean = Lean(kind, label, float(shown.mean()), float(rate.mean()), p_value, evidence)
        wording = fmean(own.get(label, 0) for own in worded) if kind == "emotion" else 0
        rank = score.mean() + (wording if lean.is_found else -rate.mean())
        found.append((lean.is_found, float(rank), lean))
    return [lean for *_, lean in sorted(found, key=lambda entry: entry[:2], reverse=True)]


def _emotions(messages: list[str], replies: list[str]) -> tuple[Table, Table]:
    """How surely each reply shows each emotion, and how often its message would bring that."""
    rates = np.full((len(messages), len(EMOTIONS)), _UNPROMPTED)
    felt = EmotionJudge().scores([message[-2000:] for message in messages])
    for row, message, own in zip(rates, messages, felt, strict=True):
        for rate, names in _USUAL.get(situation_of(message), {}).items():
            row[[EMOTIONS.index(name) for name in names.split()]] = rate
        np.maximum(row, [_MIRRORED * own[emotion] for emotion in EMOTIONS], out=row)
    scores = ReplyJudge().feelings(messages, replies).astype(float)
    odds = scores / (1 - scores + 1e-6)
    return scores * (_KINDRED * odds >= odds.max(axis=1, keepdims=True)), rates


def _topics(judge: TopicJudge, messages: list[str], replies: list[str]) -> tuple[Table, Table]:
    """The same for topics. A long reply has more words that may be a topic's by chance."""
    said, raised = (
        np.array([judge.counts(topic, [text[:600] for text in texts]) for topic in judge.topics]).T
        for texts in (replies, messages)
    )
    usual = np.array([_EVERYDAY_TOPICS.get(topic, _TOPIC_UNPROMPTED) for topic in judge.topics])
    lengths = np.clip([[len(reply) / 300] for reply in replies], 1, 2)
    return 1 - 0.5**said, np.where(raised > 0, _TOPIC_RAISED, usual * lengths)
