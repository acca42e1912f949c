"""Judges: they say how far a reply expresses a condition."""

from steerer.judges.classifier import Classifier, EmotionJudge, TrainedJudge
from steerer.judges.function import FunctionJudge
from steerer.judges.topics import TopicJudge

__all__ = ["Classifier", "EmotionJudge", "FunctionJudge", "TopicJudge", "TrainedJudge"]
