"""Evolves instructions for one bot."""

from steerer.policies.instruction.evolution.run import Evolution, evolve

__all__ = ["Evolution", "evolve"]
