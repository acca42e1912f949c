"""Rasa Pro's conditions, templates, translations and built-in responses."""

import pytest
from scripted import Recorder
from starlette.testclient import TestClient

from steerer import Steerer
from steerer.adapters.rasa.domain import read_responses
from steerer.adapters.rasa.nlg import nlg_app

DOMAIN = """
responses:
  utter_offer:
    - {text: gold, condition: slots.vip and slots.n > 2}
    - {text: named, condition: "'{{ slots.name }}' = 'Ada'"}
    - {text: broken, condition: "slots.n >"}
    - {text: plain}
  utter_only_vips:
    - {text: gold, condition: slots.vip}
  utter_hello:
    - text: "Hello {{ name }}{% if slots.vip %}, dear {{ slots.name }}{% endif %}"
      metadata: {template: jinja}
  utter_escape:
    - {text: "{{ name.__class__.__mro__ }}", metadata: {template: jinja}}
  utter_bye:
    - text: Bye {name}
      translation: {de: "Tschüss {name}"}
      buttons:
        - {title: Stay, payload: /stay, translation: {de: {title: Bleiben}}}
  utter_cannot_handle:
    - text: Our own.
"""


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    (path := tmp_path_factory.mktemp("pro") / "domain.yml").write_text(DOMAIN)
    app = nlg_app(Steerer(Recorder(), tact=False), read_responses([path]))
    client = TestClient(app, base_url="http://localhost")

    def ask(name, stack=(), /, **slots):
        body = {"response": name, "tracker": {"slots": slots, "stack": list(stack)}}
        return client.post("/nlg", json=body).json()

    return ask


@pytest.mark.parametrize(
    ("slots", "text"),
    [
        ({"vip": True, "n": 3}, "gold"),
        ({"vip": True, "n": 2}, "plain"),
        ({"name": "Ada"}, "named"),
        ({"name": "Ada' or 'x"}, "plain"),
        ({}, "plain"),
    ],
)
def test_conditions_as_strings(ask, slots, text):
    assert ask("utter_offer", **slots)["text"] == text


def test_jinja_is_sandboxed_and_slots_stay_text(ask):
    assert ask("utter_hello", name="{{ 6 * 7 }}")["text"] == "Hello {{ 6 * 7 }}"
    assert ask("utter_hello", name="Ada", vip=True)["text"] == "Hello Ada, dear Ada"
    assert ask("utter_escape", name="Ada")["text"] == "{{ name.__class__.__mro__ }}"


def test_translations(ask):
    german = {"text": "Tschüss Ada", "buttons": [{"title": "Bleiben", "payload": "/stay"}]}
    assert ask("utter_bye", name="Ada", language="de") == german
    assert ask("utter_bye", name="Ada", language="fr")["text"] == "Bye Ada"


def test_built_in_responses_read_the_stack_and_give_way_to_the_domains(ask):
    assert "transfer" in ask("utter_flow_cancelled_rasa", [{"canceled_name": "transfer"}])["text"]
    assert ask("utter_cannot_handle")["text"] == "Our own."
    assert ask("utter_only_vips") == ask("utter_internal_error_rasa") != {}
