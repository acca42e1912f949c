"""The recipes in examples/ do what they say."""

import runpy
from pathlib import Path

import pytest
from proxy.rig import CHAT, WORDS, whole

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(upstream, monkeypatch, clean_environment):
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    monkeypatch.setenv("OPENAI_MODEL", "any")
    return lambda name: runpy.run_path(str(EXAMPLES / name))


def test_the_support_bot_calls_its_tool_and_is_steered(run, upstream, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    function = {"name": "order_status", "arguments": '{"order": "4417"}'}
    calling = CHAT.whole(None)
    calling["choices"][0]["message"]["tool_calls"] = [
        {"id": "call_1", "type": "function", "function": function}
    ]
    upstream.scripts = [whole(calling), whole(CHAT.whole("It comes on Friday."))]
    own = run("support_bot.py")["messages"]
    assert capsys.readouterr().out == "It comes on Friday.\n"
    first, second = (seen.body["messages"] for seen in upstream.seen)
    assert first[0]["content"].startswith(own[0]["content"])
    assert second[:2] == first != own[:2]
    assert second[3] == {
        "role": "tool",
        "tool_call_id": "call_1",
        "content": "delayed until Friday",
    }


def test_each_character_keeps_its_own_talk_and_every_turn_is_steered(run, upstream):
    talks = run("game_characters.py")["talks"]
    sent = [seen.body["messages"] for seen in upstream.seen]
    own = [talks["Brann"][:2], talks["Brann"][:4], talks["Mira"][:2]]
    for steered, plain in zip(sent, own, strict=True):
        assert steered != plain
        assert steered[1:-1] == plain[1:-1]
        assert steered[0]["content"].startswith(plain[0]["content"])


@pytest.mark.parametrize("name", ["langchain", "pydantic_ai", "openai_agents"])
def test_a_framework_is_steered_in_sync_and_async_calls(name, run, upstream, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    run(f"with_{name}.py")
    assert capsys.readouterr().out.splitlines()[-2:] == ["".join(WORDS)] * 2
    assert [b"your own joy" in seen.raw for seen in upstream.seen] == [True, True]
