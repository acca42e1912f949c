import asyncio
import threading
from pathlib import Path

import pytest
import tiny_models
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from proxy.rig import APIS, CHAT, Upstream, serving
from rasa_bots.helpers import tracker, user
from rasa_sdk import Tracker
from rasa_sdk.executor import CollectingDispatcher
from scripted import Recorder

from steerer import EMOTIONS, BackendError, PolicyError, Steerer
from steerer.adapters.rasa import SteerAction
from steerer.policies.bundled import GENERATOR
from steerer.policies.generator.file import Header, save
from steerer.policies.generator.model import Generator
from steerer.proxy import Proxy

MESSAGES = [f"I planted {number} roses today." for number in range(24)]


@pytest.fixture(scope="module")
def bundled():
    return Steerer(Recorder(), emotion="joy", policy="generator", tact=False)


@pytest.fixture
def tiny(tmp_path):
    header = Header(base=tiny_models.few_words(tmp_path / "base"), systems={"emotion": "Be kind."})
    save(tmp_path / "g", header, Generator(header).weights())
    return tmp_path / "g"


def test_the_bundled_generator_fits_its_prompt_to_the_condition_and_the_message(bundled):
    assert GENERATOR.stat().st_size < 10_000_000
    prompts = [reply.prompt for reply in bundled.batch(MESSAGES)]
    assert 2 < len(set(prompts)) < len(MESSAGES)
    assert prompts[0] == bundled.chat(MESSAGES[0]).prompt
    assert "full answer" in bundled.chat("Where is Lima?").prompt
    assert "full answer" not in prompts[0]
    assert "knitting" in bundled.chat("Hi there.", emotion=None, topic="knitting").prompt
    assert len({bundled.chat("Hi there.", emotion=emotion).prompt for emotion in EMOTIONS[:5]}) == 5


@settings(max_examples=15)
@given(
    text=st.text(st.characters(), min_size=1).filter(str.strip), times=st.sampled_from([1, 9999])
)
def test_a_prompt_is_bounded_and_the_system_message_never_varies(text, times, bundled):
    policy, message = bundled.turn.policy, [{"role": "user", "content": text * times}]
    prompt = policy.prompt(bundled.condition, message, 0)
    assert prompt.system == "You are a knowledgeable assistant. You always answer the question."
    assert len((prompt.before + prompt.after).split()) <= 40


@pytest.mark.parametrize("wire", APIS, ids=repr)
def test_behind_the_proxy(wire, bundled):
    upstream = Upstream()
    try:
        with serving(Proxy(upstream.url, emotion="joy", policy="generator")) as root:
            wire.call(wire.client(root), False, wire.request(MESSAGES[0], "Be brief."))
    finally:
        upstream.close()
    body = upstream.seen[0].body
    assert "roses" not in wire.system(body)
    if wire is CHAT:
        assert body["messages"][-1]["content"].endswith(bundled.chat(MESSAGES[0]).prompt[-30:])
    assert wire.system(body).removeprefix("Be brief.")


def test_in_a_rasa_action(bundled):
    class Chat(SteerAction):
        def name(self):
            return "chat"

        def make_steerer(self):
            return Steerer(lambda text: text.upper(), emotion="joy", policy="generator")

    out = CollectingDispatcher()
    asyncio.run(Chat().run(out, Tracker.from_dict(tracker(user(MESSAGES[0]))), {}))
    assert out.messages[0]["text"].endswith(bundled.chat(MESSAGES[0]).prompt[-30:].upper())


def test_concurrent_requests_share_passes_and_leave_the_event_loop_free(tiny, monkeypatch):
    sizes, all_asked, write = [], threading.Event(), Generator.write

    def held(self, contexts, *more):
        assert all_asked.wait(30)
        sizes.append(len(contexts))
        return write(self, contexts, *more)

    bot = Steerer(Recorder(), emotion="joy", policy=tiny, tact=False)
    alone = [bot.chat(message).prompt for message in MESSAGES]
    monkeypatch.setattr(Generator, "write", held)

    async def crowd():
        calls = [asyncio.create_task(bot.achat(message)) for message in MESSAGES]
        await asyncio.sleep(0.1)
        calls.pop().cancel()
        all_asked.set()
        return [reply.prompt for reply in await asyncio.gather(*calls)]

    assert asyncio.run(crowd()) == alone[:-1]
    assert len(sizes) <= 2
    sizes.clear()
    assert [reply.prompt for reply in bot.batch(MESSAGES)] == alone
    assert len(sizes) < len(MESSAGES) / 2


def test_a_failure_names_no_message_and_the_next_call_works(tiny, monkeypatch):
    bot = Steerer(Recorder(), emotion="joy", policy=tiny)
    with monkeypatch.context() as patch:
        patch.setattr(Generator, "context", lambda self, shown, message: {}[message])
        with pytest.raises(BackendError, match="generator raised KeyError") as raised:
            bot.chat("secret")
    assert "secret" not in str(raised.value)
    assert bot.chat("Hi").steered


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda data: data[: len(data) // 2], "cannot read"),
        (lambda data: data.replace(b'version\\":1', b'version\\":2'), "upgrade steerer"),
        (lambda data: data.replace(b'rank\\":16', b'rank\\":32'), "do not fit"),
        (lambda data: data.replace(b'"steerer"', b'"another"'), "not those that steerer train"),
        (lambda data: data[:-4] + torch.tensor(torch.nan).numpy().tobytes(), "not numbers"),
    ],
)
def test_a_damaged_file_gets_one_clear_line(tiny, damage, says):
    tiny.write_bytes(damage(tiny.read_bytes()))
    with pytest.raises(PolicyError, match=says):
        Steerer(Recorder(), policy=Path(tiny))
