import stat
import threading
import time
from dataclasses import dataclass

import pytest
from scripted import Recorder

from steerer import BackendError, Completion, Request, Usage
from steerer.evaluation import rollouts
from steerer.evaluation.ledger import Ledger
from steerer.evaluation.rollouts import Rollouts
from steerer.registry import resolve_backend
from steerer.types.errors import BudgetError
from steerer.types.messages import Prompt


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(rollouts, "FIRST_WAIT", 0.001)


@pytest.fixture
def engine(tmp_path):
    def engine(bot, budget=None, **settings):
        (ledger := Ledger(tmp_path / "run")).budget = budget
        return Rollouts(resolve_backend(bot), ledger, **settings)

    return engine


def asks(count, **options):
    return [Request([{"role": "user", "content": str(n)}], options=options) for n in range(count)]


def test_the_cache_is_private_and_keyed_by_backend_options_seed_and_sample(engine, tmp_path):
    bot = Recorder()
    first = engine(bot).batch(asks(3) * 2)
    assert engine(bot).batch(asks(3) * 2) == first
    assert len(bot.requests) == 3
    engine(bot).batch(asks(3, top_p=0.5))
    engine(bot, seed=1).batch(asks(3))
    (resampled := engine(bot)).sample = 1
    resampled.batch(asks(3))
    bot.name = "other"
    engine(bot).batch(asks(3))
    assert len(bot.requests) == resampled.ledger.calls == 15
    assert resampled.ledger.usage == Usage(15, 15)
    for path in (tmp_path / "run", *(tmp_path / "run").glob("calls.*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_every_attempt_is_charged_first_and_the_budget_is_hard(engine, api):
    seen = []

    def answer(body):
        seen.append(run.ledger.calls >= len(api.bodies))
        return "ok" if len(seen) % 3 == 0 else (429, {"error": {}}, {"retry-after": "0"})

    api.answer, run = answer, engine("openai:any", budget=25, concurrency=2)
    outcomes = run.batch(asks(30))
    assert len(api.bodies) == run.ledger.calls == 25
    assert all(seen)
    assert sum(isinstance(outcome, Completion) for outcome in outcomes) >= 7
    assert isinstance(outcomes[-1], BudgetError)
    assert "seed" not in api.bodies[0]


def test_concurrency_is_bounded(engine):
    inside, most, barrier = [], [], threading.Barrier(3, timeout=30)

    def bot(text):
        inside.append(text)
        most.append(len(inside))
        barrier.wait()
        time.sleep(0.005)
        inside.pop()
        return text

    assert [c.text for c in engine(bot, concurrency=3).batch(asks(9))] == list("012345678")
    assert max(most) == 3


def test_a_call_with_side_effects_is_not_repeated(engine):
    def flaky(request):
        if request.text == "1":
            raise ConnectionError
        return "ok"

    bot = Recorder(flaky)
    bot.repeatable = False
    assert isinstance(engine(bot).batch(asks(3))[1], BackendError)
    assert len(bot.requests) == 3


def test_a_wrong_key_stops_the_run_at_once(engine, api):
    api.answer = lambda body: (401, {"error": {}}, {})
    with pytest.raises(BackendError, match="OPENAI_API_KEY"):
        engine("openai:any", concurrency=1).batch(asks(500))
    assert len(api.bodies) == 1


def test_a_later_field_enters_the_key_only_where_it_is_set(engine):
    @dataclass(frozen=True)
    class Wider(Prompt):
        whisper: str = ""

    bot = Recorder()
    rollouts = engine(bot)
    for prompt in (Prompt("a"), Wider("a"), Wider("a", whisper="b"), Prompt("a", opening="b")):
        rollouts.complete(Request([{"role": "user", "content": "Hi"}], prompt=prompt))
    assert len(bot.requests) == 3
