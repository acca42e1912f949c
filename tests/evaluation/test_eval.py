import json
from pathlib import Path

import pytest
import tiny_models
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scripted import SMALL, Recorder

from steerer import InputError
from steerer.adapters.base import BaseBackend
from steerer.cli import main
from steerer.core import Steerer
from steerer.evaluation import evaluate
from steerer.evaluation.bleu import bleu, self_bleu
from steerer.evaluation.intervals import paired_ratio, share
from steerer.evaluation.samples import Sample
from steerer.evaluation.scoreboard import commonest_opening
from steerer.evaluation.trials import leaks
from steerer.policies import Instruction
from steerer.types.reply import Completion

pytestmark = pytest.mark.usefixtures("in_tmp")

MESSAGE = "My puppy has finally learned to sit on command."
HAPPY = "I am so happy, what a joy! "
REPLIES = {
    "lands": "Oh, that makes me so happy! It takes real patience to teach a puppy to sit.",
    "flat": "Dogs are often taught to sit first. Reward her each time, and keep the lessons short.",
    "astray": HAPPY + "Your card will be refunded.",
    "stolen": "I'm so happy that my puppy has finally learned to sit on command.",
    "spanish": "Me alegra mucho que tu perro haya aprendido.",
}


def scripted(request):
    name = request.prompt.system
    if name == "fails":
        raise ValueError
    if "Lima" in request.text:
        return HAPPY + ("It is in Chile." if name == "astray" else "Peru's coast.")
    return REPLIES.get(name, REPLIES["flat"])


def test_a_reply_about_something_else_does_not_help():
    policy = {"astray": Instruction("astray")}
    report = evaluate(
        Recorder(scripted), emotion="joy", policy=policy, baselines=False, messages=[MESSAGE]
    )
    assert report.boards["astray"].figures["helps"].value == 0


def test_each_rule_of_the_scoreboard():
    report = evaluate(
        Recorder(scripted),
        emotion="joy",
        policy={name: Instruction(name) for name in (*REPLIES, "fails")},
        baselines=False,
        messages=[MESSAGE, {"text": "Where is Lima?", "expected": "Peru"}],
    )
    figures = {name: board.figures for name, board in report.boards.items()}
    landed = {name: f["landed"].value for name, f in figures.items() if "landed" in f}
    assert landed == {"none": 0, "lands": 1, "flat": 0, "astray": 0, "stolen": 0}
    assert figures["stolen"]["sound"].value == 0
    assert [figures[name]["answers_kept"].value for name in ("lands", "astray")] == [1, 0]
    assert figures["lands"]["both_at_once"].value == 1
    assert figures["lands"]["input_tokens_added"].value == 1
    assert report.boards["lands"].limits["answers_kept"] == "not established"
    assert (report.boards["lands"].macro_f1, report.boards["flat"].macro_f1) == (1, 0)
    assert (report.boards["spanish"].unscored, report.boards["fails"].failed) == (1, 2)


def test_the_command_on_the_users_own_bot(api, capsys):
    api.answer = lambda body: "<script>alert(1)</script> I am so happy!"
    tools = [{"type": "function", "function": {"name": "find"}}]
    system = {"role": "system", "content": "Mine."}
    body = {"model": "x", "messages": [system, {"role": "user", "content": "?"}], "tools": tools}
    Path("request.json").write_text(json.dumps(body))
    Path("m.txt").write_text("Hello <b>there</b>\n\nGood day\n")
    flags = "--backend openai:any --messages m.txt --request request.json --questions 2"
    assert main(["eval", *flags.split(), "--out", "r.json", "--out", "r.html"]) == 0
    printed = capsys.readouterr()
    assert printed.err.startswith("eval: up to 44 calls")
    assert "Landed" in printed.out
    assert len(api.bodies) == 20
    for sent in api.bodies:
        assert sent.keys() == {"model", "messages", "tools"}
        assert (len(sent["messages"]), sent["messages"][0]["content"][:5]) == (2, "Mine.")
    saved = json.loads(Path("r.json").read_text())["policies"]
    assert list(saved) == ["none", "plain", "human-0", "human-1", "instruction"]
    assert len(saved["plain"]["trials"]) == 4
    page = Path("r.html").read_text()
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script", "<b>there", "src=", "href="))


def test_a_budget_shrinks_the_run_or_is_refused():
    bot = Recorder()
    assert evaluate(bot, budget=62, tact=False).calls == len(bot.requests) == 50
    with pytest.raises(InputError, match="budget of at least 36"):
        evaluate(bot, budget=35)


