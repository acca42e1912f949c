"""Learners that are killed, or whose disk fills, lose nothing."""

import random
import resource
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import tiny_models

from steerer import Steerer
from steerer.cli import main
from steerer.policies.instruction import read_policy

pytestmark = pytest.mark.usefixtures("in_tmp")

LOGGING_BOT = """
def bot(text):
    with open("calls.txt", "a") as log:
        log.write(repr(text) + "\\n")
    return text.split('"')[1] + " " + text[:25] if '"' in text else "I am so happy! " + text[:9]
"""
BUDGET = 200


@pytest.fixture(params=["evolve", "train"])
def flags(request, monkeypatch):
    Path("logged.py").write_text(LOGGING_BOT)
    Path("calls.txt").touch()
    monkeypatch.syspath_prepend(".")
    own = f"--backend py:logged:bot --emotion joy --no-tact --budget {BUDGET} --out saved"
    if request.param == "train":
        own += f" --base {tiny_models.few_words('base')} --warm-start none"
    return [request.param, *own.split()]


def calls():
    return Path("calls.txt").read_text().count("\n")


def test_killed_at_random_moments_it_ends_within_the_budget(flags):
    rng, kills = random.Random(0), 2
    for at in sorted(rng.sample(range(1, 100), kills)):
        command = [sys.executable, "-m", "steerer", *flags]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while calls() < at and process.poll() is None:
                time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.03))
            process.kill()
    assert main(flags) == 0
    assert len(list(Path("steerer-runs").iterdir())) == 1
    assert 100 < calls() <= BUDGET
    assert Steerer(lambda text: "Hm.", emotion="joy", policy="saved").chat("Hi").text == "Hm."


@contextmanager
def no_room(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_run_that_has_no_room_says_so_and_goes_on_when_there_is(flags, capsys):
    with no_room(200_000):
        assert main(flags) == 2
    assert "steerer: cannot " in capsys.readouterr().err.splitlines()[-1]
    assert not Path("saved").exists()
    assert main(flags) == 0
    assert calls() <= BUDGET


def test_a_save_that_has_no_room_leaves_the_old_file():
    old = Path(__file__).parents[1] / "saved" / "policy-1.json"
    Path("p.json").write_bytes(old.read_bytes())
    with no_room(100), pytest.raises(ValueError, match="cannot write p.json: File too large"):
        read_policy("p.json").save("p.json")
    assert [path.read_bytes() for path in Path().iterdir()] == [old.read_bytes()]
