"""`Steerer.rewrite`: feeling is added, facts are not, and bad news gets no pleasure."""

import asyncio
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steerer import EMOTIONS, Completion, InputError, Steerer, Usage
from steerer.rewording import MAX_LENGTH, reword_all
from steerer.rewording.asking import openers
from steerer.rewording.facts import restate
from steerer.turn.drivers import run

SHIPPED = "Your order A-4417 for $42.10 was shipped to Maria on 3 May."
REFUSED = "Your refund of $42.10 was not approved"


class Model:
    def __init__(self, answer):
        self.answer, self.requests = answer, []

    def complete(self, request):
        self.requests.append(request)
        return self.answer


def rewrite(text, answer, emotion="joy", **options):
    return Steerer(Model(answer), emotion=emotion).rewrite(text, **options)


@pytest.mark.parametrize(
    ("original", "answer", "sent"),
    [
        (SHIPPED, "I'm so happy to help!", f"I'm so happy to help! {SHIPPED}"),
        (SHIPPED, '"I\u2019m so glad \U0001f389"', f"I'm so glad. {SHIPPED}"),
        (SHIPPED, f"I'm glad to say that y{SHIPPED[1:]}", None),
        (SHIPPED, f"Great news! {SHIPPED[:-1]}! I'm so happy for you.", None),
        (SHIPPED, "Glad to help with your order.", f"Glad to help with your order. {SHIPPED}"),
        (
            "Your claim was approved.\nSee https://example.com/A_b",
            "I'm glad your claim was approved. Hooray!",
            "I'm glad your claim was approved.\nSee https://example.com/A_b",
        ),
        ("AB12 has shipped.", "I'm glad that AB12 has shipped.", None),
        ("Maria has paid.", "I'm glad that Maria has paid.", None),
        ("{name}, it has shipped.", "Hooray!", "Hooray! {name}, it has shipped."),
        ("Hi! Which size?", "Glad to help you today.", "Hi! Which size? Glad to help you."),
        (SHIPPED, f"I'm glad that the{SHIPPED[4:]}", f"I'm glad that y{SHIPPED[1:]}"),
        ("Which size?", "Happy to help! Which size?", None),
    ],
)
def test_feeling_is_added_around_the_response(original, answer, sent):
    reply = rewrite(original, answer)
    assert (reply.text, reply.steered) == (sent or answer, True)
    assert "happy" in reply.prompt


@pytest.mark.parametrize(
    "change",
    [
        ("$42.10", "$42.70"),
        ("$42.10", "€42.10"),
        ("3 May", "3 June"),
        ("A-4417", "a-4417"),
        ("Maria", "Mario"),
        (" to Maria", ""),
        ("was shipped", "was not shipped"),
        ("was shipped", "was cancelled"),
        ("was shipped", "will be shipped"),
        ("to Maria", "by Maria"),
        ("Your", "My"),
        ("May.", "May?"),
        ("May.", "May, I hope."),
    ],
)
def test_a_changed_fact_gives_the_original(change):
    reply = rewrite(SHIPPED, "I'm so happy! " + SHIPPED.replace(*change))
    assert (reply.text, reply.skipped, reply.prompt) == (SHIPPED, "fact_check", None)


@pytest.mark.parametrize(
    "answer",
    [
        "I'm happy to give you 10% off!",
        "I'm so happy, it took two days!",
        "I'm glad it comes tomorrow.",
        "So happy for you, John!",
        "Happy to help at help.me",
        "I'm glad you get a free gift.",
        "Hooray, it's on us!",
        "I'm so happy, you can have it.",
        "I'm glad that your order is here.",
        "I'm happy to help with your refund.",
        "I'm sorry, I can't help with that.",
        "\u592a\u597d\u4e86",
        f"I wish y{SHIPPED[1:]}",
        f"I'm happy to {SHIPPED}",
        f"{SHIPPED} Shipping is on us!",
        "so happy " * 100,
        SHIPPED,
        "",
        Completion("I'm so happy to", finish_reason="length"),
    ],
)
def test_an_invention_a_hedge_or_no_feeling_gives_the_original(answer):
    reply = rewrite(SHIPPED, answer)
    assert (reply.text, reply.skipped) == (SHIPPED, "fact_check")


def test_an_instruction_does_not_become_an_offer():
    assert not rewrite(
        "Pay the $5 at the desk.", "I'm sad to pay the $5 at the desk.", "sad"
    ).steered


@pytest.mark.parametrize("emotion", ["joy", "excitement", "amusement", "gratitude", "relief"])
@pytest.mark.parametrize(
    "text",
    [
        REFUSED,
        "Your order has shipped, but it won\u2019t arrive in time.",
        "Your order has shipped. The van then rolled into a lake.",
        "The bailiffs come for your sofa on Friday.",
        "Your balance is -$20.",
        "Your order arrived, and it is horribly ruined.",
        "Your application is {status}.",
        "Your card is approved with a limit of $5.",
        "The earliest appointment is in 5 months.",
        "Please clear your desk by Friday.",
        "Your tax return shows $3,200 to pay",
        "Your order has shipped 😢",
        "We've had to lower your credit limit to £500.",
        "Your cake for Saturday will be with you bright and early on Monday!",
    ],
)
def test_bad_or_unclear_news_gets_no_pleasure_and_costs_no_call(text, emotion):
    model = Model("I'm so happy!")
    reply = Steerer(model, emotion=emotion).rewrite(text)
    assert (reply.text, model.requests) == (text, [])
    assert reply.skipped in ("bad_news", "unclear_news")


