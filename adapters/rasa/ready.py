"""`action_steer`, set up by `STEERER_*` variables. Importing this module registers it."""

from __future__ import annotations

from steerer.adapters.rasa.action import SteerAction
from steerer.cli import settings
from steerer.core import Steerer


class ReadyAction(SteerAction):
    """Reads the variables that `steerer chat` reads, `STEERER_FALLBACK` and `STEERER_TIMEOUT`."""

    def __init__(self) -> None:
        parser = settings.Parser()
        settings.add_backend(parser)
        settings.add_steering(parser)
        settings.add_generation(parser)
        parser.add_argument("--system", default=self.system)
        parser.add_argument("--fallback", default=self.fallback)
        parser.add_argument("--timeout", type=float, default=self.timeout)
        self._args = args = parser.parse_args([])
        self.system, self.fallback, self.timeout = args.system, args.fallback, args.timeout

    def name(self) -> str:
        """The action's name in the domain."""
        return "action_steer"

    def make_steerer(self) -> Steerer:
        """The steerer that the variables describe."""
        return settings.make_steerer(self._args)
