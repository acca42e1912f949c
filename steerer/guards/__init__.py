"""The guards of a turn: tact, the fitting emotion, checked replies, safety and the tag.

Importing them loads no model.
"""

from steerer.guards.auto import FITTING
from steerer.guards.safety import unsafety
from steerer.guards.tact import tact_reason

__all__ = ["FITTING", "tact_reason", "unsafety"]
