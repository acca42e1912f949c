"""Openings that fit the situation, the strength and the conversation."""

import json
import re
from collections import Counter

import pytest
from scripted import Recorder

from steerer import EMOTIONS, Condition, InputError, Skip, Steerer
from steerer.judges.reader import situation_of
from steerer.policies.bundled import bundled_file
from steerer.policies.instruction.history import without_opening
from steerer.utils.model_names import is_small, thinks

MESSAGES = {
    "good_news": "My daughter just won her first swimming race!",
    "bad_news": "I failed my driving test again and I feel awful.",
    "question": "What time do you open on Sundays",
    "problem": "The kettle that you sent me leaks from the base.",
    "greeting": "Hello there!",
    "text": "Translate into French: the shop is closed today.",
}
JOY = bundled_file("small").emotions["joy"]
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {}}}]


def small_bot(model="smollm2:360m", **settings):
    backend = Recorder()
    backend.model, backend.prefill = model, True
    return Steerer(backend, **{"emotion": "joy", **settings})


def openings(entry, situation, strength="clear"):
    turns = (t for t in entry.turns if situation in t.when and t.strength == strength)
    return tuple(opening for turn in turns for opening in turn.openings)


@pytest.mark.parametrize(("situation", "message"), MESSAGES.items())
def test_the_situation_is_read_alone_and_at_the_end_of_a_long_message(situation, message):
    assert situation_of(message) == situation
    if situation in ("question", "problem", "text"):
        assert situation_of("The garden is green in May. " * 5000 + "\n" + message) == situation


@pytest.mark.parametrize("tact", [True, False])
@pytest.mark.parametrize("situation", list(MESSAGES)[:-1])
def test_the_opening_fits_and_the_bots_prompt_is_untouched(situation, tact):
    system = {"role": "system", "content": "You sell kettles."}
    user = {"role": "user", "content": MESSAGES[situation]}
    reply = small_bot(tact=tact).chat([system, user])
    assert reply.text.startswith(openings(JOY, situation))
    assert reply.request.messages[:2] == [system, user]


@pytest.mark.parametrize("model", ["smollm2:360m", "large"])
def test_a_request_for_text_is_not_steered(model):
    reply = small_bot(model).chat(MESSAGES["text"])
    assert (reply.skipped, reply.request.text) == (Skip.TEXT_REQUEST, MESSAGES["text"])


def test_a_template_and_another_language_are_not_taken_for_that():
    assert small_bot(template="Be {adjective}.").chat(MESSAGES["text"]).steered
    assert [situation_of(t) for t in ("Où est le code source ?", "我得到了这份工作")] == [
        "question",
        "good_news",
    ]


@pytest.mark.parametrize(
    "messages",
    [
        "What is your name?",
        "I got the job! What should I wear?",
        "Delete my account.",
        "I don't like your company. Delete my account.",
        [
            {"role": "system", "content": "You answer for a shop. Returns are free."},
            {"role": "user", "content": "The dish arrived three weeks ago and I don't like it."},
        ],
    ],
)
def test_what_may_be_a_request_is_not_turned_into_a_question_back(messages):
    assert small_bot().chat(messages).request.prompt.first_words[-1] in ".!?"


@pytest.mark.parametrize("situation", list(MESSAGES)[:-1])
def test_a_bot_with_a_system_prompt_is_called_as_it_would_be_unsteered(situation):
    messages = [
        {"role": "system", "content": "Give no medical advice."},
        {"role": "user", "content": MESSAGES[situation]},
    ]
    reply, plain = (small_bot(policy=name).chat(messages) for name in ("small", "none"))
    assert reply.request.messages == messages
    assert reply.request.options == plain.request.options
    assert reply.text == f"{reply.prompt} {plain.text}"
    assert reply.prompt in openings(JOY, situation)


