"""What reads a text for the turn: tact, the fitting emotion, and safety."""

from steerer.guards.auto import FITTING
from steerer.guards.classifiers import unsafety
from steerer.guards.tact import tact_reason

__all__ = ["FITTING", "tact_reason", "unsafety"]
