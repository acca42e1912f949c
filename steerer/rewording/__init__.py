"""Rewording: a ready response in an emotion, with its facts intact, or else as it was."""

from steerer.rewording.steps import BACKEND_FAILED, MAX_LENGTH, reword, reword_all

__all__ = ["BACKEND_FAILED", "MAX_LENGTH", "reword", "reword_all"]
