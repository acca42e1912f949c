"""Files that a release wrote, one of each format. Every later release must open them unchanged."""

import shutil
from pathlib import Path

import pytest
import scripted

from steerer import Steerer, evaluate
from steerer.judges import TrainedJudge
from steerer.learning.generator.ppo import PPO
from steerer.learning.generator.trainer import Trainer
from steerer.policies.generator.file import Header, read
from steerer.policies.generator.model import Generator


@pytest.fixture(autouse=True)
def copies(in_tmp):
    shutil.copytree(Path(__file__).with_name("saved"), in_tmp, dirs_exist_ok=True)


def test_a_generator():
    bot = Steerer(scripted.sunny, emotion="joy", policy="generator-1.safetensors")
    assert {bot.chat(f"Day {n}").text for n in range(5)} == {"I am so happy!"}


def test_a_checkpoint():
    header, weights = read("generator-1.safetensors", Header)
    ppo = PPO(Generator(header), 0.01)
    assert len(Trainer(ppo, None, None, Path("checkpoint-1.safetensors")).curve) == 10
    assert all(own.half().equal(weights[name]) for name, own in ppo.generator.weights().items())


def test_a_judge():
    sun, rain = TrainedJudge("judge-1").scores(["sun", "rain"])
    assert (sun["dry"], rain["dry"]) == pytest.approx((0.498, 0.368), abs=0.02)


def test_a_run_folder_pays_for_nothing_again():
    calls = []

    def sunny(text):
        calls.append(text)
        return ""

    sunny.__module__, sunny.__qualname__ = "scripted", "sunny"
    task = {"emotion": "joy", "policy": "plain", "messages": ["Good day.", "I got a bike."]}
    report = evaluate(sunny, baselines=False, questions=0, tact=False, run="run-1", **task)
    assert [trial.text for trial in report.trials["plain"]] == ["It is a table."] * 2
    assert (calls, report.calls) == ([], 4)