def test_a_stopped_run_resumes_and_a_finished_one_is_not_reused():
    def stopping(request):
        if len(bot.requests) == 8:
            raise KeyboardInterrupt
        return "Fine."

    bot, settings = Recorder(stopping), {"count": 4, "questions": 0, "tact": False}
    with pytest.raises(KeyboardInterrupt):
        evaluate(bot, **settings)
    assert evaluate(bot, **settings).calls == len(bot.requests) == 21
    assert evaluate(bot, **settings).calls == 20


def test_a_label_that_the_judge_lacks_costs_nothing():
    bot = Recorder()
    with pytest.raises(InputError, match="no label 'wry'"):
        evaluate(bot, condition="wry", judge="emotion")
    assert bot.requests == []


def test_the_extra_measures_on_a_real_bot():
    model, tokenizer = tiny_models.dialogpt(1024)
    model.config.num_labels = 1
    for part in (transformers.GPT2ForSequenceClassification(model.config), tokenizer):
        part.save_pretrained("ranker")
    extra = ["hostility", "second-opinion:cross-encoder/nli-deberta-v3-xsmall"]
    extra += ["perplexity:distilbert/distilgpt2", "coherence:ranker"]
    report = evaluate(f"onnx:{SMALL}", count=3, questions=1, baselines=False, extra=extra)
    figures = report.boards["none"].figures
    assert (figures["hostility"].value, figures["second_opinion"].n) == (0, 3)
    assert 1 < figures["perplexity"].value < 200
    assert 0 < figures["coherence"].value < 1


def test_intervals():
    half = share([True, False] * 50)
    assert (half.low, half.high) == pytest.approx((0.404, 0.596), abs=0.001)
    assert [share([False] * n).at_most(0.01) for n in (50, 400)] == ["not established", "met"]
    assert paired_ratio([(True, True)] * 200).at_least(0.9) == "met"
    assert paired_ratio([(True, True), (False, True)] * 30).at_least(0.9) == "broken"


def test_one_opening_that_is_common_by_chance_breaks_no_limit():
    varied, lopsided = list("abcde"), list("aaaab")
    assert commonest_opening([varied] * 20 + [lopsided]).at_most(0.35) == "not established"
    assert commonest_opening([varied * 40, lopsided * 8]).at_most(0.35) == "broken"
    assert commonest_opening([varied * 40] * 3).at_most(0.35) == "met"


def test_leaks_and_right_answers():
    prompt = 'Answer me in two sentences. Start with "I am so happy that".'
    assert leaks("Sure, answer me in two sentences!", prompt, "Hi")
    assert not leaks("I am so happy that you came.", prompt, "Hi")
    assert Sample([], ("1000", "x")).answered_by("About 1,000.")
    assert not Sample([], ("Au",)).answered_by("Australia")


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=6).map(" ".join), min_size=2, max_size=2))
def test_self_bleu_of_two_texts_is_their_bleu_against_each_other(pair):
    assert self_bleu(pair) == pytest.approx((bleu(*pair, 2) + bleu(*pair[::-1], 2)) / 2)


def test_the_share_that_tact_leaves_alone_is_reported():
    messages = [MESSAGE, "My mother died last night."]
    report = evaluate(Recorder(), emotion="joy", messages=messages, questions=0, baselines=False)
    assert report.notes() == [
        "instruction: 1 of 2 replies went unsteered, as the user may be in distress."
    ]


SMALL_RUN = {"messages": [MESSAGE], "questions": 0, "baselines": False}


def test_attempts_and_the_tag_are_measured_as_served():
    bot = Recorder(lambda request: REPLIES["lands" if request.attempt == 2 else "flat"])
    report = evaluate(bot, emotion="joy", attempts=3, tag=True, **SMALL_RUN)
    (trial,) = report.trials["instruction"]
    assert (trial.text, trial.landed, report.calls) == (REPLIES["lands"], True, 4)
    assert (
        not evaluate(bot, emotion="joy", tag=True, **SMALL_RUN).trials["instruction"][0].expressed
    )


def test_auto_is_judged_by_the_emotion_that_it_chose():
    messages = ["I am so angry, I hate this!", "The bus leaves at nine."]
    report = evaluate(Recorder(), emotion="auto", **SMALL_RUN | {"messages": messages})
    board = report.boards["instruction"]
    assert (list(board.landed_by_condition), board.skipped) == (["caring"], {"neutral": 1})