@pytest.mark.parametrize("situation", list(MESSAGES)[:-1])
def test_without_one_the_reply_is_begun_and_only_news_is_dictated(situation):
    message = MESSAGES[situation]
    assert small_bot().chat(message).request.messages[-1]["role"] == "assistant"
    sent = small_bot(prefill="off").chat(message).request.text
    assert (sent != message) == situation.endswith("news")


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ('"@ the race?"', "@ the race?"),
        (' "@ the "big" race', ' @ the "big" race'),
        ('"@" the race ("Go")?', '@ the race ("Go")?'),
        ('"Swim on" is my motto.', '"Swim on" is my motto.'),
        ('@ the "race"?', '@ the "race"?'),
    ],
)
def test_quotation_marks_are_not_copied_with_dictated_words(said, shown):
    def words(text):
        return text.split('"')[1]

    bot = Steerer(lambda text: said.replace("@", words(text)), emotion="joy", policy="small")
    reply = bot.chat(MESSAGES["good_news"])
    assert reply.text == shown.replace("@", words(reply.prompt))


def test_a_greeting_that_asks_something_is_a_question():
    assert list(map(situation_of, ("What is your name?", "How are you?"))) == [
        "question",
        "greeting",
    ]


@pytest.mark.parametrize(
    ("said", "field", "shown"),
    [
        ("1. Unplug it.", None, "@\n\n1. Unplug it."),
        ('{"open": 9}', None, '{"open": 9}'),
        ("", None, ""),
        ("<think>Hm.</think>At nine.", None, "<think>Hm.</think>@ At nine."),
        ('{"n": 1, "say": "At nine."} Bye.', "say", '{"n": 1, "say": "@ At nine."} Bye.'),
    ],
)
def test_a_preface_stands_only_before_prose(said, field, shown):
    bot = Steerer(lambda text: said, emotion="joy", policy="small", field=field)
    reply = bot.chat(MESSAGES["question"])
    assert reply.text == shown.replace("@", reply.prompt)


@pytest.mark.parametrize("condition", [{"strength": 1}, {"emotion": None, "topic": "golf"}])
def test_the_bot_sees_its_earlier_replies_without_our_words(condition):
    bot = small_bot(**condition, prefill="off")
    question = {"role": "user", "content": MESSAGES["question"]}
    first = bot.chat([question])
    second = bot.chat([question, {"role": "assistant", "content": first.text}, question])
    assert (
        second.request.conversation[1]["content"] == small_bot(policy="none").chat([question]).text
    )
    assert second.request.prompt.preface not in first.text


def test_an_opening_that_starts_with_another_is_taken_out_whole():
    known = {"Oh, really?", "Oh, really? That's nice.", "Wow!"}
    assert without_opening("Oh, really? That's nice. Wow! Go on.", known) == "Go on."


def test_no_opening_comes_back_in_a_conversation():
    bot, history, used = small_bot(tag=True), [], []
    for _ in range(14):
        history.append({"role": "user", "content": MESSAGES["good_news"]})
        reply = bot.chat(history)
        history.append({"role": "assistant", "content": reply.text})
        used += filter(None, [reply.request.prompt.opening])
        assert reply.steered
    assert len(used) == len(set(used)) >= 8
    lead_ins = [opening.rpartition(re.findall(r"[.!?]", opening)[-1])[2] for opening in used]
    uses = Counter(map(str.strip, lead_ins))
    assert uses.keys() == set(JOY.turns[0].lead_in)
    assert max(uses.values()) - min(uses.values()) <= 1


@pytest.mark.parametrize(
    "call",
    [
        {"messages": "Wann öffnet der Laden am Sonntag und wo kann ich parken?"},
        {"messages": MESSAGES["question"], "tools": TOOLS},
    ],
)
def test_another_language_or_a_tool_gets_an_instruction_in_its_place(call):
    assert small_bot().chat(**call).prompt == small_bot(policy="general").chat(**call).prompt


