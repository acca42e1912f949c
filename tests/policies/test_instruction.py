import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Recorder

from steerer import EMOTIONS, Condition, PolicyError, Prompt, Steerer
from steerer.policies import Instruction
from steerer.policies.instruction import PolicyFile, read_policy

SAVED = Path(__file__).parents[1] / "saved"
HEAD = {"format": "steerer-policy", "version": 1}
TRAPS = ["{emotion}", "{topic}", "{0}", "{{x}}", "%s", "<mask>", "<|im_end|>", r"\1", "{", " é"]


@pytest.mark.parametrize("policy", ["general", "small"])
def test_bundled_policies_cover_every_condition(policy):
    bot = Steerer(Recorder(), policy=policy)
    for message in ("I got the job!", "Where is Lima?"):
        assert len({bot.chat(message, emotion=emotion).prompt for emotion in EMOTIONS}) == 27
        assert "knitting" in bot.chat(message, topic="knitting").prompt
        assert "wry" in bot.chat(message, condition="wry").prompt
    assert all(bot.turn.policy.system_prompt(Condition(emotion)) for emotion in EMOTIONS)


def test_the_default_policy_follows_the_model():
    def prompt(model, policy="instruction"):
        backend = Recorder()
        backend.model = model
        return Steerer(backend, emotion="joy", policy=policy).chat("Hi").prompt

    assert prompt("HuggingFaceTB/SmolLM2-360M-Instruct") == prompt(None, "small")
    assert prompt("large-model") == prompt(None, "general") != prompt(None, "small")


@given(st.lists(st.sampled_from(TRAPS), min_size=1, max_size=8).map("".join))
def test_users_text_stays_text(text):
    backend, topic = Recorder(), text.strip()
    Steerer(backend, topic=topic, policy=Instruction("On {topic} {x}: ", "before")).chat(text)
    assert backend.requests[0].text == f"On {topic} {{x}}: {text}"


def test_a_template_that_would_drop_part_of_the_condition_is_refused():
    bot = Steerer(Recorder(), emotion="joy", policy=Instruction("Show {emotion}."))
    with pytest.raises(PolicyError, match="needs {topic}"):
        bot.chat("Hi", topic="golf")
    with pytest.raises(PolicyError, match="has the slot {emotion}"):
        bot.chat("Hi", emotion=None, topic="golf")


def test_a_version_1_file_opens_and_the_bundled_policy_covers_the_rest():
    bot = Steerer(Recorder(), emotion="joy", policy=SAVED / "policy-1.json")
    assert bot.chat("Where is Lima?").prompt == "Be warm.\n\nAnswer, then say that you are happy."
    rotated = {bot.chat(f"Day {n}.").prompt for n in range(20)}
    assert rotated == {"Be warm.\n\nFirst way.", "Be warm.\n\nSecond way."}
    assert bot.chat("Hi", emotion=None, topic="Tea").prompt == "Mention Tea."
    assert bot.turn.policy.system_prompt(Condition("joy")) == "Be joyful."
    default = Steerer(Recorder(), emotion="fear").chat("Hi").prompt
    assert bot.chat("Hi", emotion="fear").prompt == default


@pytest.mark.parametrize("file", [read_policy(SAVED / "policy-1.json"), PolicyFile()])
def test_saving_loses_nothing(file, tmp_path):
    file.save(tmp_path / "copy.json")
    assert read_policy(tmp_path / "copy.json") == file


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("{oops", "not valid JSON: .* line 1"),
        ("[]", '"format": "steerer-policy"'),
        ({**HEAD, "version": 3}, "upgrade steerer"),
        ({**HEAD, "code": "os.system"}, "code: Extra inputs"),
        ({**HEAD, "emotions": {"jyo": {"system": "x"}}}, "the nearest are joy"),
        ({**HEAD, "emotions": dict.fromkeys(("joy", "Happy"), {"system": "x"})}, "more than one"),  # noqa: RUF024
        ({**HEAD, "topics": {"tea": {}}}, 'topics.tea: needs "system"'),
        (
            {**HEAD, "tones": {"*": {"turns": [{"after": "x", "when": "question"}]}}},
            "good_news too",
        ),
    ],
)
def test_a_broken_file_gets_one_line(content, says, tmp_path):
    path = tmp_path / "policy.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(PolicyError, match=says) as caught:
        Steerer(Recorder(), policy=path)
    assert "\n" not in str(caught.value)


def test_a_policy_of_ones_own():
    class Mirror:
        def prompt(self, condition, messages, attempt):
            return Prompt(after=f"{condition} x{len(messages)}")

    assert Steerer(Recorder(), emotion="joy", policy=Mirror()).chat("Hi").prompt == "joy x1"
