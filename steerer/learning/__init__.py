"""Learns policies: by evolution or by PPO, in a run that both share."""
