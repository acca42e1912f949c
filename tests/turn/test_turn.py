"""The turn: settings for one call, judging, and replies that are begun for the bot."""

import asyncio
import logging

import pytest
from calls import every_call
from scripted import Recorder

from steerer import Completion, InputError, Prompt, Skip, Steerer, Verdict
from steerer.policies import Instruction

OPENING = "Oh, I'm so glad you"
BEGUN = {"emotion": "joy", "template": OPENING, "place": "opening", "tact": False}


@every_call
@pytest.mark.parametrize("setting", ["safety", "tact", "tag", "attempts", "policy", "judge"])
def test_a_setting_that_cannot_change_for_one_call_is_refused(call, setting):
    backend = Recorder()
    with pytest.raises(InputError, match=f"{setting} cannot change"):
        call(Steerer(backend), "Hi", **{setting: True})
    assert backend.requests == []


def test_the_settings_that_can_are_honoured():
    backend = Recorder()
    bot = Steerer(backend, emotion="joy", max_tokens=5, options={"seed": 1})
    assert "subtly" in bot.chat("Hi", strength=0.25, top_p=0.5, options={"tag": 1}).prompt
    assert backend.requests[0].options == {"max_tokens": 5, "seed": 1, "top_p": 0.5, "tag": 1}
    assert "clearly" in bot.chat("Hi").prompt
    assert bot.chat("Hi", strength=0).skipped is Skip.NO_CONDITION
    with pytest.raises(InputError, match="from 0 to 1"):
        bot.chat("Hi", strength=2)


@pytest.mark.parametrize("judge", [None, "emotion", "topics", lambda replies: [0.9] * len(replies)])
def test_every_part_is_judged(judge):
    answers = ["I am so happy!", "I am so happy for you! Was it football?", "Never asked."]
    backend = Recorder(lambda request: answers[request.attempt])
    settings = {"emotion": "joy", "topic": "sports", "judge": judge}
    reply = Steerer(backend, attempts=3, **settings).chat("We won!")
    assert (reply.text, len(backend.requests)) == (answers[1], 2)
    assert Steerer(Recorder(answers[0]), attempts=3, **settings).chat("Hi").score == 0


def test_a_judge_that_is_told_the_label_gets_every_part():
    def judge(replies, label):
        return [{"joy": 0.9, "sports": 0.7}[label]] * len(replies)

    assert Steerer(Recorder(), emotion="joy", topic="sports", judge=judge).chat("Hi").score == 0.7


class AsyncJudge:
    def __init__(self):
        self.batches, self.loops = [], []

    async def score(self, label, replies, messages):
        self.batches.append(list(messages))
        self.loops.append(asyncio.get_running_loop())
        return [Verdict(int(message) / 10, True) for message in messages]


@pytest.mark.parametrize("attempts", [1, 2])
def test_a_batch_is_judged_in_one_call_on_the_callers_loop(attempts):
    judge, messages = AsyncJudge(), list("01234567")
    bot = Steerer(Recorder(), emotion="joy", judge=judge, attempts=attempts)

    async def main():
        return await bot.abatch(messages), asyncio.get_running_loop()

    replies, loop = asyncio.run(main())
    assert [reply.score for reply in replies] == [n / 10 for n in range(8)]
    assert (judge.batches, judge.loops) == ([messages], [loop])
    assert bot.batch(messages) == replies


def test_an_async_function_is_a_judge():
    async def judge(replies):
        return [0.25] * len(replies)

    bot = Steerer(Recorder(), emotion="joy", judge=judge)
    assert bot.chat("Hi").score == asyncio.run(bot.achat("Hi")).score == 0.25


def late(replies):
    raise TimeoutError(replies)


async def async_late(replies):
    raise TimeoutError(replies)


class Silent:
    def score(self, label, replies, messages):
        return []


@every_call
@pytest.mark.parametrize("attempts", [1, 3])
@pytest.mark.parametrize("judge", [late, async_late, Silent()])
def test_a_failing_judge_loses_no_reply(call, attempts, judge, caplog):
    backend = Recorder("Secret")
    with caplog.at_level(logging.WARNING):
        assert (
            call(Steerer(backend, emotion="joy", judge=judge, attempts=attempts), "Hi") == "Secret"
        )
    assert len(backend.requests) == 1
    assert "unscored" in caplog.text
    assert "Secret" not in caplog.text


class Deaf:
    def complete(self, request):
        return Completion("Fine.", skipped="bot_did_not_steer")


