"""Judges: they say how far a reply expresses a condition, is sound, and helps."""

from steerer.judges.classifier import Classifier, EmotionJudge, TrainedJudge
from steerer.judges.function import FunctionJudge
from steerer.judges.reply import ReplyJudge
from steerer.judges.topics import TopicJudge

__all__ = [
    "Classifier",
    "EmotionJudge",
    "FunctionJudge",
    "ReplyJudge",
    "TopicJudge",
    "TrainedJudge",
]
