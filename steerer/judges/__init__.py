"""Judges: they say how far a reply expresses a condition."""

import os

# ONNX Runtime reports its use to Microsoft unless this is set before its import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from steerer.judges.classifier import Classifier, EmotionJudge, TrainedJudge
from steerer.judges.function import FunctionJudge
from steerer.judges.topics import TopicJudge

__all__ = ["Classifier", "EmotionJudge", "FunctionJudge", "TopicJudge", "TrainedJudge"]
