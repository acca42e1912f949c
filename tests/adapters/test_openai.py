import asyncio
import traceback

import openai
import pytest
from calls import every_call
from mock_api import chunk, closed_port

from steerer import BackendError, InputError, Steerer, Usage
from steerer.adapters.openai import OpenAIBackend

CLIENTS = [lambda: None, openai.OpenAI, openai.AsyncOpenAI]


@every_call
@pytest.mark.parametrize("client", CLIENTS)
def test_only_what_the_caller_set_is_sent(api, call, client):
    api.answer = lambda body: "Héllo there, friend"
    bot = Steerer(OpenAIBackend("any", client=client()), emotion="joy")
    assert call(bot, "Hi", temperature=0.2, novel={"a": 1}) == "Héllo there, friend"
    (body,) = api.bodies
    assert body.keys() - {"stream"} == {"model", "messages", "temperature", "novel"}
    assert "joy" in repr(body["messages"])
    assert api.headers[0]["authorization"] == "Bearer sk-test-0123456789abcdef"


def test_usage_and_the_sdks_own_objects(api):
    bot = Steerer("openai:any", emotion="joy")
    reply, stream = bot.chat("Hi"), bot.stream("Hi")
    assert len(list(stream)) > 1
    assert reply.usage == stream.reply.usage == Usage(11, 7)
    user = {"role": "user", "content": "Hi"}
    bot.chat([user, reply.raw.choices[0].message, user])
    assert {"role": "assistant", "content": reply.text} in api.bodies[-1]["messages"]


def test_one_steerer_serves_one_event_loop_after_another(api):
    bot = Steerer("openai:any")
    assert asyncio.run(bot.achat("Hi")).text == asyncio.run(bot.achat("Hi")).text != ""


def test_streamed_tool_calls_are_gathered(api):
    start = {"index": 0, "id": "c1", "function": {"name": "find", "arguments": '{"a"'}}
    rest = {"index": 0, "function": {"arguments": ": 1}"}}
    api.answer = lambda body: [
        chunk({"tool_calls": [start]}),
        chunk({"tool_calls": [rest]}, "tool_calls"),
    ]
    stream = Steerer("openai:any", emotion="joy").stream("Hi")
    assert list(stream) == []
    assert stream.reply.tool_calls[0]["function"] == {"name": "find", "arguments": '{"a": 1}'}


def test_a_stream_that_is_cut_off_is_an_error(api):
    api.answer = lambda body: [chunk({"content": "Half"})]
    with pytest.raises(BackendError, match="ended before the reply"):
        list(Steerer("openai:any").stream("Hi"))


@pytest.mark.parametrize(
    ("status", "message", "says"),
    [
        (401, "Incorrect key sk-test-***cdef", "401: bad: check OPENAI_API_KEY"),
        (400, "temperature is not supported", "400: temperature is not supported"),
        (400, "could not parse 'Zebulon Quist owes'", "400: bad$"),
        (429, "Slow down", "429: Slow down"),
    ],
)
def test_errors_name_the_cause_but_no_key_or_message(api, status, message, says):
    api.answer = lambda body: (status, {"error": {"message": message, "code": "bad"}}, {})
    bot, text = Steerer(OpenAIBackend("any").without_retries()), "Zebulon Quist owes me money"
    with pytest.raises(BackendError, match=says) as caught:
        bot.chat(text)
    shown = "".join(traceback.format_exception(caught.value))
    assert "Zebulon" not in shown
    assert "sk-test" not in shown
    assert (caught.value.transient, len(api.bodies)) == (status == 429, 1)


def test_a_server_that_is_no_chat_api(api):
    api.answer = lambda body: (200, {"hello": 1}, {})
    with pytest.raises(BackendError, match="not with a chat completion"):
        Steerer("openai:any").chat("Hi")


def test_a_key_is_needed_only_for_openai_itself(monkeypatch):
    with pytest.raises(InputError, match="set OPENAI_API_KEY"):
        Steerer("openai:any")
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://me:hush@127.0.0.1:{closed_port()}/v1")
    with pytest.raises(BackendError, match=r"connection to http://127.0.0.1:\d+/v1 failed"):
        Steerer(OpenAIBackend("any").without_retries()).chat("Hi")