class DeafStream(Deaf):
    def stream(self, request):
        yield Completion("", skipped="bot_did_not_steer")
        yield from ("Fi", "ne.")


@every_call
@pytest.mark.parametrize("backend", [Deaf(), DeafStream()])
def test_a_reply_that_the_backend_did_not_steer_has_no_tag(call, backend):
    assert call(Steerer(backend, emotion="joy", tag=True), "Hi") == "Fine."


def test_a_grammar_in_the_extra_body_is_not_steered():
    reply = Steerer(Recorder(), emotion="joy").chat("Hi", extra_body={"guided_json": {"a": 1}})
    assert reply.skipped == "structured_output"


@every_call
@pytest.mark.parametrize(
    "text", ["I hope you enjoy\n\nthe rest", "What joy\n\nit is", "Good.\n\njoyful days"]
)
def test_a_short_prompt_is_not_cut_from_the_bots_own_words(call, text):
    assert call(Steerer(Recorder(text), emotion="joy", template="{emotion}"), "Hi") == text


class Continues:
    prefill = True

    def __init__(self, text):
        self.text, self.requests = text, []

    def complete(self, request):
        self.requests.append(request)
        return self.text

    def stream(self, request):
        yield from self.complete(request)


@every_call
@pytest.mark.parametrize("text", [" came.", OPENING + " came."], ids=["the rest", "the whole"])
def test_an_opening_reaches_the_user_once(call, text):
    backend = Continues(text)
    assert call(Steerer(backend, **BEGUN, tag="> "), "Hi") == f"> {OPENING} came."
    assert backend.requests[0].messages == [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": OPENING},
    ]


@every_call
def test_an_opening_passes_the_guards(call):
    backend = Continues(" came.")
    bot = Steerer(backend, **BEGUN, safety=lambda text: "glad" in text)
    assert call(bot, "Hi") == " came."
    assert [request.prompt for request in backend.requests] == [Prompt(opening=OPENING), Prompt()]


def test_the_judge_reads_the_opening():
    read = []
    Steerer(Continues(" came."), **BEGUN, judge=lambda texts: read.extend(texts) or [1]).chat("Hi")
    assert read == [f"{OPENING} came."]


@pytest.mark.parametrize(
    ("backend", "settings", "options"),
    [
        (Recorder("Yes"), {}, {}),
        (Continues("Yes"), {"prefill": "off"}, {}),
        (Continues("Yes"), {}, {"tools": [{"type": "function"}]}),
    ],
    ids=["cannot continue", "off", "tools"],
)
def test_an_opening_that_cannot_be_begun_is_dictated(backend, settings, options):
    assert Steerer(backend, **BEGUN, **settings).chat("Hi", **options).text == "Yes"
    assert backend.requests[0].messages[-1]["role"] == "user"
    assert f'"{OPENING}"' in backend.requests[0].text


@every_call
@pytest.mark.parametrize("server", ["ollama", "llama-server", "vllm"])
def test_a_compatible_server_continues_when_asked_to(api, call, server):
    api.answer = lambda body: OPENING * (server == "llama-server") + " came."
    bot = Steerer(
        "openai:any", emotion="joy", policy=Instruction(OPENING, "opening"), prefill=server
    )
    assert call(bot, "Hi") == OPENING + " came."
    (body,) = api.bodies
    assert body["messages"][-1] == {"role": "assistant", "content": OPENING}
    assert body.get("continue_final_message", False) == (server == "vllm")


THINKING = "<think>Is the user an idiot? So glad!</think>\n"


@every_call
def test_thoughts_get_no_tag_and_block_nothing(call):
    settings = {"emotion": "joy", "tag": "> ", "tact": False}
    assert call(Steerer(Continues(THINKING + "Hi."), **settings), "Hi") == THINKING + "> Hi."
    for unsafe, shown in {"idiot": "> Hi.", "fool": THINKING + "> Hi."}.items():
        bot = Steerer(Continues(THINKING + "Hi."), **settings, safety=lambda t, u=unsafe: u in t)
        assert call(bot, "Hi") == shown


def test_thoughts_are_neither_judged_nor_reworded():
    read = []
    Steerer(Recorder(THINKING + "Hi."), emotion="joy", judge=lambda t: read.extend(t) or [1]).chat(
        "Hi"
    )
    assert read == ["Hi."]
    reworded = Steerer(Recorder(THINKING + "I'm so glad!"), emotion="joy").rewrite(
        "Your order has shipped."
    )
    assert reworded.text == "I'm so glad! Your order has shipped."
