"""Su et al.'s prompt generator: a small language model that writes a prompt for each message."""
