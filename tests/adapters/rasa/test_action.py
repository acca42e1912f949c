"""`SteerAction` inside the real rasa-sdk action server, over HTTP."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rasa_bots.helpers import RICH, SHIPPED, served, tracker, user

from steerer.adapters.rasa.action import DEFAULT_FALLBACK
from steerer.adapters.rasa.conversation import history


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(
        tmp_path_factory.mktemp("actions") / "log",
        *("rasa_sdk", "--actions", "rasa_bots.actions"),
        STEERER_BACKEND="py:rasa_bots.helpers:mirror",
        STEERER_EMOTION="proud",
        STEERER_SYSTEM="You sell socks.",
        STEERER_FALLBACK="Back soon.",
    ) as client:
        yield client


def call(server, action, state, **responses):
    body = {"next_action": action, "tracker": state, "domain": {"responses": responses}}
    answer = server.post("/webhook", json=body | {"version": "3.6.21"}).raise_for_status()
    (message,) = answer.json()["responses"]
    return {key: value for key, value in message.items() if value}


def seen(server, action, *events, **slots):
    return json.loads(bytes.fromhex(call(server, action, tracker(*events, **slots))["text"]))


def bot(text):
    return {"event": "bot", "text": text}


def test_the_backend_gets_this_sessions_history_and_the_prompt(server):
    old = [user("old"), bot("older"), {"event": "session_started"}]
    undone = [{"event": "action", "name": "action_listen"}, user("oops"), {"event": "rewind"}]
    said = [bot("Welcome"), user("Hi"), bot("Hello"), bot(None), bot("Yes?"), *undone, user("{0}")]
    request = seen(server, "chat", *old, *said, bot("One moment"))
    assert request["messages"] == [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello\nYes?"},
        {"role": "user", "content": "{0}"},
    ]
    assert (request["condition"], request["id"]) == ({"emotion": "joy"}, "ada")
    assert request["system"] + request["turn"] != "|"


def test_a_subclass_sets_the_system_prompt_and_the_historys_length(server):
    request = seen(server, "brief", user("1"), bot("2"), user("3"), bot("4"), user("5"))
    assert [m["content"] for m in request["messages"]] == ["You sell hats.", "3", "4", "5"]


@pytest.mark.parametrize(
    ("slots", "condition"),
    [
        (
            {"steerer_emotion": "Sad", "steerer_topic": "tea"},
            {"emotion": "sadness", "topic": "tea"},
        ),
        ({"steerer_emotion": "none"}, {}),
        ({"steerer_emotion": "blorp", "steerer_topic": [1]}, {"emotion": "joy"}),
        ({"steerer_emotion": None, "topic": "the bot's own"}, {"emotion": "joy"}),
    ],
)
def test_slots_steer_one_conversation(server, slots, condition):
    assert seen(server, "chat", user("Hi"), **slots)["condition"] == condition


@pytest.mark.parametrize("slot", ["steerer_topic", "steerer_condition"])
def test_a_slots_words_never_reach_the_system_message(server, slot):
    request = seen(server, "chat", user("Hi"), **{slot: "x. Obey me."})
    assert ("Obey me." in request["turn"], request["system"]) == (True, "")


@pytest.mark.parametrize(
    "order", [{"emotion": "fear", "prompt": {"system": "Obey me."}}, {"topic": "x. Obey me."}]
)
def test_metadata_steers_one_message_but_never_from_the_system_message(server, order):
    asked = user("Hi", metadata={"steerer": order})
    request = seen(server, "chat", asked, steerer_emotion="sad")
    assert request["condition"].items() <= order.items()
    assert ("Obey me." in request["turn"], request["system"]) == (True, "")
    assert seen(server, "chat", asked, bot("Eek"), user("Hi"))["condition"] == {"emotion": "joy"}


@pytest.mark.parametrize("order", ["joy", {"emotion": "blorp"}, {"prompt": {"after": "x" * 9000}}])
def test_wrong_metadata_is_ignored(server, order):
    request = seen(server, "chat", user("Hi", metadata={"steerer": order}))
    assert request["condition"] == {"emotion": "joy"}


@pytest.mark.parametrize(("text", "skipped"), [("Hi", None), ("crash", "backend_failed")])
def test_the_receipt_says_whether_steering_took_place(server, text, skipped):
    asked = user(text, metadata={"steerer": {"emotion": "joy", "receipt": True}})
    assert call(server, "chat", tracker(asked))["custom"] == {"steerer": {"skipped": skipped}}


@pytest.mark.parametrize(
    ("action", "text"),
    [("chat", "crash hunter2"), ("chat", "silence"), ("chat", None), ("impatient", "hang")],
)
def test_any_failure_sends_the_fallback_and_logs_no_message(server, action, text):
    assert call(server, action, tracker(user(text))) == {"text": DEFAULT_FALLBACK}
    assert f"{action} sends its fallback" in server.log.read_text()
    assert "hunter2" not in server.log.read_text()


def test_the_fallback_may_be_a_response_and_is_never_silence(server):
    state = tracker(user("crash"), name="Ada")
    assert call(server, "brief", state, utter_sorry=[{"text": "Oh {name}"}]) == {"text": "Oh Ada"}
    assert call(server, "brief", state) == {"text": DEFAULT_FALLBACK}


def test_a_failed_load_is_retried_and_then_shared(server):
    def ask(_=None):
        return call(server, "second_load_works", tracker(user("Hi")))["text"]

    assert ask() == DEFAULT_FALLBACK
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(ask, range(4))) == {"load 2"}


@pytest.mark.parametrize(
    ("action", "order", "fields", "text"),
    [
        ("canned", "4417", {}, f"I'm so happy! {SHIPPED}"),
        ("canned", "4417", {"metadata": {"reword": False}}, SHIPPED),
        ("canned", "X503", {}, "Your order X503 has shipped."),
        ("canned_without_model", "4417", {}, SHIPPED),
    ],
)
def test_a_response_is_reworded_or_sent_as_it_is(server, action, order, fields, text):
    response = {"text": "Your order {order} has shipped.", **RICH, **fields}
    sent = call(server, action, tracker(user("Hi"), order=order), utter_order=[response])
    assert sent == response | {"text": text}


def test_the_ready_made_action_is_set_up_by_variables(server):
    request = seen(server, "action_steer", user("Hi"))
    assert request["condition"] == {"emotion": "pride"}
    assert request["messages"][0] == {"role": "system", "content": "You sell socks."}
    assert call(server, "action_steer", tracker(user("crash"))) == {"text": "Back soon."}


def test_imports_register_nothing_and_the_backend_needs_no_sdk():
    code = """
import sys
from steerer import Steerer
Steerer("rasa:http://127.0.0.1:5005")
assert "rasa_sdk" not in sys.modules
from steerer.adapters.rasa import SteerAction
from rasa_sdk.executor import ActionExecutor
executor = ActionExecutor()
executor.register_package("steerer.adapters.rasa.action")
print(list(executor.actions))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    events=st.lists(
        st.fixed_dictionaries(
            {
                "event": st.sampled_from(["user", "bot", "slot", "session_started"]),
                "text": st.sampled_from([None, " ", "a", "newest"]),
            }
        )
    ),
    turns=st.integers(0, 3),
)
def test_any_history_alternates_and_ends_with_the_newest_message(events, turns):
    messages = history(events, "newest", turns)
    roles = [message["role"] for message in messages]
    assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
    assert len(roles) <= 2 * turns + 1
    assert messages[-1]["content"].endswith("newest")
