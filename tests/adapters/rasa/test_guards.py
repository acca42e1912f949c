"""The guards in the action and the NLG server."""

import asyncio

import httpx2
import pytest
from rasa_bots.helpers import SHIPPED, feeler, tracker, user
from rasa_sdk import Tracker
from rasa_sdk.executor import CollectingDispatcher
from scripted import Recorder
from starlette.testclient import TestClient

from steerer import Steerer
from steerer.adapters.rasa import SteerAction
from steerer.adapters.rasa.action import DEFAULT_FALLBACK
from steerer.adapters.rasa.nlg import nlg_app
from steerer.settings import FALLBACK

GRIEF = "My father died last night."
TAG = "<chatbot | joy> "
RESPONSES = {"utter_shipped": [{"text": SHIPPED}]}


def act(bot, *events, canned=None):
    class Action(SteerAction):
        response = canned

        def name(self):
            return "guarded"

        def make_steerer(self):
            return bot

    dispatcher, state = CollectingDispatcher(), Tracker.from_dict(tracker(*events))
    asyncio.run(Action().run(dispatcher, state, {"responses": RESPONSES}))
    return dispatcher.messages[0]["text"]


@pytest.fixture(params=["action", "nlg"])
def rewording(request):
    """Gives, for some settings, a function from a tracker's events to the response's text."""

    def rewording(**settings):
        bot = Steerer(feeler, **{"emotion": "joy"} | settings)
        if request.param == "action":
            return lambda *events: act(bot, *events, canned="utter_shipped")
        client = TestClient(nlg_app(bot, RESPONSES))
        return lambda *events: client.post(
            "/nlg", json={"response": "utter_shipped", "tracker": tracker(*events)}
        ).json()["text"]

    return rewording


def test_an_answer_is_tagged_unless_tact_stands_down():
    backend = Recorder()
    bot = Steerer(backend, emotion="joy", tag=True)
    earlier = {"event": "bot", "text": TAG + "Hello"}
    assert act(bot, user("Hi"), earlier, user("Nice day")) == TAG + "Fine."
    assert backend.requests[0].conversation[1]["content"] == "Hello"
    assert act(bot, user(GRIEF), earlier, user("Nice day")) == "Fine."


def test_an_unchecked_or_unsafe_answer_is_not_sent():
    assert act(Steerer(Recorder(), emotion="joy", safety=bool), user("Hi")) == FALLBACK
    assert act(Steerer(Recorder(), safety=lambda text: 1 / 0), user("Hi")) == DEFAULT_FALLBACK


def test_a_message_may_ask_for_the_fitting_emotion():
    backend, metadata = Recorder(), {"steerer": {"emotion": "auto"}}
    act(Steerer(backend), user("I am so angry, I hate this!", metadata=metadata))
    (request,) = backend.requests
    assert (request.condition.emotion, "auto" in str(request.prompt)) == ("caring", False)


def test_tact_keeps_a_response_as_it_is_even_if_its_rewording_is_remembered(rewording):
    say = rewording(tag=True)
    reworded = say(user("Where is my order?"))
    assert (reworded.startswith(TAG + "I'm so happy"), reworded.count(TAG)) == (True, 1)
    assert say(user(GRIEF)) == SHIPPED
    assert say(user(GRIEF), {"event": "bot", "text": "Oh"}, user("Where is my order?")) == SHIPPED


def test_auto_reads_the_user_and_not_the_response(rewording):
    say = rewording(emotion="auto", tag=True)
    assert say(user("Thank you so much!")).startswith(TAG)
    assert say(user("The bus leaves at nine.")) == SHIPPED
    assert Steerer(feeler, emotion="auto").rewrite(SHIPPED).skipped == "no_condition"


@pytest.mark.parametrize("safety", [lambda text: "happy" in text, lambda text: 1 / 0])
def test_an_unchecked_or_unsafe_rewording_gives_the_original(rewording, safety):
    assert rewording(safety=safety, tag=True)(user("Hi")) == SHIPPED


def test_the_nlg_server_refuses_a_foreign_host():
    app = nlg_app(Steerer(feeler), {}, allow_host=["Rasa.internal"])

    async def status(host):
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as client:
            call = {"json": {"response": "utter_default"}, "headers": {"host": host}}
            return (await client.post("http://127.0.0.1/nlg", **call)).status_code

    hosts = ("localhost:5056", "rasa.internal", "other.example")
    assert [asyncio.run(status(host)) for host in hosts] == [200, 200, 403]
