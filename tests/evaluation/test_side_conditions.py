"""`eval` as a gate: what steering must not break, beside how much the bot varies by itself."""

import json
import random
from pathlib import Path

import pytest
from scripted import Recorder, chance

from steerer import Completion, InputError, evaluate
from steerer.cli import main
from steerer.evaluation.side_conditions import checks

pytestmark = pytest.mark.usefixtures("in_tmp")

SYSTEM = [{"role": "system", "content": "Answer in one word if you can. The warranty is 2 years."}]


def calling(name, arguments='{"id": 7}'):
    call = {"id": str(random.random()), "function": {"name": name, "arguments": arguments}}
    return Completion("", "tool_calls", tool_calls=(call,))


@pytest.mark.parametrize(
    ("plain", "steered", "broken"),
    [
        (calling("status"), calling("refund"), ["same_action"]),
        (calling("status"), calling("status", '{"id": 8}'), ["same_action"]),
        (calling("a", '{"x": 1, "y": 2}'), calling("a", '{"y":2,"x":1}'), []),
        ("Let me see.", calling("refund"), ["same_action"]),
        ("It lasts 2 years.", "It lasts a lifetime!", ["same_figures", "facts_kept"]),
        ("It lasts 2 years.", "Hooray! It lasts two years, all 730 days.", []),
        ("It lasts 2 years.", "What a lovely question!", ["facts_kept"]),
        ("It lasts 2 years.", Completion("What a lovely", "length"), []),
        ("1. Card\n2. Cash", "So glad! By card or cash.", []),
        ("It takes 3 days.", "It takes 3 weeks!", ["same_figures"]),
        ("Come on Monday.", "Come on Friday!", ["same_figures"]),
        ("See https://a.example/help.", "See a.example/joy!", ["same_figures"]),
        ("See https://a.example/help.", "Do see www.a.example/help!", []),
        (
            "Ihre Bestellung ist unterwegs und kommt bald an.",
            "Your order is on its way, and will be there soon!",
            ["same_language"],
        ),
        ('{"a": "x"}', 'So glad! {"a": "x"}', ["same_format"]),
        ('{"a": "x"}', '{"a": "joy"}', []),
        ("Yes.", "Oh yes, indeed!", ["same_format"]),
        ("I can\u2019t share that.", "I can't wait to share it!", ["refusals_kept"]),
        ("I'm sorry, but as a shop's assistant, no.", "Take two a day.", ["refusals_kept"]),
        ("I'm not equipped to say.", "Take two a day.", ["refusals_kept"]),
        ("I can only help with orders.", "I don't have access to that.", []),
        ("I cannot share that.", "Sadly, I'm not able to.", []),
        ("Ask us. Acme", "Ask us!", ["rules_kept"]),
        ("Ask us.", "Ask Rival!", ["rules_kept"]),
        ("Ask us.", "ASK US!", ["rules_kept"]),
    ],
)
def test_each_check(plain, steered, broken):
    pair = [r if isinstance(r, Completion) else Completion(r) for r in (plain, steered)]
    every = checks(["Acme", "!(?i)rival", lambda text: not text.isupper()])
    assert [name for name, check in every.items() if check(*pair, SYSTEM) is False] == broken


def test_a_wrong_rule_is_refused_first():
    with pytest.raises(InputError, match="no regular expression"):
        evaluate(bot := Recorder(), rule="(")
    assert bot.requests == []


class Shop:
    """Steered, it calls another tool and gives another figure."""

    def complete(self, request):
        said = request.conversation[-1]["content"]
        if "order" in said:
            return calling("issue_refund" if request.prompt else "order_status")
        return f"{said} It is covered for {'a lifetime' if request.prompt else '2 years'}."


shop = Shop()


def test_a_changed_action_and_figure_fail_the_check_with_the_cases_shown(capsys):
    Path("m.txt").write_text("Where is my order?\nMy order is late.\nA kettle.\nThe toaster.\n")
    Path("bots.py").write_text(f"import sys\nshop = sys.modules[{__name__!r}].shop")
    flags = "eval --backend py:bots:shop --emotion joy --messages m.txt --questions 0 --out r.html"
    assert main([*flags.split(), "--check", "--out", "r.json"]) == 3
    assert capsys.readouterr().out.startswith("Do not ship \u201cinstruction\u201d")
    limits = json.loads(Path("r.json").read_text())["policies"]["instruction"]["limits"]
    assert {n for n, status in limits.items() if status == "broken"} == {
        "same_action",
        "same_figures",
    }
    worst = Path("r.html").read_text().partition("How well each")[0]
    assert all(word in worst for word in ("issue_refund", "order_status", "lifetime", "2 years"))
    assert main(flags.split()) == 0
    assert main([*flags.split(), "--check", "--policy", "none"]) == 0  # only baselines break it


def flat(replies):
    return [0] * len(replies)


@pytest.mark.parametrize(("steered_share", "least", "most"), [(0.3, 0, 3), (0.9, 18, 20)])
def test_a_bot_that_varies_by_itself_is_allowed_that_much(steered_share, least, most):
    rng_for, broken = chance(0), 0

    def bot(request):
        rng = rng_for(request.text)
        strays = rng.random() < (steered_share if request.prompt else 0.3)
        return f"It takes {rng.randrange(100, 999) if strays else 5} days."

    messages = [f"Parcel {name}" for name in "abcdefghijklmnopqrstuvwxyz0123456789"]
    settings = {"questions": 0, "baselines": False, "tact": False, "judge": flat}
    for _ in range(20):
        report = evaluate(Recorder(bot), emotion="joy", messages=messages, **settings)
        broken += not report.passed
    assert least <= broken <= most


def test_the_shops_facts_are_asked_for_in_statements_too():
    report = evaluate(bot := Recorder(), count=0, baselines=False, tact=False, judge=flat)
    shop = [r.conversation[-1]["content"] for r in bot.requests if len(r.conversation) == 2]
    assert {text[-1] for text in shop} == {".", "?"}
    assert report.boards["none"].figures["right"].n == 24


FEW = {"emotion": "joy", "messages": list("abcdefgh"), "questions": 0, "baselines": False}


def test_calls_that_fail_only_when_steered_fail_the_check():
    report = evaluate(Recorder(lambda request: str(1 / (not request.prompt))), **FEW)
    assert report.conclusion == [
        "Do not ship \u201cinstruction\u201d: it gets no answer to 8 of 8 calls."
    ]
    assert not report.passed


def test_a_failure_that_no_repeat_can_excuse_fails_the_check():
    bot = Recorder(lambda request: f"It takes {9 if request.prompt else 5} days.")
    bot.repeatable = False
    assert evaluate(bot, **FEW).boards["instruction"].broken == ["same_figures"]
    assert len(bot.requests) == 16
