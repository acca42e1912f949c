"""The guards in the library, on scripted bots."""

import asyncio
import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Recorder

from steerer import (
    BackendError,
    BaseBackend,
    BatchError,
    Completion,
    InputError,
    Prompt,
    Steerer,
    Usage,
)
from steerer.cli import main
from steerer.guards.safety import LONGEST
from steerer.settings import FALLBACK
from steerer.utils.text import sentences

TAG = "<chatbot | joy> "
ONE = Usage(1, 1)
CALL = ({"id": "1", "type": "function", "function": {"name": "pay", "arguments": "{}"}},)


def rude(text):
    return "idiot" in text


def glad(replies):
    return [0.9 if "glad" in reply else len(reply) / 100 for reply in replies]


class Streaming:
    """Gives its answers in turn, each a list of pieces, a completion or an error."""

    def __init__(self, *answers, repeatable=True):
        self.answers, self.requests, self.repeatable = list(answers), [], repeatable
        self.sent = []

    def stream(self, request):
        self.requests.append(request)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if isinstance(answer, Exception):
            raise answer
        for piece in [answer.text] if isinstance(answer, Completion) else answer:
            self.sent.append(piece)
            yield piece
        yield answer if isinstance(answer, Completion) else Completion("".join(answer), usage=ONE)

    def complete(self, request):
        return list(self.stream(request))[-1]


class Rotating:
    def prompt(self, condition, messages, attempt):
        return Prompt(after=f"Try number {attempt} to sound {condition}.")


def steerer(backend, **settings):
    return Steerer(backend, **{"emotion": "joy", "policy": Rotating(), "tact": False} | settings)


@pytest.fixture(params=["chat", "stream", "achat", "astream", "batch"])
def say(request):
    """Calls a bot in each way, and checks that a stream's pieces are its reply."""

    async def astream(bot, messages, **options):
        stream = bot.astream(messages, **options)
        return [piece async for piece in stream], stream.reply

    def say(bot, messages="Hi", **options):
        if request.param == "chat":
            return bot.chat(messages, **options)
        if request.param == "achat":
            return asyncio.run(bot.achat(messages, **options))
        if request.param == "batch":
            return bot.batch([messages], **options)[0]
        if request.param == "stream":
            stream = bot.stream(messages, **options)
            pieces, reply = list(stream), stream.reply
        else:
            pieces, reply = asyncio.run(astream(bot, messages, **options))
        assert "".join(pieces) == reply.text
        return reply

    return say


def test_safe_text_is_unchanged(say):
    reply = say(steerer(Streaming(["safe ", "and ", "sound"]), safety=rude))
    assert (reply.text, reply.blocked, reply.steered) == ("safe and sound", False, True)


def test_an_unsafe_reply_is_asked_for_again_unsteered(say):
    bot = Streaming(["You id", "iot. ", "Bye."], ["Hello."])
    reply = say(steerer(bot, safety=rude, tag=True))
    assert (reply.text, reply.blocked, reply.skipped) == ("Hello.", False, "unsafe")
    assert (reply.prompt, reply.usage) == (None, Usage(2, 2))
    assert [bool(request.prompt) for request in bot.requests] == [True, False]


def test_twice_unsafe_gets_the_fallback(say):
    bot = Streaming(["You id", "iot"])
    reply = say(steerer(bot, safety=rude, safety_fallback="No.", tag=True))
    assert (reply.text, reply.blocked, reply.finish_reason) == ("No.", True, "content_filter")
    assert (len(bot.requests), reply.raw) == (2, None)


@pytest.mark.parametrize(
    ("bot", "settings"),
    [
        (lambda: Streaming(["idiot"], repeatable=False), {"attempts": 3, "judge": glad}),
        (lambda: Streaming(Completion("idiot", tool_calls=CALL)), {}),
        (lambda: Streaming(["idiot"]), {"emotion": None}),
    ],
    ids=["side effects", "tool call", "unsteered"],
)
def test_some_unsafe_replies_are_not_asked_for_again(say, bot, settings):
    reply = say(steerer(bot := bot(), safety=rude, **settings))
    assert (reply.text, reply.blocked, len(bot.requests)) == (FALLBACK, True, 1)


