"""What compatible servers and users' own bots really do, through the library."""

import asyncio
import sys

import pytest
from mock_api import chunk
from scripted import Recorder

from steerer import BackendError, Steerer
from steerer.judges.classifier import BUNDLED, TrainedJudge


def both_ways(bot):
    yield lambda: bot.chat("Hi")

    def streamed():
        with bot.stream("Hi") as stream:
            list(stream)
        return stream.reply

    yield streamed


def answers(api, message, deltas):
    whole = (200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}, {})
    api.answer = lambda body: (
        [*map(chunk, deltas), chunk({}, "stop")] if "stream" in body else whole
    )


@pytest.mark.parametrize("index", [{}, {"index": 0}], ids=str)
def test_two_streamed_calls_stay_two_with_what_must_be_sent_back(api, index):
    calls = [
        {
            "id": n,
            "type": "function",
            "function": {"name": n, "arguments": "{}"},
            "extra_content": 1,
        }
        for n in "ab"
    ]
    answers(api, {"tool_calls": calls}, [{"tool_calls": [call | index]} for call in calls])
    for call in both_ways(Steerer("openai:any", emotion="joy")):
        assert list(call().tool_calls) == calls


def test_content_in_parts(api):
    parts = [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "Yes"}]
    answers(api, {"content": parts}, [{"content": [part]} for part in parts])
    assert [call().text for call in both_ways(Steerer("openai:any", emotion="joy"))] == ["Yes"] * 2


@pytest.mark.parametrize("attempts", [1, 3])
def test_a_refusal_is_neither_tagged_nor_asked_for_again(api, attempts):
    answers(api, {"content": None, "refusal": "No."}, [{"refusal": "No."}])
    for call in both_ways(Steerer("openai:any", emotion="joy", tag=True, attempts=attempts)):
        reply = call()
        assert (reply.text, reply.skipped) == ("No.", "refusal")
    assert len(api.bodies) == 2


FAILED = {
    "message": {"content": "Par"},
    "finish_reason": "error",
    "error": {"message": "Overloaded"},
}


@pytest.mark.parametrize(
    ("status", "body", "transient"),
    [
        (200, {"error": {"code": 502, "message": "Overloaded"}}, True),
        (200, {"error": {"code": 402, "message": "Overloaded"}}, False),
        (200, {"choices": [FAILED]}, True),
        (400, [{"error": {"code": 400, "message": "Overloaded"}}], False),
        (422, {"detail": "Overloaded"}, False),
        (422, {"detail": [{"msg": "Overloaded"}]}, False),
        (400, {"error": "Overloaded"}, False),
    ],
)
def test_an_error_in_any_shape_gives_its_cause(api, status, body, transient):
    api.answer = lambda _: (status, body, {})
    with pytest.raises(BackendError, match="Overloaded") as caught:
        Steerer("openai:any", emotion="joy").chat("Hi")
    assert caught.value.transient == transient


def test_a_stream_that_ends_in_an_error_is_no_reply(api):
    api.answer = lambda body: [chunk({"content": "Par"}), chunk({}, "error")]
    with pytest.raises(BackendError, match="failed"):
        list(Steerer("openai:any", emotion="joy").stream("Hi"))


@pytest.mark.parametrize("failure", [lambda: next(iter(())), sys.exit], ids=["stop", "exit"])
def test_a_bot_that_stops_or_exits_is_an_error_and_later_calls_work(failure):
    def plain(text):
        return failure() if "fail" in text else "Yes"

    async def awaited(text):
        return plain(text)

    for bot in (Steerer(plain), Steerer(awaited)):
        calls = [bot.chat, lambda text, bot=bot: list(bot.stream(text))]
        for call in [*calls, lambda text, bot=bot: asyncio.run(bot.achat(text))]:
            with pytest.raises(BackendError):
                call("fail")
        assert bot.chat("Hi").text == "Yes"


@pytest.mark.parametrize("policy", ["general", "small"])
@pytest.mark.parametrize(
    ("system", "message"),
    [
        ("", "Name this chat. Output only the name."),
        ("", "What is the weather like? Answer in JSON."),
        ("You sort feedback. Always respond with valid JSON.", "I love my new kettle!"),
    ],
)
def test_what_a_program_reads_is_untouched(policy, system, message):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": message}]
    reply = Steerer(Recorder("Kettles"), emotion="joy", policy=policy, tag=True).chat(messages)
    assert (reply.text, reply.request.messages) == ("Kettles", messages)


def test_a_sentinel_is_neither_prevented_nor_tagged():
    system = {"role": "system", "content": "If nothing needs saying, reply with NO_REPLY."}
    bot = Steerer(Recorder("NO_REPLY"), emotion="joy", policy="small", tag=True)
    reply = bot.chat([system, {"role": "user", "content": "I got the job!"}])
    assert (reply.text, "Begin your reply" in reply.prompt) == ("NO_REPLY", False)


@pytest.mark.parametrize(
    ("text", "gap"),
    [
        ("[1] says so.", " "),
        ("OK, fine.", " "),
        ("1. Boil it.", "\n\n"),
        ("# Tea", "\n\n"),
        ("```py\nx\n```", "\n\n"),
        ("- tea", "\n\n"),
        ("[1, 2]", None),
        ("[1]", None),
    ],
)
def test_a_tagged_reply_is_still_markdown(text, gap):
    class Letters(Recorder):
        def stream(self, request):
            yield from text

    bot, tagged = Steerer(Letters(text), emotion="joy", tag=True), f"<chatbot | joy>{gap}{text}"
    assert {call().text for call in both_ways(bot)} == {tagged if gap else text}
    assert bot.turn.tag.stripped(bot.chat("Hi").text, "joy") == text


def test_telemetry_is_off_even_if_onnxruntime_was_imported_first(monkeypatch):
    calls = []
    monkeypatch.setattr("onnxruntime.disable_telemetry_events", lambda: calls.append(1))
    TrainedJudge(BUNDLED)
    assert calls
