import asyncio
import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from calls import every_call
from scripted import Recorder, broken

from steerer import (
    EMOTIONS,
    BackendError,
    BatchError,
    Completion,
    Condition,
    InputError,
    Steerer,
)
from steerer.policies import Instruction


async def async_upper(text):
    await asyncio.sleep(0)
    return text.upper()


class AsyncOnly:
    async def acomplete(self, request):
        return request.text.upper()


class Streams:
    def complete(self, request):
        return request.text.upper()

    def stream(self, request):
        yield from request.text.upper()


class AsyncStreams(AsyncOnly):
    async def astream(self, request):
        for letter in request.text.upper():
            yield letter


@every_call
@pytest.mark.parametrize(
    "backend",
    [
        str.upper,
        async_upper,
        lambda text: async_upper(text),
        AsyncOnly(),
        Streams(),
        AsyncStreams(),
    ],
)
def test_every_backend_serves_every_call(call, backend):
    bot = Steerer(backend, emotion="joy", policy=Instruction("Show {emotion}.", "after"))
    assert call(bot, "Hi") == "HI\n\nSHOW JOY."


@every_call
@pytest.mark.parametrize("place", ["system", "before", "after"])
def test_the_callers_messages_never_change(call, place):
    history = [
        {"role": "developer", "content": "Be brief.", "extra": 1},
        {"role": "user", "content": "One"},
        {"role": "assistant", "content": "Two"},
        {"role": "user", "content": [{"type": "text", "text": "Three"}]},
    ]
    original, backend = copy.deepcopy(history), Recorder()
    bot = Steerer(backend, emotion="joy", policy=Instruction("Show {emotion}.", place))
    call(bot, history)
    call(bot, history)
    first, second = (request.messages for request in backend.requests)
    assert history == original
    assert first == second
    assert repr(first).count("Show joy.") == 1
    assert (first[0]["role"], first[0]["extra"]) == ("developer", 1)
    assert first[0]["content"].startswith("Be brief.")
    assert first[1:3] == original[1:3]


@every_call
@pytest.mark.parametrize("policy", ["general", "small", "human-0", Instruction("Be glad.")])
def test_a_bot_that_repeats_its_input_does_not_show_the_prompt(call, policy):
    assert (
        call(Steerer(lambda text: text, emotion="joy", policy=policy), "I won!").strip() == "I won!"
    )


def test_sync_calls_work_inside_a_running_loop_and_inside_an_async_bot():
    inner = Steerer(async_upper)

    async def outer(text):
        return inner.chat(text).text

    async def notebook():
        bot = Steerer(outer)
        return bot.chat("a").text, list(bot.stream("b")), bot.batch(["c"])[0].text

    assert asyncio.run(notebook()) == ("A", ["B"], "C")


def test_a_sync_bot_does_not_block_the_loop():
    released = threading.Event()

    async def main():
        answer = asyncio.create_task(Steerer(lambda text: str(released.wait(30))).achat("Hi"))
        await asyncio.sleep(0.01)
        released.set()
        return (await answer).text

    assert asyncio.run(main()) == "True"


def test_reply_fields():
    reply = Steerer(Recorder(), emotion="joy").chat("Hi")
    assert (str(reply), reply.steered, reply.skipped) == ("Fine.", True, None)
    assert (reply.blocked, reply.score, reply.finish_reason) == (False, None, "stop")
    assert "joy" in reply.prompt
    assert reply.usage.output_tokens == 1


@pytest.mark.parametrize(
    ("settings", "options", "reason"),
    [
        ({}, {}, "no_condition"),
        ({"emotion": "joy"}, {"emotion": None}, "no_condition"),
        ({"emotion": "joy", "policy": "none"}, {}, "no_prompt"),
        ({"emotion": "joy"}, {"response_format": {"type": "json_object"}}, "structured_output"),
        ({"emotion": "joy"}, {"tool_choice": "required"}, "forced_tool_call"),
        ({"emotion": "joy"}, {"tool_choice": {"type": "function"}}, "forced_tool_call"),
    ],
)
def test_unsteered_replies_say_why(settings, options, reason):
    backend = Recorder()
    reply = Steerer(backend, **settings).chat("Hi", **options)
    assert (reply.steered, reply.skipped, reply.prompt) == (False, reason, None)
    assert backend.requests[0].text == "Hi"