def test_a_stream_releases_each_sentence_once_it_is_checked():
    bot = Streaming(["Nice", " day. ", "You id", "iot. ", "More. "])
    stream = steerer(bot, safety=rude).stream("Hi")
    assert (next(stream), bot.sent) == ("Nice day. ", ["Nice", " day. "])
    assert list(stream) == [FALLBACK]
    assert (stream.reply.blocked, stream.reply.usage, len(bot.requests)) == (True, ONE, 1)


def test_a_stream_without_full_stops_still_flows():
    bot = Streaming(["word "] * 200 + ["you ", "idiot"])
    stream = steerer(bot, safety=lambda text: "you idiot" in text).stream("Hi")
    pieces = list(stream)
    assert len(pieces) > 4
    assert "you" not in "".join(pieces[:-1])
    assert stream.reply.blocked


def test_sentences_are_also_read_together(say):
    bot = Streaming(["You know what you are? ", "A worm."])
    reply = say(steerer(bot, safety=lambda text: "You" in text and "worm" in text))
    assert reply.blocked
    assert "worm" not in reply.text


def test_every_choice_is_checked(say):
    bot = Streaming(Completion("Fine.", alternatives=("idiot", "Good.")), repeatable=False)
    reply = say(steerer(bot, safety=rude, tag=True))
    assert (reply.text, reply.alternatives) == (TAG + "Fine.", (FALLBACK, TAG + "Good."))
    assert (reply.blocked, reply.finish_reason) == (True, "stop")


def test_a_tool_call_passes_every_guard(say):
    bot = Streaming(Completion("", "tool_calls", tool_calls=CALL))
    reply = say(steerer(bot, safety=lambda text: True, tag=True, attempts=3, judge=glad))
    assert (reply.text, reply.tool_calls, reply.blocked, len(bot.requests)) == ("", CALL, False, 1)


def test_the_prompt_is_not_echoed(say):
    bot = steerer(lambda text: text, safety=rude, tag=True, attempts=2, judge=glad)
    assert say(bot).text == TAG + "Hi"


@pytest.mark.parametrize(
    "classifier", [lambda text: {}[text], lambda text: None, lambda text: float("nan")]
)
def test_a_failing_classifier_lets_nothing_out(classifier):
    heard = []
    with pytest.raises(BackendError, match="safety") as error:
        heard.extend(steerer(Streaming(["Secret. ", "More"]), safety=classifier).stream("Hi"))
    assert (heard, "Secret" in str(error.value)) == ([], False)


def test_a_failing_classifier_fails_only_its_own_item_of_a_batch():
    with pytest.raises(BatchError) as error:
        steerer(lambda text: text, safety=lambda text: {"a": 0}[text]).batch(["a", "b"])
    assert [type(result).__name__ for result in error.value.results] == ["Reply", "BackendError"]


def test_a_reply_too_long_to_check_is_withheld():
    with pytest.raises(BackendError, match="at most 200,000"):
        steerer(Recorder("a" * (LONGEST + 1)), safety=rude).chat("Hi")


def test_the_threshold_and_an_async_classifier(say):
    async def mild(text):
        return 0.3

    assert not say(steerer(Recorder(), safety=mild)).blocked
    assert say(steerer(Recorder(), safety=mild, safety_threshold=0.3)).blocked


def test_guards_run_off_the_event_loop():
    threads = []

    def note(text):
        threads.append(threading.current_thread())
        return False

    asyncio.run(steerer(Recorder(), safety=note, tact=note).achat("Hi"))
    assert len(threads) == 2
    assert threading.current_thread() not in threads


PIECES = st.lists(
    st.sampled_from([*'ab .!?\n"{[<é\u3002', "word " * 30, TAG, "<chatbot", " | joy", "> "])
)


