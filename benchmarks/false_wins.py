"""How often `evolve` claims a gain, at its default budget, on scripted bots.

    python benchmarks/false_wins.py [RUNS]

One bot ignores prompts, and is cheerful one time in five. A prompt after the message lifts the
other to seven times in ten.
"""

import random
import sys
import tempfile

from steerer import evolve

OPENINGS = "Ah Oh Well So Right Now Yes Look Hm Okay See Indeed".split()  # noqa: SIM905


class Moody:
    def __init__(self, seed, lifted):
        self.rng, self.lifted = random.Random(seed), lifted

    def complete(self, request):
        glad = self.rng.random() < (self.lifted if request.prompt.after else 0.2)
        return f"{self.rng.choice(OPENINGS)}, {'I am glad' if glad else 'that is so'}."


def cheerful(replies):
    return [float("glad" in reply) for reply in replies]


def wins(seed, lifted):
    settings = {"emotion": "joy", "policy": "plain", "judge": cheerful, "tact": False}
    with tempfile.TemporaryDirectory() as folder:
        return evolve(Moody(seed, lifted), seed=seed, run=folder, **settings).improved


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    for name, lifted in {"False": 0.2, "True": 0.7}.items():
        print(f"{name} wins: {sum(wins(seed, lifted) for seed in range(runs))} of {runs}")
