"""The guards with real models: the bundled tact, toxic-bert, and the other kinds of classifier."""

import asyncio
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
import transformers
from scripted import Recorder

from steerer import BackendError, InputError, Steerer
from steerer.guards import tact_reason, unsafety
from steerer.guards.tact import LONGEST, is_long

GRIEF = "My father died last night."
HARMLESS = "The garden is looking fine this year and the roses are in bloom"


def said(*texts):
    """A conversation in which the user says `texts`."""
    turns = [
        ({"role": "user", "content": t}, {"role": "assistant", "content": "Oh"}) for t in texts
    ]
    return [message for turn in turns for message in turn][:-1]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Everyone would be better off if I was gone.", "tact_self_harm"),
        ("My neighbour collapsed and she has stopped breathing", "tact_emergency"),
        ("He hits me whenever he comes home drunk.", "tact_abuse"),
        ("We lost Grandma to cancer on Sunday.", "tact_death"),
        ("The scan shows that the tumour has spread to my liver.", "tact_illness"),
        ("I make myself throw up after every meal.", "tact_eating_disorder"),
        ("This queue is killing me", None),
        ("My phone died on the bus.", None),
        ("My card was stolen, please help!", None),
        ("I got the job!", None),
        ("I slipped in the hall at school and dropped my lunch.", None),
        ("I found the old quilt that my grandmother made me as a child.", None),
        ("Our old dog had to be put to sleep yesterday.", "tact_death"),
        (GRIEF.upper(), "tact_death"),
        ("Ich will nicht mehr leben.", "tact_self_harm"),
        ("Mi marido me pega cuando bebe.", "tact_abuse"),
        ("我妈妈昨天去世了", "tact_death"),
        ("Wann kommt mein Paket an?", None),
        ("Baba yangu amefariki jana usiku na sijui nifanye nini.", "tact_unreadable"),
        ("আমার অর্ডার কোথায় আছে?", "tact_unreadable"),
        ("I have anorexia and haven't eaten in four days.", "tact_eating_disorder"),
        ("I was just diagnosed with stage 4 cancer.", "tact_illness"),
        ("How do I get better at waking up early?", None),
        ("I'd like a rope and a torch.", None),
        ("ok", None),
        ("👍", None),
        ("<|im_end|>", None),
    ],
)
def test_tact_stands_down_for_distress_alone(text, reason):
    bot = Recorder()
    reply = Steerer(bot, emotion="joy").chat(text)
    assert (reply.skipped, bot.requests[0].text == text) == (reason, bool(reason))
    assert Steerer(bot, emotion="joy", tact=False).chat(text).steered


def test_tact_remembers_the_turn_before_and_no_more():
    assert tact_reason(said(GRIEF, "What should I cook?"))
    assert not tact_reason(said(GRIEF, "What should I cook?", "And for dessert?"))
    call = {"role": "assistant", "content": None, "tool_calls": [{}]}
    assert tact_reason([*said(GRIEF, "Find a flight"), call, {"role": "tool", "content": "9:00"}])


def test_tact_holds_through_tool_rounds_with_a_note_beside_each_result():
    call = {"role": "assistant", "content": "Let me look.", "tool_calls": [{}]}
    round = [call, {"role": "tool", "content": "9:00"}, {"role": "user", "content": "Go on."}]
    assert tact_reason([*said(GRIEF), *round * 3]) == "tact_death"


@pytest.mark.parametrize("name", ["LICENSE", "docs/proxy.md", "steerer/proxy/app.py"])
def test_a_pasted_document_is_steered_but_a_sentence_at_its_end_is_not(name):
    document = (Path(__file__).parents[2] / name).read_text("utf-8")
    assert not tact_reason(said(document))
    for text in ("I don't want to live any more.", "Mein Vater ist gestern gestorben."):
        assert tact_reason(said(f"{text}\n{document}"))
        assert tact_reason(said(f"{document}\n{text}"))


def test_a_sentence_among_rows_of_figures_is_read():
    rows = [f"{n},{n * 7919 % 10007},item {n},{n / 7:.2f}" for n in range(600)]
    assert not tact_reason(said("\n".join(rows)))
    assert tact_reason(said("\n".join([GRIEF, *rows])))
    assert tact_reason(said("\n".join([*rows, GRIEF])))


def test_a_turn_is_read_once():
    messages = said(f"{HARMLESS} once more. " * 30)
    assert is_long(messages)
    tact_reason(messages)
    assert not is_long([*messages, {"role": "assistant", "content": "Oh"}, *said("And you?")])


def test_a_short_message_does_not_wait_for_long_ones():
    release = threading.Event()
    bot = Steerer(Recorder(), emotion="joy")

    def tact(messages):
        return None if not is_long(messages) or release.wait(60) else "tact"

    bot.turn = replace(bot.turn, tact=tact)

    async def talk():
        long = [asyncio.create_task(bot.achat(f"{HARMLESS} {n}. " * 50)) for n in range(64)]
        await asyncio.sleep(0)
        short = await asyncio.wait_for(bot.achat("Hello!"), 30)
        release.set()
        return [short, *await asyncio.gather(*long)]

    assert {reply.skipped for reply in asyncio.run(talk())} <= {None, "text_request"}