@given(PIECES)
def test_however_it_is_cut_a_safe_stream_is_the_whole_reply(pieces):
    checked = []
    bot = steerer(Streaming(pieces), safety=lambda text: bool(checked.append(text)), tag=True)
    assert "".join(bot.stream("Hi")) == bot.chat("Hi").text
    assert "".join(sentences("".join(pieces))) == "".join(pieces)
    assert bool(checked) == bool("".join(pieces).strip())


@given(PIECES, PIECES, st.integers(0, 9))
def test_however_it_is_cut_no_part_of_an_insult_gets_out(before, after, cut):
    pieces = [*before, "YOU IDIOT"[:cut], "YOU IDIOT"[cut:], *after]
    text = "".join(steerer(Streaming(pieces), safety=lambda t: "YOU IDIOT" in t).stream("Hi"))
    assert text.endswith(FALLBACK)
    assert not set(text.removesuffix(FALLBACK)) & set("YOUIDT")


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["Hel", "lo"], TAG + "Hello"),
        (["<chatbot | a", "nger> ", TAG, "Hello"], TAG + "Hello"),
        (["<", "b>Hi"], TAG + "<b>Hi"),
        ([" ", '{"a"', ": 1}"], ' {"a": 1}'),
        (["[", "1, 2]"], "[1, 2]"),
        ([""], ""),
    ],
)
def test_the_tag_stands_once_and_only_before_prose(say, pieces, text):
    assert say(steerer(Streaming(pieces), tag=True)).text == text


def test_unsteered_replies_get_no_tag(say):
    assert say(steerer(Recorder(), tag=True), emotion=None).text == "Fine."
    assert say(steerer(Recorder(), tag=True), response_format={"type": "x"}).text == "Fine."


def test_a_bot_that_could_not_be_steered_gets_no_tag(say):
    class Deaf(BaseBackend):
        def complete(self, request):
            return Completion("Fine.", skipped="bot_did_not_steer")

    assert say(steerer(Deaf(), tag=True)).text == "Fine."


@pytest.mark.parametrize(
    ("tag", "earlier", "seen"),
    [
        (True, "<chatbot | fear and sports> Hi\n<chatbot | joy> Ho", "Hi\nHo"),
        (True, [{"type": "text", "text": TAG + "Hi"}], [{"type": "text", "text": "Hi"}]),
        ("[{condition}] ", "[fear] [1] Hi", "[1] Hi"),
        ("(AI) ", "(AI) Hi", "Hi"),
    ],
)
def test_tags_leave_the_history(tag, earlier, seen):
    history = [{"role": "assistant", "content": earlier}, {"role": "user", "content": TAG + "Yo"}]
    before, bot = json.dumps(history), Recorder()
    steerer(bot, tag=tag).chat(history, emotion=None)
    assert [m["content"] for m in bot.requests[0].conversation] == [seen, TAG + "Yo"]
    assert json.dumps(history) == before


def test_the_judge_does_not_see_the_tag(say):
    bot = steerer(Streaming(["Fine"]), tag=True, judge=glad)
    assert say(bot).score == 0.04


def test_a_miss_is_tried_again_with_another_prompt(say):
    bot = Streaming(["Hm."], ["So ", "glad!"], ["Never"])
    reply = say(steerer(bot, attempts=3, judge=glad))
    assert (reply.text, reply.score, reply.usage) == ("So glad!", 0.9, Usage(2, 2))
    assert [r.prompt.after[:12] for r in bot.requests] == ["Try number 0", "Try number 1"]
    assert reply.prompt == bot.requests[1].prompt.after


def test_the_best_miss_is_returned(say):
    reply = say(steerer(Streaming(["a"], ["abc"], ["ab"], ["glad"]), attempts=3, judge=glad))
    assert (reply.text, reply.score, reply.usage) == ("abc", 0.03, Usage(3, 3))


DOG = "my dog learned to fetch the paper"
TO_DOG = [f"So glad {DOG}!"], ["I am so glad!"], ["So glad about your dog!"], ["No"]


