"""Rewording: a ready response in an emotion, with its facts intact, or else as it was."""

from steerer.rewording.steps import MAX_LENGTH, reword_all

__all__ = ["MAX_LENGTH", "reword_all"]
