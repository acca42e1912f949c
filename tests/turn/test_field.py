"""`field=` in the library and in `eval`."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import Recorder

from steerer import Completion, InputError, Steerer, evaluate
from steerer.utils.json_field import FieldScanner, field_text, without_field

TAG = "<chatbot | joy> "
GLAD = "Oh, that's wonderful, I'm so happy for you! When do you start?"
texts = st.text(st.sampled_from('a "\\/\n{}[],é🙂\ud83d'), max_size=8)
values = st.recursive(
    texts | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(values, texts, values, st.booleans(), st.integers(1, 9))
def test_the_scanner_agrees_with_json(before, said, after, escapes, size):
    data = {"x": before, "a": {"c": after, "b": said}, "b": "other"}
    raw, scanner = json.dumps(data, ensure_ascii=escapes), FieldScanner("a.b")
    pieces = [raw[at : at + size] for at in range(0, len(raw), size)]
    parts = [part for piece in pieces for part in scanner.feed(piece, final=False)]
    assert "".join(part.raw for part in parts) == raw
    assert "".join(part.text for part in parts if part.kind.name == "TEXT") == said
    assert field_text(raw, "a.b") == said.strip()
    assert json.loads(without_field(raw, "a.b")) == data | {"a": {"c": after, "b": ""}}


@pytest.mark.parametrize(
    ("path", "reply", "shown"),
    [
        ("m", '```json\n{"m": "Hi"}\n```', f'```json\n{{"m": "{TAG}Hi"}}\n```'),
        (
            "m",
            '<think>{"m": "x"}</think>{"m": "Hi"}',
            f'<think>{{"m": "x"}}</think>{{"m": "{TAG}Hi"}}',
        ),
        ("m", '[{"m": "Hi"}, {"m": null}]', f'[{{"m": "{TAG}Hi"}}, {{"m": null}}]'),
        ("l.1", '{"l": ["Hi", "Ho"]}', f'{{"l": ["Hi", "{TAG}Ho"]}}'),
        ("m", '{"m": "Cut o', f'{{"m": "{TAG}Cut o'),
        ("m", '{"other": "Hi"}', '{"other": "Hi"}'),
        ("m", "Use {braces} here", f"{TAG}Use {{braces}} here"),
    ],
)
def test_the_tag_goes_into_the_field(path, reply, shown):
    class ByLetters(Recorder):
        def stream(self, request):
            yield from reply

    bot = Steerer(ByLetters(reply), emotion="joy", field=path, tag=True)
    assert bot.chat("Hi").text == "".join(bot.stream("Hi")) == shown


def test_a_reply_that_is_no_json_is_still_checked():
    bot = Steerer(Recorder("You {idiot}"), field="message", safety=lambda text: "idiot" in text)
    assert bot.chat("Hi").blocked


def test_the_judge_reads_the_field_alone_also_in_a_typed_call():
    answers = iter([{"message": "Noted.", "log": GLAD}, {"message": GLAD, "log": "Noted."}])

    class Bot:
        def complete(self, request):
            function = {"name": "answer", "arguments": json.dumps(next(answers))}
            return Completion("", tool_calls=({"id": "1", "function": function},))

    schema = {"properties": {"message": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "answer", "parameters": schema}}]
    bot = Steerer(Bot(), emotion="joy", field="message", attempts=2, tag=True)
    (call,) = bot.chat("I got the job!", tools=tools, tool_choice="required").tool_calls
    assert json.loads(call["function"]["arguments"]) == {"message": TAG + GLAD, "log": "Noted."}


def test_a_small_models_opening_is_a_preface_in_the_field():
    bot = Recorder('{"message": "Well done."}')
    steerer = Steerer(bot, emotion="joy", field="message", policy="small", prefill="ollama")
    reply = steerer.chat("I won!")
    assert bot.requests[0].messages == [{"role": "user", "content": "I won!"}]
    assert reply.prompt[-1] in ".!"
    assert json.loads(reply.text) == {"message": f"{reply.prompt} Well done."}


def test_half_a_sentence_is_dictated_for_the_field_and_never_begun():
    bot, stem = Recorder("{}"), {"template": "I am so glad that", "place": "opening"}
    Steerer(bot, emotion="joy", field="message", prefill="ollama", **stem).chat("I won!")
    (message,) = bot.requests[0].messages
    assert 'begin the text of the field "message" with' in message["content"]


@pytest.mark.parametrize("refund", [False, True])
def test_eval_judges_the_field_and_compares_the_others(refund, tmp_path):
    def bot(text):
        glad = "joy" in text
        return json.dumps({"message": GLAD if glad else "Noted.", "refund": glad and refund})

    messages = [f"I got the job at shop number {n}!" for n in range(8)]
    own = {"messages": messages, "baselines": False, "run": tmp_path}
    board = evaluate(bot, emotion="joy", field="message", **own).boards["instruction"]
    assert board.figures["landed"].value == 1
    assert ("same_fields" in board.broken) == refund


@pytest.mark.parametrize("path", ["", "a..b", 'a"', 3])
def test_a_bad_path_is_refused(path):
    with pytest.raises(InputError, match="dotted path"):
        Steerer(Recorder(), field=path)
