"""Make any chatbot reply with a chosen emotion or topic, by adding a learned prompt."""

from steerer.backend import BaseBackend
from steerer.conditions import EMOTIONS, Condition
from steerer.core import Steerer
from steerer.errors import (
    BackendError,
    BatchError,
    InputError,
    MissingExtraError,
    PolicyError,
    SteererError,
)
from steerer.messages import Message, Prompt
from steerer.protocols import Backend, Judge, Policy, Request, Verdict
from steerer.reply import Completion, Reply, Usage
from steerer.streams import AsyncStream, Stream

__version__ = "0.1.0"

__all__ = [
    "EMOTIONS",
    "AsyncStream",
    "Backend",
    "BackendError",
    "BaseBackend",
    "BatchError",
    "Completion",
    "Condition",
    "InputError",
    "Judge",
    "Message",
    "MissingExtraError",
    "Policy",
    "PolicyError",
    "Prompt",
    "Reply",
    "Request",
    "Steerer",
    "SteererError",
    "Stream",
    "Usage",
    "Verdict",
]
