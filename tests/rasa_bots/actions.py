"""The actions that the tests' action server loads."""

import itertools
import time

from rasa_bots.helpers import feeler, mirror

import steerer.adapters.rasa.ready  # noqa: F401
from steerer import Steerer
from steerer.adapters.rasa import SteerAction

loads = itertools.count(1)


class Chat(SteerAction):
    def name(self):
        return "chat"

    def make_steerer(self):
        return Steerer(mirror, emotion="joy")


class Brief(Chat):
    system = "You sell hats."
    fallback = "utter_sorry"
    turns = 1

    def name(self):
        return "brief"


class Impatient(Chat):
    timeout = 0.05

    def name(self):
        return "impatient"


class SecondLoadWorks(SteerAction):
    def name(self):
        return "second_load_works"

    def make_steerer(self):
        number = next(loads)
        if number == 1:
            raise OSError("no model")
        time.sleep(0.2)
        return Steerer(lambda text: f"load {number}")


class Canned(SteerAction):
    response = "utter_order"

    def name(self):
        return "canned"

    def make_steerer(self):
        return Steerer(feeler, emotion="joy")


class CannedWithoutModel(Canned):
    def name(self):
        return "canned_without_model"

    def make_steerer(self):
        raise OSError("no model")
