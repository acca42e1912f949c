"""The prompt generator of Su et al.: a small language model that writes a prompt for each message.

Importing this package needs no torch; its other modules do.
"""

from steerer.policies.generator.run import Training, train

__all__ = ["Training", "train"]