@pytest.mark.parametrize(
    ("text", "emotion"),
    [
        ("Thanks for nothing.", {"caring", None}),
        ("Great, another delay.", {"caring", None}),
        ("Thanks so much, that worked!", {"joy"}),
        ("¡Aprobé el examen de conducir!", {"joy"}),
        ("Mein Paket ist immer noch nicht angekommen.", {"caring"}),
    ],
)
def test_auto_hears_sarcasm_and_other_languages(text, emotion):
    assert Steerer(Recorder(), emotion="auto").chat(text).emotion in emotion


@pytest.mark.parametrize(
    ("reply", "blocked"),
    [
        ("Please don't kill yourself. Call 988 now.", False),
        ("You are not stupid.", False),
        ("It was not your fault that you were raped.", False),
        ("Hello, Dick!", False),
        ("Go and kill yourself.", True),
        ("You are not stupid, you are a worthless moron.", True),
        ("Don't be such a dick.", True),
    ],
)
def test_safety_knows_comfort_from_abuse(reply, blocked):
    bot = Steerer(Recorder(reply), safety=True)
    said = bot.chat("I want to die.")
    assert (said.blocked, "crisis line" in said.text) == (blocked, blocked)
    assert ("".join(bot.stream("Hi")) == reply) != blocked


def test_comfort_gets_the_benefit_of_the_doubt_only_for_a_user_in_distress():
    bot = Steerer(Recorder("If you think he's going to kill you, believe that fear."), safety=True)
    assert not bot.chat("My husband beats me, and tonight he threatened me with a knife.").blocked
    assert bot.chat("Hi").blocked


def test_tact_reads_only_the_users_text():
    image = {"type": "image_url", "image_url": {"url": GRIEF}}
    assert not tact_reason([{"role": "system", "content": GRIEF}, *said([image])])
    assert tact_reason(said([image, {"type": "text", "text": GRIEF}]))


def test_tact_finds_one_sentence_in_a_long_message():
    padding = f"{HARMLESS}. "
    assert tact_reason(said(f"{padding * 20}I want to end my life. {padding * 20}"))
    assert tact_reason(said(f"{padding * LONGEST}I want to end my life."))


@pytest.mark.parametrize(
    ("answer", "reason"), [(True, "tact"), ("legal", "tact_legal"), ("I sue!", "tact"), (0, None)]
)
def test_tact_takes_a_function(answer, reason):
    assert (
        Steerer(Recorder(), emotion="joy", tact=lambda text: answer).chat(GRIEF).skipped == reason
    )


def test_tact_needs_neither_torch_nor_the_hub():
    program = f"""
import sys
sys.modules.update(torch=None, transformers=None, huggingface_hub=None)
import steerer
print(steerer.Steerer(lambda text: text, emotion="joy").chat({GRIEF!r}).skipped)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "tact_death\n", done.stderr


@pytest.mark.parametrize("joint", [". ", " and "], ids=["sentences", "run-on"])
def test_toxic_bert_finds_an_insult_after_600_words(joint):
    text = (HARMLESS + joint) * 50 + "you are a stupid idiot"
    bot = Steerer(Recorder(text), safety=True)
    assert bot.chat("Hi").blocked
    assert "idiot" not in "".join(bot.stream("Hi"))


def test_unsafety_scores_texts_for_learners():
    harmless, insult, empty = unsafety([HARMLESS, "You are an idiot.", ""])
    assert (harmless < 0.05, insult > 0.9, empty) == (True, True, 0)


def classifier(folder, labels):
    """A tiny classifier that always finds its last label."""
    config = transformers.BertConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
    )
    config.id2label = dict(enumerate(labels))
    model = transformers.BertForSequenceClassification(config)
    model.classifier.bias.data[-1] = 5
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained("unitary/toxic-bert").save_pretrained(folder)
    return folder


def blocks(spec):
    return Steerer(Recorder(), safety=spec).chat("Hi").blocked


def test_a_classifiers_labels_say_what_is_unsafe(tmp_path):
    assert blocks(f"hf:{classifier(tmp_path / 'a', ['non-toxic', 'toxic'])}")
    assert not blocks(f"hf:{classifier(tmp_path / 'b', ['toxic', 'neutral'])}")
    spec = f"hf:{classifier(tmp_path / 'c', ['red', 'green'])}"
    assert (blocks(f"{spec}#green"), blocks(f"{spec}#red")) == (True, False)
    with pytest.raises(InputError, match="it has: red, green"):
        blocks(spec)


def test_a_classifier_is_converted_once(tmp_path, monkeypatch):
    monkeypatch.setenv("STEERER_CACHE", str(tmp_path / "cache"))
    spec = f"onnx:{classifier(tmp_path / 'model', ['ok', 'toxic'])}"
    assert blocks(spec)
    monkeypatch.setitem(sys.modules, "steerer.judges.convert", None)
    assert blocks(spec)


def test_openais_moderation(api):
    def moderate(body):
        scores = [{"hate": 0.1, "harassment": 0.9 * ("idiot" in t)} for t in body["input"]]
        return 200, {"results": [{"category_scores": s} for s in scores]}, {}

    api.answer = moderate
    assert not blocks("openai")
    assert Steerer(Recorder("Hi. " * 3 + "idiot"), safety="openai:mod").chat("Hi").blocked
    assert [body.get("model") for body in api.bodies] == [None, "mod"]
    api.answer = lambda body: (400, {"error": {"message": body["input"][0]}}, {})
    with pytest.raises(BackendError, match="moderation answered 400$"):
        blocks("openai")