def test_a_call_changes_only_the_parts_that_it_names():
    backend = Recorder()
    bot = Steerer(backend, emotion="Happy", topic="sports", condition="formal")
    prompt = bot.chat("Hi", emotion=" SAD ").prompt
    bot.chat("Hi")
    assert [request.condition for request in backend.requests] == [
        Condition("sadness", "sports", "formal"),
        Condition("joy", "sports", "formal"),
    ]
    assert all(word in prompt for word in ("sad", "sports", "formal"))


def test_threads_share_a_steerer():
    bot = Steerer(Recorder(lambda request: request.condition.emotion))
    with ThreadPoolExecutor(8) as pool:
        said = list(pool.map(lambda emotion: bot.chat("Hi", emotion=emotion).text, EMOTIONS))
    assert said == list(EMOTIONS)
    assert len(said) == 27


def test_a_function_gets_the_options_that_it_names_and_the_whole_conversation():
    seen = []

    def function(text, max_tokens=0, conversation_id=None):
        seen.append((text, max_tokens, conversation_id))
        return "ok"

    turns = [("system", "S"), ("user", "A"), ("assistant", "B"), ("user", "C")]
    history = [{"role": role, "content": text} for role, text in turns]
    Steerer(function, options={"max_tokens": 3}).chat(history, top_p=1, conversation_id="42")
    assert seen == [("S\n\nUser: A\nAssistant: B\nUser: C\nAssistant:", 3, "42")]


def test_stopping_a_stream_closes_the_bots():
    closed = threading.Semaphore(0)

    class Endless(Streams):
        def stream(self, request):
            try:
                while True:
                    yield "la"
            finally:
                closed.release()

    async def leave():
        async with Steerer(Endless()).astream("Hi") as stream:
            await anext(stream)

    for _ in Steerer(Endless()).stream("Hi"):
        break
    assert closed.acquire(blocking=False)
    asyncio.run(leave())
    assert closed.acquire(timeout=30)


def test_a_stream_ends_with_its_reply():
    class Counts(Streams):
        def stream(self, request):
            yield from ("a", "b", Completion("ab", "length"))

    stream = Steerer(Counts(), emotion="joy").stream("Hi")
    with pytest.raises(InputError, match="not ended"):
        _ = stream.reply
    assert list(stream) == ["a", "b"]
    assert (stream.reply.text, stream.reply.finish_reason) == ("ab", "length")


def test_a_failed_item_does_not_lose_the_rest_of_a_batch():
    with pytest.raises(BatchError, match="1 of 3 calls failed; item 2") as caught:
        Steerer(lambda text: str(1 / int(text))).batch(["1", "0", "2"])
    first, second, third = caught.value.results
    assert (first.text, type(second), third.text) == ("1.0", BackendError, "0.5")


@every_call
def test_a_bots_exception_is_named_without_the_message(call):
    with pytest.raises(BackendError, match=r"broken raised KeyError at scripted.py:\d+$") as caught:
        call(Steerer(broken), "my secret")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("act", "says"),
    [
        (lambda: Steerer(str, emotion="hapy"), "the nearest are joy"),
        (lambda: Steerer(str.upper, topic="x" * 201), "longer than 200"),
        (lambda: Steerer(str.upper, emotion=["joy"]), "must be a string"),
        (lambda: Steerer("gpt"), "hf:NAME_OR_FOLDER"),
        (lambda: Steerer(Recorder), "pass an instance"),
        (lambda: Steerer(3), "not int"),
        (lambda: Steerer("py:scripted:absent"), "no attribute 'absent'"),
        (lambda: Steerer(str.upper).chat(" \n"), "the message is empty"),
        (lambda: Steerer(str.upper).stream([]), "no message with the role 'user'"),
        (lambda: Steerer(str.upper).chat(None), "not NoneType"),
        (lambda: Steerer(str.upper).chat(["Hi"]), "message 1 is a str"),
        (lambda: Steerer(str.upper).chat([{"role": "me", "content": "Hi"}]), "needs a 'role'"),
        (lambda: Steerer(str.upper).chat([{"role": "user"}]), "needs a 'content'"),
        (lambda: Steerer(str.upper).batch("Hi"), "use chat"),
        (lambda: Steerer(str.upper).batch(["Hi", ""]), "item 2 of the batch"),
    ],
)
def test_bad_input_names_its_cause(act, says):
    with pytest.raises(InputError, match=says):
        act()
