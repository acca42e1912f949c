"""`RasaBackend` against a loopback server that speaks Rasa's REST channel."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from rasa_bots.helpers import RICH, SHIPPED, feeler, free_port, served

from steerer import BackendError, InputError, Steerer
from steerer.adapters.rasa import RasaBackend
from steerer.policies import Instruction


class Channel(BaseHTTPRequestHandler):
    def do_POST(self):
        rasa = self.server
        rasa.paths.append(self.path)
        rasa.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(rasa.status)
        self.end_headers()
        answer = rasa.answer
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def rasa():
    with ThreadingHTTPServer(("127.0.0.1", 0), Channel) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.paths, server.bodies, server.status = [], [], 200
        server.answer = [{"recipient_id": "x", "text": SHIPPED}]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def steered(rasa, **settings):
    policy = Instruction("Feel {emotion}.", "before")
    return Steerer(RasaBackend(rasa.url, **settings), emotion="joy", policy=policy)


def receipt(skipped, **custom):
    return {"recipient_id": "x", "custom": {"steerer": {"skipped": skipped}, **custom}}


def test_the_message_goes_unchanged_with_the_steering_in_its_metadata(rasa):
    history = [{"role": role, "content": role} for role in ("system", "user", "assistant")]
    reply = steered(rasa).chat(
        [*history, {"role": "user", "content": "Hi {0}"}],
        conversation_id="42",
        metadata={"page": "cart", "steerer": "forged"},
    )
    prompt = {"system": "", "before": "Feel joy.", "after": ""}
    order = {"emotion": "joy", "topic": None, "condition": None, "prompt": prompt, "receipt": True}
    assert rasa.bodies == [
        {"sender": "42", "message": "Hi {0}", "metadata": {"page": "cart", "steerer": order}}
    ]
    assert (reply.text, reply.skipped, reply.prompt) == (SHIPPED, "bot_did_not_steer", None)


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("", "/webhooks/rest/webhook"),
        ("/bot/?token=t", "/bot/webhooks/rest/webhook?token=t"),
        ("/webhooks/mine/webhook", "/webhooks/mine/webhook"),
    ],
)
def test_the_spec_takes_the_server_or_its_webhook(rasa, given, path):
    assert Steerer(f"rasa:{rasa.url}{given}").chat("Hi").text == SHIPPED
    assert rasa.paths == [path]


def test_no_sender_is_ever_shared(rasa):
    bot = steered(rasa)
    bot.batch(["Hi"] * 2)
    asyncio.run(bot.achat("Hi", conversation_id=""))
    assert list(bot.stream("Hi")) == [SHIPPED]
    assert len({body["sender"] for body in rasa.bodies}) == 4
    with pytest.raises(InputError, match="share"):
        bot.chat("Hi", conversation_id="default")


def test_several_messages_and_their_buttons_are_kept(rasa):
    rasa.answer = [{"text": "Hello"}, {"text": "On a PC?", **RICH}]
    reply = steered(rasa).chat("Hi")
    assert reply.raw == rasa.answer
    assert reply.text.splitlines() == [
        "Hello",
        "",
        "On a PC?",
        '1: Yes (/inform{"device":"pc"})',
        "Image: https://example.com/a.png",
        '{"card": {"rows": [1, "two"]}}',
    ]


@pytest.mark.parametrize("skipped", [None, "opted_out"])
def test_a_receipt_decides_steered_is_removed_and_prevents_rewording(rasa, skipped):
    rasa.answer = [{"text": SHIPPED}, receipt(skipped), receipt(skipped, card=1)]
    reply = steered(rasa, reword=feeler).chat("Hi")
    assert reply.skipped == skipped
    assert reply.raw == [{"text": SHIPPED}, {"recipient_id": "x", "custom": {"card": 1}}]


def test_a_second_backend_rewords_a_canned_turn_once(rasa):
    rasa.answer = [RICH, {"text": f"Done.\n\n{SHIPPED}", **RICH}, {"text": "Anything else?"}]
    reply = steered(rasa, reword=feeler).chat("Hi", emotion="sad")
    first = {"text": f"I'm so sad. Done.\n\n{SHIPPED}", **RICH}
    assert (reply.raw, reply.steered) == ([RICH, first, rasa.answer[2]], True)


@pytest.mark.parametrize(
    ("last", "skipped"),
    [("Your refund was not approved.", "bad_news"), ("Your code is X503.", "backend_failed")],
)
def test_bad_news_anywhere_or_a_failed_rewriter_leaves_the_turn_as_it_is(rasa, last, skipped):
    rasa.answer = [{"text": SHIPPED}, {"text": last}]
    reply = steered(rasa, reword=feeler).chat("Hi")
    assert (reply.raw, reply.skipped) == (rasa.answer, skipped)


@pytest.mark.parametrize("command", ["/restart", ' /inform{"device":"pc"}'])
def test_prepending_spares_commands(rasa, command):
    bot = steered(rasa, prepend=True)
    assert [bot.chat(text).skipped for text in ("Hi", command)] == [None, "command"]
    assert [body["message"] for body in rasa.bodies] == ["Feel joy.\n\nHi", command]
    assert rasa.bodies[0]["metadata"] == {}


@pytest.mark.parametrize(
    ("status", "answer", "cause"),
    [
        (200, [], "no message"),
        (200, [{"text": " "}, receipt(None)], "no message"),
        (200, b"<html>", "list of messages"),
        (200, ["hunter2"], "list of messages"),
        (200, [{"text": "Hi", "buttons": ["hunter2"]}], "list of messages"),
        (404, "hunter2", "credentials.yml"),
        (500, "hunter2", "status 500"),
    ],
)
def test_a_failure_is_an_error_and_is_not_repeated(rasa, status, answer, cause):
    rasa.status, rasa.answer = status, answer
    with pytest.raises(BackendError, match=cause) as caught:
        Steerer(f"rasa:{rasa.url}?token=hunter2").chat("hunter2")
    assert "hunter2" not in str(caught.value)
    assert len(rasa.bodies) == 1


def test_restart_may_answer_nothing(rasa):
    rasa.answer = []
    assert steered(rasa).chat("/restart").text == ""


def test_a_wrong_address_names_its_cause():
    with pytest.raises(InputError, match="needs a URL"):
        Steerer("rasa:localhost:5005")
    with pytest.raises(BackendError, match="is Rasa running"):
        Steerer(f"rasa:http://127.0.0.1:{free_port()}").chat("Hi")


def test_behind_the_proxy_conversations_stay_apart_and_buttons_arrive(rasa, tmp_path):
    rasa.answer = [{"text": "On a PC?", **RICH}]
    body = {"model": "rasa", "messages": [{"role": "user", "content": "Hi"}]}
    command = ("steerer", "serve", "--backend", f"rasa:{rasa.url}", "--emotion", "joy")
    with served(tmp_path / "log", *command) as proxy:
        plain = [proxy.post("/v1/chat/completions", json=body) for _ in range(2)]
        rasa.answer = [*rasa.answer, receipt(None)]
        named = proxy.post(
            "/v1/chat/completions", json=body, headers={"x-steerer-conversation": "7"}
        )
    first, second, third = (body["sender"] for body in rasa.bodies)
    assert (first != second, third) == (True, "7")
    assert '1: Yes (/inform{"device":"pc"})' in named.json()["choices"][0]["message"]["content"]
    assert plain[0].headers["x-steerer-skipped"] == "bot_did_not_steer"
    assert "x-steerer-skipped" not in named.headers
