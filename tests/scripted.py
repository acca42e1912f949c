"""Bots whose behaviour the tests know."""

import random

from steerer import Completion, Usage

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Recorder:
    def __init__(self, answer="Fine."):
        self.requests, self.answer = [], answer

    def complete(self, request):
        self.requests.append(request)
        text = self.answer(request) if callable(self.answer) else self.answer
        return Completion(text, usage=Usage(len(request.text.split()), len(text.split())))


def chance(seed):
    """A random generator for each text, so that the order of parallel calls changes nothing."""
    known = {}
    return lambda text: known.setdefault(text, random.Random(f"{seed} {text}"))


def broken(text):
    raise KeyError(text)


def dull(text):
    return "Hm."


def sunny(text):
    return "I am so happy!" if text.startswith("sun") else "It is a table."
