"""`action_steer`, set up by `STEERER_*` variables. Importing this module registers it."""

from steerer.adapters.rasa.action import SteerAction
from steerer.config import flag, from_environment
from steerer.core import Steerer
from steerer.settings import SETTINGS


class ReadyAction(SteerAction):
    """Reads the variables that `steerer chat` reads, `STEERER_FALLBACK` and `STEERER_TIMEOUT`."""

    def __init__(self) -> None:
        self._settings = from_environment(
            flag("system"), flag("fallback"), flag("timeout", "", float)
        )
        for name in self._settings.keys() - SETTINGS.keys():
            setattr(self, name, self._settings.pop(name))

    def name(self) -> str:
        """The action's name in the domain."""
        return "action_steer"

    def make_steerer(self) -> Steerer:
        """The steerer that the variables describe."""
        return Steerer(**self._settings)
