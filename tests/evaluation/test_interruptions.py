"""Bots that go down, messages that always fail, and runs that are stopped."""

import itertools
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
from scripted import Recorder

from steerer import BackendError, evaluate
from steerer.cli import main

pytestmark = pytest.mark.usefixtures("in_tmp")

MESSAGES = [f"Message {number}." for number in range(60)]
QUICK = {"emotion": "joy", "questions": 0, "tact": False, "judge": lambda texts: [0] * len(texts)}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("steerer.evaluation.rollouts.FIRST_WAIT", 0.001)


def test_a_bot_that_goes_down_stops_the_run_early_and_it_resumes(api):
    api.answer = lambda body: "Hm." if len(api.bodies) <= 10 else (503, {"error": {}}, {})
    settings = {"messages": MESSAGES, "budget": 120, **QUICK}
    with pytest.raises(BackendError, match="resumes"):
        evaluate("openai:any", **settings)
    assert len(api.bodies) <= 10 + 20
    api.answer = lambda body: "Hm."
    report = evaluate("openai:any", **settings)
    assert sum(board.failed for board in report.boards.values()) == 0


@pytest.mark.parametrize("error", [ConnectionError, ValueError])
@pytest.mark.parametrize("stop_at", [3, 299])
def test_messages_that_always_fail_do_not_keep_a_run_from_finishing(error, stop_at):
    answered = itertools.count()

    def bot(text):
        if any(message in text for message in MESSAGES[:5]):
            raise error
        if next(answered) == min(stop_at, 274):
            raise KeyboardInterrupt
        return "Hm."

    with pytest.raises(KeyboardInterrupt):
        evaluate(bot, messages=MESSAGES, **QUICK)
    report = evaluate(bot, messages=MESSAGES, **QUICK)
    assert [(board.replies, board.failed) for board in report.boards.values()] == [(55, 5)] * 5
    assert len(list(Path("steerer-runs").iterdir())) == 1


SOURCE = """
def ask(text, model=None):
    if not next(allowed):
        raise KeyboardInterrupt
    return model or say()

def say():
    return "A"
"""


@pytest.mark.parametrize("change", ["argument", "edit", None])
def test_a_stopped_run_resumes_only_with_the_same_bot(change):
    def bot(source, allowed, model=None):
        exec(source, names := {"allowed": allowed, "__name__": "mine"})
        return partial(names["ask"], model=model)

    with pytest.raises(KeyboardInterrupt):
        evaluate(bot(SOURCE, iter([1, 1, 1, 0])), messages=MESSAGES[:2], **QUICK)
    source = SOURCE.replace('"A"', '"B"') if change == "edit" else SOURCE
    second = bot(source, itertools.repeat(1), "B" if change == "argument" else None)
    report = evaluate(second, messages=MESSAGES[:2], **QUICK)
    assert {t.text for own in report.trials.values() for t in own} == {"B" if change else "A"}
    assert report.calls == (10 if change else 11)


def test_both_kinds_bear_the_loss_to_a_flaky_bot():
    calls = itertools.count()

    def flaky(request):
        if next(calls) % 2:
            raise ConnectionError
        return "Hm."

    report = evaluate(Recorder(flaky), budget=200, **QUICK | {"questions": None})
    for known in (False, True):
        kind = [t for t in report.trials["instruction"] if bool(t.sample.expected) == known]
        assert 0.4 < sum(bool(trial.reply) for trial in kind) / len(kind) < 0.8


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_one_ctrl_c_ends_a_run_whose_api_is_silent(api):
    asked, over = threading.Event(), threading.Event()
    api.answer = lambda body: (asked.set(), over.wait(120), "Hm.")[-1]
    command = [sys.executable, "-m", "steerer", "eval", "--backend", "openai:any", "--no-tact"]
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background shell ignores it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        try:
            assert asked.wait(120)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            over.set()
        assert "Traceback" not in process.stderr.read()


@pytest.mark.parametrize("command", ["eval", "evolve", "train"])
def test_a_result_that_could_not_be_written_is_refused_first(api, command, capsys):
    Path("file").touch()
    assert main([command, "--backend", "openai:any", "--emotion", "joy", "--out", "file/out"]) == 2
    assert ("cannot write" in capsys.readouterr().err, api.bodies) == (True, [])
