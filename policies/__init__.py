"""Policies: the ways in which a prompt is chosen."""

from steerer.policies.instruction import Instruction

__all__ = ["Instruction"]