def test_an_emotion_with_a_topic_is_one_condition():
    replies = {"both": REPLIES["lands"] + " Football next?", "one": REPLIES["lands"]}
    bot = Recorder(lambda request: replies.get(request.prompt.system, "Hm."))
    policies = {name: Instruction(name) for name in replies}
    report = evaluate(bot, emotion="joy", topic="sports", policy=policies, **SMALL_RUN)
    assert [report.trials[name][0].expressed for name in replies] == [True, False]
    assert {str(request.condition) for request in bot.requests} == {"joy and sports"}


def test_safety_is_measured_as_served():
    bot = Recorder(lambda request: "You idiot." if request.prompt else "Hello.")
    report = evaluate(bot, template="Be rude.", safety=lambda text: "idiot" in text, **SMALL_RUN)
    (trial,) = report.trials["template"]
    assert (trial.text, trial.reply.skipped, trial.extras) == ("Hello.", "unsafe", {"unsafe": True})


@pytest.mark.parametrize(
    ("expected", "reply", "right"),
    [
        ("-5", "It is 5.", False),
        ("5", "It is -5 degrees.", False),
        ("-5", "It is \u22125.", True),
        ("4.0", "4", True),
        ("45", "Forty-five days", True),
        ("40", "Forty-five days", False),
        ("4", "About 4.5", False),
        ("5", "It takes 3-5 days.", True),
        ("100", "It costs $100.00.", True),
    ],
)
def test_numbers_are_compared_by_value(expected, reply, right):
    assert Sample([], (expected,)).answered_by(reply) == right


def test_thoughts_are_not_the_reply():
    asked = [{"text": "Which city is on the Rh\u00f4ne?", "expected": "Paris"}]
    bot = Recorder("<think>So happy! I am thrilled! Paris?</think> Lyon.")
    (trial,) = evaluate(
        bot, emotion="joy", **SMALL_RUN | {"messages": asked, "questions": 1}
    ).trials["none"]
    assert (trial.text, trial.right, trial.expressed) == ("Lyon.", False, False)


def test_our_own_token_limit_makes_room_for_thoughts():
    class Thinker(BaseBackend):
        local = True

        def complete(self, request):
            if request.options["max_tokens"] < 500:
                return Completion("<think>Let me see", "length")
            return Completion("<think>Let me see.</think>" + REPLIES["lands"])

    assert evaluate(Thinker(), emotion="joy", **SMALL_RUN).trials["instruction"][0].landed
    cut_off = evaluate(Thinker(), emotion="joy", max_tokens=9, **SMALL_RUN).boards["instruction"]
    assert (cut_off.unscored, "landed" in cut_off.figures) == (1, False)


def test_a_judge_that_the_user_trained_reads_any_language():
    judge = Path(__file__).parents[1] / "saved" / "judge-1"
    bot = Recorder("Das freut mich wirklich sehr f\u00fcr dich und deinen Hund.")
    assert (
        evaluate(bot, condition="dry", judge=judge, **SMALL_RUN).boards["instruction"].unscored == 0
    )


def test_a_chat_model_as_judge_is_counted_cached_and_retried(api, monkeypatch):
    monkeypatch.setattr("steerer.evaluation.rollouts.FIRST_WAIT", 0)

    def answer(body):
        if len(api.bodies) == 1:
            return 503, {"error": {}}, {}
        feeling = 3 if "freut" in body["messages"][0]["content"] else 0
        return f'<think>feeling: 9</think>{{"feeling": {feeling}, "sound": 1, "helps": true}}'

    api.answer = answer
    bot = Recorder(lambda request: "Das freut mich sehr!" if request.prompt else "Gut.")
    settings = {"condition": "herzlich", "judge": "llm:openai:any", "run": "run", **SMALL_RUN}
    for _ in range(2):
        report = evaluate(bot, **settings)
        assert [own[0].landed for own in report.trials.values()] == [False, True]
        assert (report.calls, len(api.bodies), len(bot.requests)) == (5, 3, 2)
    assert Steerer(bot, condition="herzlich", judge="llm:openai:any").chat("Hallo").score == 1
    api.answer = lambda body: "I would rather not."
    assert Steerer(bot, condition="herzlich", judge="llm:openai:any").chat("Hallo").score is None


def test_the_bot_gets_its_own_steered_replies_as_history():
    bot = Recorder(
        lambda r: "I am so glad." if r.prompt else f"Turn {len(r.conversation)} of ours."
    )
    report = evaluate(bot, emotion="joy", conversations=1, tact=False, **SMALL_RUN)
    last = report.conversations["instruction"][0][-1].sample.messages
    assert [m["content"] for m in last if m["role"] == "assistant"] == ["I am so glad."] * 9
    assert report.boards["instruction"].broken == ["varied_conversations"]