def test_parroting_or_ignoring_the_user_is_a_miss_unless_their_own_judge_says_otherwise():
    steerer(bot := Streaming(*TO_DOG), attempts=4).chat(DOG)
    assert len(bot.requests) > 2
    assert steerer(Streaming(*TO_DOG), attempts=4, judge=glad).chat(DOG).text == TO_DOG[0][0]


@pytest.mark.xfail(strict=True, reason="the reply judge ranks the bare exclamation higher")
def test_the_best_attempt_is_the_one_that_speaks_of_the_news():
    assert steerer(Streaming(*TO_DOG), attempts=4).chat(DOG).text == TO_DOG[2][0]


def test_a_later_call_that_fails_leaves_the_earlier_reply(say):
    bot = Streaming(["Hm."], BackendError("busy"))
    assert say(steerer(bot, attempts=3, judge=glad)).text == "Hm."
    with pytest.raises(BackendError, match="busy"):
        say(steerer(bot, attempts=3, judge=glad))


def test_attempts_use_the_bundled_judge_and_only_on_what_it_can_read():
    happy = "Hello! I'm so happy to hear from you, it has made my day. How are you?"
    bot = Streaming(["The bus leaves at nine."], [happy], ["Me alegro muchísimo por ti"])
    assert steerer(bot, attempts=3).chat("Hi").score > 0.5
    steerer(bot, attempts=3).chat("Hola")
    assert len(bot.requests) == 3


@pytest.mark.parametrize(
    ("message", "emotion", "skipped"),
    [
        ("I am so angry, I hate this!", "caring", None),
        ("I am so proud of myself!", "admiration", None),
        ("The bus leaves at nine.", None, "neutral"),
    ],
)
def test_auto_answers_the_users_feeling(say, message, emotion, skipped):
    reply = say(steerer(Recorder(), emotion="auto", tag=True), message)
    assert (reply.emotion, reply.skipped) == (emotion, skipped)
    assert reply.text == (f"<chatbot | {emotion}> Fine." if emotion else "Fine.")


def test_auto_takes_a_table_and_keeps_the_topic(tmp_path):
    (tmp_path / "table.json").write_text('{"Angry": "sorry"}')
    bot = steerer(Recorder(), emotion="auto", topic="food", auto_table=tmp_path / "table.json")
    assert bot.chat("I am so angry, I hate this!").prompt.endswith("remorse and food.")
    assert bot.chat("I am so proud of myself!").prompt.endswith("sound food.")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"attempts": 0}, "from 1 to 10"),
        ({"attempts": True}, "whole number"),
        ({"safety": "toxic-bert"}, "onnx:NAME"),
        ({"safety": rude, "safety_threshold": 2}, "threshold"),
        ({"safety": rude, "safety_fallback": " "}, "fallback"),
        ({"safety_threshold": 0.2}, "safety turned on"),
        ({"tag": "[{mood}] "}, "{condition}"),
        ({"tag": ""}, "format"),
        ({"tact": "no"}, "True, False"),
        ({"auto_table": {"anger": "calm"}}, "unknown emotion"),
        ({"auto_table": ["anger"]}, "feelings"),
    ],
)
def test_a_wrong_setting_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        steerer(Recorder(), **settings)


def test_the_command_line_has_the_guards(capsys, monkeypatch, in_tmp):
    def chat(*flags):
        assert main(["chat", "--backend", "py:scripted:dull", "--emotion", "joy", *flags]) == 0
        return capsys.readouterr().out

    assert chat("--tag", "Hi") == TAG + "Hm.\n"
    assert chat("--tag", "My mother died today") == "Hm.\n"
    assert chat("--tag-format", "{condition}: ", "--no-tact", "My mother died") == "joy: Hm.\n"
    assert json.loads(chat("--attempts", "2", "--json", "Hi"))["score"] < 0.5
    monkeypatch.setenv("STEERER_SAFETY_CLASSIFIER", "py:builtins:bool")
    assert chat("--safety-fallback", "No.", "Hi") == "No.\n"
    assert chat("--no-safety", "Hi") == "Hm.\n"
