"""A Steerer in a pool of processes."""

import multiprocessing
import pickle
import sys
import time

import openai
import pytest
from scripted import SMALL, dull

from steerer import Steerer
from steerer.adapters.openai import OpenAIBackend
from steerer.judges.classifier import EmotionJudge
from steerer.proxy import wrap

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")

NUMBERS = [str(n) for n in range(16)]
inherited = []


def ask_inherited(text):
    return inherited[-1](text)


def in_forks(ask):
    """One call here, sixteen in four forked workers, and one more here."""
    inherited.append(ask)
    ask("first")
    with multiprocessing.get_context("fork").Pool(4) as pool:
        answers = pool.map_async(ask_inherited, NUMBERS, chunksize=1).get(120)
    return [*answers, inherited.pop()("last")]


def through(backend):
    bot = Steerer(backend, emotion="joy")
    return lambda text: bot.chat(text).text


def wrapped():
    create = wrap(openai.OpenAI(), emotion="joy").chat.completions.create

    def ask(text):
        reply = create(model="any", messages=[{"role": "user", "content": text}])
        return reply.choices[0].message.content

    return ask


@pytest.mark.parametrize(
    "make",
    [
        lambda: through("openai:any"),
        lambda: through(OpenAIBackend("any", client=openai.OpenAI())),
        lambda: through(OpenAIBackend("any", client=openai.AsyncOpenAI())),
        wrapped,
    ],
    ids=["spec", "own client", "own async client", "wrap"],
)
def test_each_forked_worker_gets_its_own_replies(api, make):
    api.answer = lambda body: time.sleep(0.02) or body["messages"][-1]["content"]
    assert in_forks(make()) == [*NUMBERS, "last"]
    assert len(api.bodies) == 18


@pytest.mark.parametrize(
    "settings",
    [
        {"backend": f"onnx:{SMALL}"},
        {"backend": f"hf:{SMALL}"},
        {"backend": dull, "policy": "generator"},
    ],
    ids=["onnx", "hf", "generator"],
)
def test_local_models_work_after_a_fork(settings):
    bot = Steerer(**settings, emotion="joy", max_tokens=1)
    answers = in_forks(lambda text: bot.chat(text).text)
    assert answers == [bot.chat(text).text for text in (*NUMBERS, "last")]


@pytest.mark.parametrize(
    "backend", [lambda: "openai:any", lambda: OpenAIBackend("any"), lambda: dull]
)
def test_a_steerer_can_be_pickled_without_its_key(api, backend):
    bot = Steerer(backend(), emotion="joy", judge=EmotionJudge(), tag=True)
    bot.condition = bot.condition.updated(emotion="pride")
    reply, saved = bot.chat("Hi"), pickle.dumps(bot)
    assert pickle.loads(saved).chat("Hi") == reply
    assert b"sk-test" not in saved