def test_a_thought_is_not_cut_off():
    message = MESSAGES["good_news"]
    for reply in (
        small_bot("qwen3:0.6b").chat(message),
        small_bot().chat(message, reasoning_effort="low"),
        small_bot().chat(message, extra_body={"chat_template_kwargs": {"enable_thinking": True}}),
    ):
        assert reply.request.messages[-1]["role"] == "user"
        assert "Begin your reply with" in reply.prompt


def test_an_emotion_and_a_topic_share_one_opening():
    prompt = small_bot(topic="golf").chat(MESSAGES["good_news"]).request.prompt
    assert prompt.opening.startswith(openings(JOY, "good_news"))
    assert ("golf" in prompt.opening, "golf" in str(prompt)) == (False, True)


def test_strength_chooses_the_words():
    message = MESSAGES["good_news"]
    subtle, clear, intense = (small_bot(strength=s).chat(message).text for s in (0.25, 0.5, 1))
    assert subtle.startswith(openings(JOY, "good_news", "subtle"))
    assert [any(more in text for more in JOY.emphasis) for text in (clear, intense)] == [
        False,
        True,
    ]


def test_a_spelling_sets_the_strength_until_another_does():
    furious = Steerer(Recorder(), emotion="Furious").condition
    assert furious == Condition("anger", strength=1)
    assert furious.updated(topic="tea").strength == 1
    assert furious.updated(emotion="joy") == Condition("joy")
    assert furious.updated(emotion="irritated").strength == 0.25
    assert furious.updated(strength="0.8").updated(emotion="joy").strength == 0.8
    assert Steerer(Recorder(), emotion="furious", strength=0.5).condition == Condition("anger")
    for wrong in ("loud", "nan", "2"):
        with pytest.raises(InputError, match="from 0 to 1"):
            furious.updated(strength=wrong)


def test_a_tone_is_passed_on_as_written():
    assert "is: subtly warm. " in Steerer(Recorder(), condition="subtly warm").chat("Hi").prompt


@pytest.mark.parametrize("emotion", EMOTIONS)
def test_openings_are_whole_and_give_no_figure_or_consent(emotion):
    entry = bundled_file("small").emotions[emotion]
    for opening in (opening for turn in entry.turns for opening in turn.openings):
        assert re.fullmatch(r"[A-Z][^\d\"]+[.!?]", opening)
        assert not re.match(r"(Yes|Sure|Certainly|Of course)\b", opening)
    assert all(len(openings(entry, situation)) >= 3 for situation in list(MESSAGES)[:-1])


def test_a_file_falls_back_from_a_situation_to_its_kind(tmp_path):
    turns = [{"after": name, "when": name} for name in ("bad_news", "question", "statement")]
    file = {"format": "steerer-policy", "version": 2, "emotions": {"joy": {"turns": turns}}}
    (path := tmp_path / "policy.json").write_text(json.dumps(file))
    bot = Steerer(Recorder(), emotion="joy", policy=path)
    prompts = [bot.chat(MESSAGES[name]).prompt for name in ("bad_news", "good_news", "problem")]
    assert prompts == ["bad_news", "statement", "question"]


@pytest.mark.parametrize(
    ("name", "small", "thinking"),
    [
        ("HuggingFaceTB/SmolLM2-1.7B-Instruct", True, False),
        ("smollm2", True, False),
        ("llama3.2:1b-instruct-q4_K_M", True, False),
        ("/models/qwen2.5-0_5b-instruct-q8_0.gguf", True, False),
        ("gemma3n:e2b", True, False),
        ("deepseek-r1:1.5b", True, True),
        ("Qwen/Qwen3-30B-A3B", False, True),
        ("Qwen2.5-7B-Instruct-1M", False, False),
        ("mixtral:8x7b", False, False),
        ("llama3.1:405b", False, False),
        ("some-model-1m", False, False),
        ("gpt-4o-mini", False, False),
        (None, False, False),
    ],
)
def test_what_a_models_name_says(name, small, thinking):
    assert (is_small(name), thinks(name)) == (small, thinking)