@pytest.mark.parametrize("steering", [{"emotion": "surprise"}, {"condition": "cheerful"}])
def test_no_other_condition_brings_pleasure_to_bad_news(steering):
    reply = Steerer(Model("Wow, how wonderful!"), **steering).rewrite(REFUSED)
    assert (reply.text, reply.skipped) == (REFUSED, "bad_news")


def test_a_model_that_sees_bad_news_may_refuse():
    reply = rewrite(SHIPPED, "No.")
    assert (reply.text, reply.skipped) == (SHIPPED, "bad_news")


def test_bad_news_may_be_regretted_with_its_refusal_intact():
    answer = "I'm so sorry that your refund of $42.10 was not approved."
    assert rewrite(REFUSED, answer, "remorse").text == answer[:-1]
    assert rewrite(REFUSED, answer.replace("not ", ""), "remorse").text == REFUSED


@pytest.mark.parametrize(
    ("text", "options", "skipped"),
    [
        (SHIPPED, {"emotion": None, "topic": "sports"}, "no_condition"),
        ("It has shipped. " * MAX_LENGTH, {}, "too_long"),
        ('/inform{"device":"pc"}', {}, "not_prose"),
        ('{"order": "shipped"}', {}, "not_prose"),
        ("Su reembolso fue rechazado.", {"emotion": "surprise"}, "not_english"),
        ("Konto gesperrt.", {}, "not_english"),
        ("Abgelehnt.", {}, "not_english"),
    ],
)
def test_what_cannot_be_reworded_is_returned_with_the_reason(text, options, skipped):
    model = Model("Wow!")
    reply = Steerer(model, emotion="joy").rewrite(text, **options)
    assert (reply.text, reply.skipped, model.requests) == (text, skipped, [])


def test_a_backend_that_is_down_gives_the_original(caplog):
    def down(text):
        raise ConnectionError(text)

    bot = Steerer(down, emotion="joy")
    for reply in (bot.rewrite(SHIPPED), asyncio.run(bot.arewrite(SHIPPED))):
        assert (reply.text, reply.skipped) == (SHIPPED, "backend_failed")
    assert "ConnectionError" in caplog.text
    assert "Maria" not in caplog.text


def test_the_backend_is_asked_once_with_the_options_and_its_usage_is_kept():
    model = Model(Completion("Here is $5!", usage=Usage(7, 3)))
    text = "Your {emotion} 5%s {0} has shipped."
    reply = Steerer(model, emotion="surprise").rewrite(text, max_tokens=9)
    (request,) = model.requests
    assert (request.options, reply.usage, reply.text) == ({"max_tokens": 9}, Usage(7, 3), text)
    assert text in request.text


def test_a_batch_keeps_its_order_and_survives_one_failure():
    def flaky(text):
        return None if "Maria" in text else "Hooray!"

    bot = Steerer(flaky, emotion="joy")
    texts = [SHIPPED, REFUSED, "It has shipped."]
    replies = run(reword_all(bot.turn, [bot.request(text) for text in texts]), bot.backend)
    assert [reply.text for reply in replies] == [SHIPPED, REFUSED, "Hooray! It has shipped."]


def test_a_conversation_is_refused():
    with pytest.raises(InputError, match="one response"):
        rewrite([{"role": "user", "content": "Hi"}] * 2, "Hooray!")


def test_every_emotion_has_openers_that_pass_the_check():
    assert openers().keys() == set(EMOTIONS)
    for starts in openers().values():
        assert len(starts) >= 4
        assert [start for start in starts if not restate(SHIPPED, f"{start} help.")] == []


FACTS = ["$42.10", "3", "May", "Maria", "not", "never", "A-17", "https://e.com/x", "{slot}", "two"]
WORDS = [*FACTS, "Your", "your", "order", "shipped", "I'm", "glad", "that", ".", "!", "?", "\n\n"]
texts = st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join)
feelings = st.sampled_from(["", "I'm glad that ", "I'm glad. ", " Hooray!", "not ", " 3"])


@settings(max_examples=250, derandomize=True, deadline=None)
@given(original=(texts | st.text(max_size=20)).filter(str.strip), data=st.data())
def test_whatever_the_model_says_the_response_survives_and_no_fact_is_added(original, data):
    middle = data.draw(st.just(original) | st.just("") | texts | st.text(max_size=20))
    restated = restate(original, data.draw(feelings) + middle + data.draw(feelings))
    if restated:
        assert original.strip()[1:].removesuffix(".") in restated.text
        assert restated.text.count("\n") == original.count("\n")
        for fact in [*map(re.escape, FACTS), r"\d", r"\?"]:
            pattern = rf"(?<![A-Za-z]){fact}(?![a-z])"
            assert len(re.findall(pattern, restated.text)) == len(re.findall(pattern, original))
