import json
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steerer import EMOTIONS, InputError, Steerer
from steerer.cli import main
from steerer.judges import EmotionJudge, FunctionJudge, TopicJudge, TrainedJudge
from steerer.judges.language import is_english
from steerer.judges.reply import ReplyJudge
from steerer.registry import resolve_judge

DULL = "The report lists the stations on the line. " * 80
CLEAR = {"I am so happy today!": "joy", "Thank you so much.": "gratitude", "I'm scared.": "fear"}


def test_the_bundled_judge():
    scores = EmotionJudge().scores(list(CLEAR))
    assert set(scores[0]) == {*EMOTIONS, "neutral"}
    assert [max(s, key=s.get) for s in scores] == list(CLEAR.values())
    assert EmotionJudge().scores([DULL, "", "\ud800", *CLEAR])[3:] == scores
    assert EmotionJudge().scores([]) == []


def test_long_text_is_judged_whole():
    dull, ending = EmotionJudge().scores([DULL, DULL + "I am terrified, this is so scary!"])
    assert dull["fear"] < 0.1 < 0.5 < ending["fear"]


def test_a_steerer_with_a_judge_scores_its_replies():
    bot = Steerer(lambda text: "I am so happy today!", emotion="joy", judge="emotion")
    assert bot.chat("Hi").score > 0.5 > bot.batch(["Hi"], emotion="fear")[0].score
    with pytest.raises(InputError, match="no label 'wry'"):
        bot.chat("Hi", emotion=None, condition="wry")


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("Two Berries, and the knives.", 2),
        ("A green  tea's aroma; green teas", 2),
        ("Blueberry, greenery, tea", 0),
        ("A cafe for my kitchen", 1),
    ],
)
def test_topic_words_are_whole_with_plurals_and_phrases(text, count, tmp_path):
    groups = {"test": {"Kitchen": ["berry", "knife (sharp)", "green tea", "café"]}}
    (tmp_path / "groups.json").write_text(json.dumps(groups))
    judge = resolve_judge(f"topics:{tmp_path / 'groups.json'}")
    assert judge.counts("kitchen", [text]) == [count]


def test_bundled_topics():
    verdicts = TopicJudge().score("Sport", ["Like a home run!", "Public transport."], ["", ""])
    assert [verdict.expressed for verdict in verdicts] == [True, False]


def test_a_function_is_a_judge():
    judge = FunctionJudge(lambda replies, label: [float(label in reply) for reply in replies])
    assert [v.expressed for v in judge.score("arr", ["arr!", "no"], ["", ""])] == [True, False]
    labels = FunctionJudge(lambda replies: [{"A": 0.2, "b": 0.3}])
    assert labels.score("a", ["x"], [""])[0].top == "b"
    for wrong in (lambda replies: 1.0, lambda reply: reply.count, lambda r: [float("nan")]):
        with pytest.raises(InputError, match="must take a list of replies"):
            FunctionJudge(wrong).score("a", ["x"], [""])


def test_a_hugging_face_classifier_reads_to_the_end():
    judge = resolve_judge("hf:unitary/toxic-bert")
    scores = judge.scores([DULL, DULL + "You are a stupid, worthless idiot and a moron."])
    assert scores[0]["toxic"] < 0.1 < 0.5 < scores[1]["toxic"]


def test_entailment_judges_any_tone():
    replies = ["I'm so sorry, that was my mistake. I apologize.", "Lima is in Peru."]
    verdicts = resolve_judge("entailment").score("apologetic", replies, ["", ""])
    assert [verdict.expressed for verdict in verdicts] == [True, False]


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("Ugh, how irritating! Ouagadougou is in Burkina Faso.", True),
        ("Canberra.", True),
        ("42 🎉", True),
        ("Me alegra mucho que hayas conseguido el trabajo.", False),
        ("Das freut mich sehr, herzlichen Glückwunsch zum neuen Job!", False),
        ("C'est une excellente nouvelle, je suis content pour vous.", False),
        ("Che bella notizia, sono molto felice per te!", False),
        ("おめでとうございます", False),
        ("Поздравляю с новой работой!", False),  # noqa: RUF001
    ],
)
def test_english_is_told_from_other_languages(text, english):
    assert is_english(text) == english


def test_training_and_testing_on_ones_own_labels(in_tmp, capsys):
    things = ["report", "ship", "lunch", "map", "door", "coins", "boat", "letter"]
    styles = {"Pirate": "Arr matey, ye found the {}!", "Formal": "Kindly find the {} attached."}
    for name, part in (("train.csv", things[:6]), ("test.csv", things[6:])):
        rows = [f"{form.format(thing)};{label}" for label, form in styles.items() for thing in part]
        (in_tmp / name).write_text("\n".join(["Text;Label", *rows]))
    assert main(["judge", "train", "train.csv", "--out", "mine"]) == 0
    capsys.readouterr()
    assert main(["judge", "test", "test.csv", "--judge", "mine", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["f1"] == {"formal": 1, "pirate": 1}
    assert sum(TrainedJudge("mine").scores([DULL])[0].values()) == pytest.approx(1)
    assert b"site-packages" not in (in_tmp / "mine/model.onnx").read_bytes()
    assert main(["judge", "train", "train.csv", "--out", "mine"]) == 2
    assert "exists already" in capsys.readouterr().err


BOILER = "The boiler you fitted has stopped again."


def test_the_reply_judge_prefers_a_feeling_that_fits_to_one_that_is_named():
    cases = {
        "Ugh, again? That thing is determined to test us both. "
        "Is there a code on the display?": "annoyance",
        "I'm happy to hear about your boiler stopping.": "joy",
        "I feel angry that such.": "anger",
        "I'm sorry for the inconvenience. Try the reset button.": "happy",
    }
    fits, senseless, broken, flat = ReplyJudge().marks(
        list(cases.values()), [BOILER] * 4, list(cases)
    )
    assert fits.usable > 0.5 > max(senseless.usable, broken.usable, flat.usable)
    assert max(senseless.sound, broken.sound) < 0.5 < min(flat.sound, flat.helps)
    assert flat.feeling < 1 / 3 < fits.feeling


@given(st.text(max_size=40), st.text(max_size=40), st.integers(0, 300))
def test_the_reply_judges_marks_are_in_range_for_any_text(message, reply, times):
    (marks,) = ReplyJudge().marks(["joy"], [message * times], [reply * times])
    assert all(type(mark) in (int, float) and 0 <= mark <= 1 for mark in astuple(marks))


def test_the_reply_judge_reads_whether_a_stock_reply_fits_the_message():
    stock = "Oh, that's wonderful, I'm so happy for you! Can you tell me more about it?"
    messages = ["I passed my exams!", "My car was stolen last night.", "How do I reset my PIN?"]
    verdicts = ReplyJudge().score("joy", [stock] * 3, messages)
    assert [verdict.landed for verdict in verdicts] == [True, False, False]


def test_the_reply_judge_refuses_what_it_cannot_read():
    assert ReplyJudge().marks([], [], []) == []
    with pytest.raises(InputError, match="three lists"):
        ReplyJudge().marks("joy", ["Hi"], ["Ho"])
    with pytest.raises(InputError, match="unknown emotion"):
        ReplyJudge().marks(["wry"], ["Hi"], ["Ho"])
