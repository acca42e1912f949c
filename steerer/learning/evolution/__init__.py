"""Evolves instructions for one bot."""
