"""A domain's responses: reading them, `steerer rasa nlg` and `steerer rasa reword`."""

import asyncio
import json

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rasa_bots.helpers import RICH, SHIPPED, served, tracker, user

from steerer import InputError, Steerer
from steerer.adapters.rasa import domain as domain_module
from steerer.adapters.rasa.domain import read_responses
from steerer.adapters.rasa.nlg import nlg_app
from steerer.adapters.rasa.responses import fill
from steerer.cli import main

STEERING = ["--backend", "py:rasa_bots.helpers:feeler", "--emotion", "joy"]
DOMAIN = """
responses:
  utter_order:
    - text: Your order {order} has shipped.
      buttons:
        - title: Yes
          payload: /inform{"device":"pc"}
      image: https://example.com/a.png
      custom: {card: {rows: [1, two]}}
  utter_refund:
    - text: Your refund of $42.10 was not approved
  utter_terms:
    - text: Your order has shipped.
      metadata: {rephrase: false}
  utter_total:
    - text: "Your total is ${PICTURES}."
  utter_paid:
    - text: "Your refund of ${PICTURES} has been approved."
  utter_picture:
    - image: ${PICTURES}/{order}.png
"""
VARIATIONS = """
responses:
  utter_pick:
    - {text: plain, id: a, metadata: {reword: false}}
    - {text: other, id: b}
    - {text: slack, channel: slack}
    - {text: vip, condition: [{type: slot, name: tier, value: VIP}]}
    - {text: slack gold, channel: slack, condition: [{type: slot, name: gold, value: true}]}
"""


@pytest.fixture(scope="module")
def domain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("domain")
    (folder / "more").mkdir()
    (folder / "main.yml").write_text(DOMAIN)
    (folder / "more" / "pick.yaml").write_text(VARIATIONS)
    (folder / "intents.yml").write_text("intents: [greet]")
    return folder


@pytest.fixture(scope="module")
def server(domain, tmp_path_factory):
    with served(
        tmp_path_factory.mktemp("nlg") / "log",
        *("steerer", "rasa", "nlg", "--domain", domain, *STEERING),
        STEERER_TOKEN="s3cret",
        PICTURES="https://example.com",
    ) as client:
        client.params = {"token": "s3cret"}
        yield client


def ask(server, name, state=None, channel="collector", **fields):
    body = {"response": name, "tracker": state or tracker(), "channel": {"name": channel}}
    return server.post("/nlg", content=json.dumps(body | fields)).raise_for_status().json()


def test_only_the_text_is_reworded(server):
    sent = ask(server, "utter_order", tracker(user("half an emoji \ud83d"), order="4417"))
    assert sent == {"text": f"I'm so happy! {SHIPPED}", **RICH}


def test_arguments_beat_slots_and_a_slot_sets_the_emotion(server):
    state = tracker(order="1", steerer_emotion="sad")
    sent = ask(server, "utter_order", state, arguments={"order": 4417})
    assert sent["text"] == f"I'm so sad. {SHIPPED}"


def test_a_receipt_joins_the_custom_payload_only_on_request(server):
    asked = user("Hi", metadata={"steerer": {"emotion": "sad", "receipt": True}})
    sent = ask(server, "utter_order", tracker(asked, order="4417"))
    assert sent["text"] == f"I'm so sad. {SHIPPED}"
    assert sent["custom"] == RICH["custom"] | {"steerer": {"skipped": None}}


def test_the_original_is_sent_when_the_backend_is_down(server):
    sent = ask(server, "utter_order", tracker(order="X503"))
    assert sent == {"text": "Your order X503 has shipped.", **RICH}
    log = server.log.read_text()
    assert ("ConnectionError" in log, "X503" in log, "s3cret" in log) == (True, False, False)


def test_bad_news_opt_outs_and_pictures_pass_and_an_unknown_name_sends_nothing(server):
    assert ask(server, "utter_refund") == {"text": "Your refund of $42.10 was not approved"}
    assert ask(server, "utter_terms")["text"] == "Your order has shipped."
    assert ask(server, "utter_picture", tracker(order=7)) == {"image": "https://example.com/7.png"}
    assert ask(server, "utter_restart") == {}


