"""Trains the prompt generator. Only `train` can be imported without torch."""
