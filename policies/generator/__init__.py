"""The trained prompt generator."""
