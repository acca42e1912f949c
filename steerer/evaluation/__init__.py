"""Measures steering: the rollout engine, the scoreboard, and `evaluate`."""

from steerer.evaluation.compare import evaluate
from steerer.evaluation.report import Report

__all__ = ["Report", "evaluate"]