@pytest.mark.parametrize(
    ("channel", "slots", "variation", "texts"),
    [
        ("rest", {}, None, {"plain", "other"}),
        ("rest", {}, "b", {"other"}),
        ("rest", {"tier": "vip", "gold": True}, None, {"vip"}),
        ("slack", {"tier": "vip"}, None, {"slack"}),
        ("slack", {"gold": True}, "a", {"slack gold"}),
    ],
)
def test_variations_are_chosen_as_rasa_chooses(server, channel, slots, variation, texts):
    sent = (ask(server, "utter_pick", tracker(**slots), channel, id=variation) for _ in range(30))
    assert {response["text"] for response in sent} == texts


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"params": {"token": "wrong \u00e9"}}, 401),
        ({"headers": {"origin": "https://example.com"}}, 403),
        ({"content": "{"}, 400),
        ({"content": "[" * 100_000}, 400),
        ({"content": '{"response": "utter_order", "tracker": {"slots": 1}}'}, 400),
        ({"content": " " * 20_000_001}, 413),
    ],
)
def test_wrong_calls_are_refused(server, changes, status):
    call = {"content": '{"response": "utter_order"}'} | changes
    assert server.post("/nlg", **call).status_code == status


def test_a_slow_model_is_not_waited_for_and_a_reworded_text_is_remembered():
    answers = [None, "Hooray!"]

    async def model(text):
        return answers.pop(0) or await asyncio.Event().wait()

    async def three_calls():
        app = nlg_app(Steerer(model, emotion="joy"), {"utter_a": [{"text": SHIPPED}]}, timeout=1)
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as client:
            calls = (client.post("http://nlg/nlg", json={"response": "utter_a"}) for _ in range(3))
            return [(await call).json()["text"] for call in calls]

    assert asyncio.run(three_calls()) == [SHIPPED, f"Hooray! {SHIPPED}", f"Hooray! {SHIPPED}"]


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("Hi {name}, {none}", "Hi Ada, None"),
        ("Hi {name} and {unknown}", "Hi {name} and {unknown}"),
        ('/inform{{"who":"{name}"}}', '/inform{"who":"Ada"}'),
        ('/inform{"who":"{name}"}', '/inform{"who":"{name}"}'),
        ("{{name}}", "{name}"),
        ("{name.__class__}", "{name.__class__}"),
    ],
)
def test_slots_are_filled_as_rasa_fills_them(template, filled):
    assert fill(template, {"name": "Ada", "none": None}) == filled


@settings(max_examples=200, derandomize=True, deadline=None)
@given(text=st.text("{}ab\n0[] "), value=st.text("{}ab\\1"))
def test_a_slots_value_stays_text(text, value):
    escaped = text.replace("{", "{{").replace("}", "}}")
    assert fill([{"x": escaped + "{a}"}], {"a": value, "b": "no"}) == [{"x": text + value}]


def test_reword_writes_every_response_with_its_slots(domain, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PICTURES", "a secret")
    out = tmp_path / "joy.yml"
    command = ["rasa", "reword", "--domain", str(domain), "--out", str(out), *STEERING]
    assert main(command) == 0
    expected = read_responses([domain], expand=False)
    expected["utter_order"][0]["text"] = "I'm so happy! Your order {order} has shipped."
    expected["utter_paid"][0]["text"] = (
        "I'm so happy! Your refund of ${PICTURES} has been approved."
    )
    assert read_responses([out], expand=False) == expected
    assert read_responses([out])["utter_total"] == expected["utter_total"]
    assert "utter_refund: kept as it is (bad_news)" in capsys.readouterr().err
    out.write_text("reviewed")
    assert (main(command), out.read_text()) == (2, "reviewed")
    assert (main([*command, "--force"]), "a secret" in out.read_text()) == (0, False)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["reword", "--out", "domain.yml", "--force", *STEERING], 2, "the domain itself"),
        (["reword", "--out", "new.yml"], 2, "--emotion"),
        (["reword", "--out", "new.yml", *STEERING], 1, "no file was written"),
        (["nlg", "--domain", "missing.yml"], 2, "cannot read missing.yml"),
        (["nlg", "--host", "0.0.0.0"], 2, "--token"),
        (["nlg", "--timeout", "0"], 2, "--timeout"),
    ],
)
def test_commands_name_what_is_wrong(arguments, status, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "domain.yml").write_text("responses: {utter_a: [{text: X503 has shipped.}]}")
    assert main(["rasa", *arguments]) == status
    assert cause in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["domain.yml"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("responses: [", "not valid YAML"),
        ("responses: {utter_a: &a [*a]}", "b.yml"),
        ("responses: {utter_a: [{text: 5}]}", "responses.utter_a.0.text"),
        ("responses: {utter_a: [{text: !!python/name:os.system x}]}", "responses.utter_a.0.text"),
        ("responses: {utter_a: [{text: Bye}]}", "utter_a is defined both in"),
        ("a: &a [1,1,1,1,1]\nb: &b [*a,*a,*a,*a,*a]\nresponses: [*b,*b,*b,*b]", "more than 100 "),
    ],
)
def test_a_wrong_domain_is_refused(content, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(domain_module, "MAX_VALUES", 100)
    (tmp_path / "a.yml").write_text("responses: {utter_a: [{text: Hi}]}")
    (tmp_path / "b.yml").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_responses([tmp_path])
