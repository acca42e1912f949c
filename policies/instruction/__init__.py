"""Fixed instructions: the user's own template, and policy files."""

from steerer.policies.instruction.file import Entry, PolicyFile, TurnPrompt, read_policy
from steerer.policies.instruction.policy import Instruction, InstructionPolicy

__all__ = ["Entry", "Instruction", "InstructionPolicy", "PolicyFile", "TurnPrompt", "read_policy"]
