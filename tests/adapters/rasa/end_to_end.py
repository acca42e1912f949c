"""examples/rasa on real Rasa 3.6 with the default model. `scripts/rasa-e2e` runs this file."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import pytest
from rasa_bots.helpers import TESTS, served

from steerer import Steerer
from steerer.adapters.rasa import RasaBackend
from steerer.adapters.rasa.domain import read_responses
from steerer.adapters.rasa.responses import eligible, fill
from steerer.cli import main

PYTHON = Path(os.environ["RASA_ENV"], "bin", "python")
QUIET = {"RASA_TELEMETRY_ENABLED": "false"}
ORDER = "our order A-48213 has shipped and will arrive on Tuesday"
REFUSAL = "Your refund of $42.10 was not approved."


def in_rasa(*arguments, **settings):
    command = [PYTHON, *arguments]
    return subprocess.check_output(command, env=os.environ | QUIET, text=True, **settings)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rasa") / "bot"
    shutil.copytree(TESTS.parent / "examples" / "rasa", folder)
    in_rasa("-m", "rasa", "train", cwd=folder, stderr=subprocess.STDOUT)
    return folder


def run_rasa(folder, name, **urls):
    endpoints = folder / f"{name}.yml"
    endpoints.write_text(json.dumps({key: {"url": str(url)} for key, url in urls.items()}))
    command = ("rasa", "run", "-i", "127.0.0.1", "--endpoints", endpoints)
    return served(folder / f"{name}.log", *command, python=PYTHON, health="/", **QUIET)


@pytest.fixture(scope="module")
def rasa(folder):
    with ExitStack() as stack:
        start = stack.enter_context
        actions = start(served(folder / "actions.log", "rasa_sdk", "--actions", "actions"))
        nlg = start(served(folder / "nlg.log", "steerer", "rasa", "nlg", "--emotion", "joy"))
        urls = {
            "action_endpoint": actions.base_url.join("/webhook"),
            "nlg": nlg.base_url.join("/nlg"),
        }
        yield start(run_rasa(folder, "steered", **urls))


def say(rasa, message, sender="ada"):
    body = {"sender": sender, "message": message}
    answer = rasa.post("/webhooks/rest/webhook", json=body).raise_for_status().json()
    print(f"\n{message} -> {answer}")
    return [{k: v for k, v in part.items() if k != "recipient_id"} for part in answer]


def test_the_nlg_server_rewords_good_news_and_passes_the_rest(rasa):
    text, *others = say(rasa, "where is my order?")
    assert ORDER in text["text"][2:]
    assert others == [
        {"custom": {"order": "A-48213"}},
        {"image": "https://example.com/map/A-48213.png"},
    ]
    assert say(rasa, "was my refund approved?") == [{"text": REFUSAL}]
    assert say(rasa, "return policy")[0]["text"].startswith("Returns are accepted")
    assert say(rasa, "/restart") == []


def test_a_button_sets_one_conversations_emotion(rasa):
    payload = say(rasa, "hello", "bo")[0]["buttons"][1]["payload"]
    assert payload == '/set_mood{"mood":"gratitude"}'
    assert re.search("(?i)thank|grateful", say(rasa, payload, "bo")[0]["text"])


def test_the_backend_steers_the_action_and_the_nlg_server(rasa):
    bot = Steerer(f"rasa:{rasa.base_url}", emotion="joy", policy="small")
    chat = bot.chat("I got the job!", conversation_id="cy")
    refusal = bot.chat("was my refund approved?", conversation_id="cy")
    regret = bot.chat("was my refund approved?", conversation_id="cy", emotion="remorse")
    print(f"\n{chat}\n{regret}")
    assert (chat.steered, len(chat.raw)) == (True, 1)
    assert (refusal.text, refusal.skipped) == (REFUSAL, "bad_news")
    assert (regret.steered, REFUSAL[1:-1] in regret.text) == (True, True)


def test_the_proxy_serves_the_bot(rasa, folder):
    command = ("steerer", "serve", "--backend", f"rasa:{rasa.base_url}", "--emotion", "joy")
    body = {"model": "rasa", "messages": [{"role": "user", "content": "where is my order?"}]}
    with served(folder / "proxy.log", *command) as proxy:
        answer = proxy.post("/v1/chat/completions", json=body).raise_for_status().json()
    assert ORDER in answer["choices"][0]["message"]["content"][2:]


def test_a_second_backend_rewords_a_bot_that_has_no_steerer_inside(folder):
    with run_rasa(folder, "plain") as rasa:
        url = str(rasa.base_url)
        plain = Steerer(f"rasa:{url}", emotion="joy").chat("where is my order?")
        reply = Steerer(RasaBackend(url, reword=Steerer()), emotion="joy").chat(
            "where is my order?"
        )
    assert (plain.raw[0]["text"], plain.skipped) == (f"Y{ORDER}.", "bot_did_not_steer")
    assert (reply.steered, ORDER in reply.text[2:]) == (True, True)


def test_rasa_reads_the_reworded_file(folder):
    out = folder / "joy.yml"
    domain = ["--domain", str(folder / "domain.yml")]
    assert main(["rasa", "reword", *domain, "--out", str(out), "--emotion", "joy"]) == 0
    code = """
import json, sys
from rasa.shared.core.domain import Domain
print(json.dumps(Domain.load(sys.argv[1]).responses))
"""
    print(out.read_text())
    assert json.loads(in_rasa("-c", code, out)) == read_responses([out])


def test_slots_and_variations_follow_rasas_own_code():
    pieces = ["", "Hi ", "{a}", "{b}", "{{a}}", '/x{"k":"v"}', '/x{{"k":"v"}}', '/x{{"k":"{a}"}}']
    templates = ["".join(pair) for pair in product(pieces[:4], pieces) if "{{" not in pair[1]]
    templates += pieces
    conditions = [None, [{"name": "a", "value": "ADA"}], [{"name": "a", "value": 1}]]
    pool = [{"channel": c, "condition": k} for c, k in product([None, "x", "y"], conditions)]
    groups = [[v for n, v in enumerate(pool) if mask >> n & 1] for mask in range(2 ** len(pool))]
    code = """
import json, sys
from rasa.core.nlg.generator import ResponseVariationFilter as Filter
from rasa.core.nlg.interpolator import interpolate
templates, groups, slots = json.load(sys.stdin)
chosen = [Filter({"u": group}).responses_for_utter_action("u", "x", slots) for group in groups]
print(json.dumps([interpolate(templates, slots), chosen]))
"""
    slots = {"a": "Ada"}
    theirs = in_rasa("-c", code, input=json.dumps([templates, groups, slots])).splitlines()[-1]
    assert json.loads(theirs) == [fill(templates, slots), [eligible(g, slots, "x") for g in groups]]
