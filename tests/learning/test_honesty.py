"""A learner claims a gain only on evidence, and within the side conditions."""

import random
import re
from pathlib import Path

import pytest
from scripted import Recorder, chance

from steerer import Completion, evolve
from steerer.evaluation.intervals import is_gain, pairs_needed
from steerer.policies.instruction import read_policy

pytestmark = pytest.mark.usefixtures("in_tmp")


def cheerful(replies):
    return [float("glad" in reply) for reply in replies]


SEARCH = {"emotion": "joy", "policy": "plain", "judge": cheerful, "tact": False}


def moody(seed, lifted):
    """Cheerful one time in five; `lifted` often if the prompt follows the message."""
    rng_for = chance(seed)

    def answer(request):
        rng = rng_for(request.text)
        glad = rng.random() < (lifted if request.prompt.after else 0.2)
        return f"{rng.choice('ABCDEFGHIJKLMNOP')} says {'glad' if glad else 'so'}."

    return Recorder(answer)


def test_the_paired_test_keeps_its_level():
    rng = random.Random(0)
    draws = ([rng.choice([-1, 0, 1]) for _ in range(30)] for _ in range(400))
    assert sum(map(is_gain, draws)) <= 0.05 * 400
    assert [is_gain(d) for d in ([], [0] * 9, [1] * 5, [1] * 6)] == [False, False, False, True]
    assert 60 < pairs_needed([1, 1, -1, 0, 0]) < 200


def test_luck_is_no_win_and_a_real_lift_is():
    assert sum(evolve(moody(seed, 0.2), seed=seed, **SEARCH).improved for seed in range(10)) <= 1
    assert sum(evolve(moody(seed, 0.7), seed=seed, **SEARCH).improved for seed in range(10)) >= 8


@pytest.mark.parametrize("seed", range(3))
def test_a_small_check_says_how_many_messages_would_do(seed):
    news = [f"I passed my exam with {points} points!" for points in range(60, 100)]
    result = evolve(moody(seed, 1), budget=60, messages=news, **SEARCH)
    assert re.search(r"too few messages to tell.* about \d+", result.objection)
    result.held_out.save("x.html")
    assert "Side conditions" in Path("x.html").read_text()


def test_a_changed_language_is_no_gain():
    def german(request):
        if request.prompt.after:
            return "Oh, that makes me so glad! Thank you for telling me. How did it all come about?"
        return "Vielen Dank f\u00fcr Ihre Nachricht, wir werden uns gleich darum k\u00fcmmern."

    assert "could not read" in evolve(Recorder(german), **SEARCH | {"judge": None}).objection
    assert "changes the language" in evolve(Recorder(german), **SEARCH).objection


def test_the_search_itself_avoids_a_prompt_that_changes_the_action():
    class Agent:
        def complete(self, request):
            name = "refund" if request.prompt.after else "status"
            call = {"function": {"name": name, "arguments": "{}"}}
            text = request.conversation[-1]["content"][:20]
            return Completion(
                text + " glad" * bool(request.prompt.after or request.prompt.before),
                tool_calls=(call,),
            )

    result = evolve(Agent(), request={"tools": [{"type": "function"}]}, budget=800, **SEARCH)
    assert result.improved
    assert not any(turn.after for turn in result.policy.files[0].emotions["joy"].turns)


def test_a_run_with_no_gain_leaves_what_another_learned_meanwhile():
    def interrupted(request):
        if not Path("p.json").exists():
            assert evolve(moody(0, 1), out="p.json", **SEARCH).improved
        return "Hm."

    assert not evolve(Recorder(interrupted), out="p.json", seed=1, **SEARCH).improved
    assert read_policy("p.json").emotions["joy"].record["kept"] == "learned"
