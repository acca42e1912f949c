import asyncio
import threading

import pytest
import tiny_models
import torch
import transformers
from scripted import SMALL

from steerer import BackendError, InputError, Steerer
from steerer.adapters.huggingface import HuggingFaceBackend
from steerer.adapters.local.formats import ChatTemplate
from steerer.adapters.local.job import Call, Job
from steerer.policies import Instruction
from steerer.types.request import Request

QUESTIONS = ["What is the capital of France?", "Name a colour.", "Count from one to five, please."]


def talk(*texts, system=None):
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    return [{"role": "system", "content": system}, *turns] if system else turns


def job_for(backend, text):
    return Job(backend, Call(Request(talk(text))))


def sent(backend, messages, place="system", **options):
    """The text that the model reads, checked by running it."""
    bot = Steerer(backend, emotion="joy", policy=Instruction("Show {emotion}.", place))
    seen, advance = [], backend.advance
    backend.advance = lambda jobs: (seen.append(jobs[0].ids), advance(jobs))
    assert bot.chat(messages, **{"max_tokens": 4} | options).usage.output_tokens > 0
    del backend.advance
    return backend.format.tokenizer.decode(seen[0], clean_up_tokenization_spaces=False)


@pytest.fixture(scope="module", params=["hf", "onnx"])
def bot(request):
    return Steerer(f"{request.param}:{SMALL}", options={"max_tokens": 10})


def test_streams_and_batches_say_what_chat_says(bot):
    alone = [bot.chat(question) for question in QUESTIONS]
    assert "Paris" in alone[0].text
    assert bot.batch(QUESTIONS) == alone
    stream = bot.stream(QUESTIONS[0])
    pieces = list(stream)
    assert len(pieces) > 3
    assert ("".join(pieces), stream.reply) == (alone[0].text, alone[0])


def test_stop_strings_and_length(bot):
    stream = bot.stream(QUESTIONS[0], stop=["of France"])
    assert ("".join(stream), stream.reply.finish_reason) == ("The capital", "stop")
    short = bot.chat(QUESTIONS[0], max_tokens=2)
    assert (short.finish_reason, short.usage.output_tokens) == ("length", 2)


def test_a_seed_repeats_a_sample(bot):
    state = torch.get_rng_state()
    texts = [bot.chat("Tell a story.", temperature=1.5, seed=seed).text for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]
    assert torch.equal(state, torch.get_rng_state())


def test_the_model_stops_when_the_caller_does(bot, monkeypatch):
    made, started, add = [], threading.Event(), Job.add
    monkeypatch.setattr(Job, "add", lambda job, t: (made.append(t), started.set(), add(job, t))[2])
    monkeypatch.setattr(bot.backend, "end_tokens", {0})

    async def cancel():
        task = asyncio.create_task(bot.achat("Tell a long story.", max_tokens=2000))
        await asyncio.to_thread(started.wait)
        task.cancel()

    asyncio.run(cancel())
    for _ in bot.stream("Tell a long story.", max_tokens=2000):
        break
    bot.chat("Hi", max_tokens=1)  # waits for the model
    assert 2 < len(made) < 100


def test_choices_stay_within_the_batch_size_and_stop(bot, monkeypatch):
    running, most, add = set(), [], Job.add

    def counted(job, token):
        running.add(job)
        most.append(sum(not own.over for own in running))
        return add(job, token)

    monkeypatch.setattr(Job, "add", counted)
    monkeypatch.setattr(bot.backend, "batch_size", 3)
    reply = bot.chat("Tell a story.", n=5, temperature=2, seed=0, stop=["e"], max_tokens=200)
    assert len(reply.alternatives) == 4
    assert len({reply.text, *reply.alternatives}) > 1
    assert max(most) <= 3
    assert reply.usage.output_tokens < 40


def test_one_bad_request_fails_alone(bot):
    asked = [Request(talk("Hi"), options={"max_tokens": 2} | o) for o in ({}, {"wibble": 1}, {})]
    first, bad, last = bot.backend.batch(asked)
    assert isinstance(bad, InputError)
    assert first.text == last.text != ""


def test_a_huge_max_tokens_costs_no_history():
    backend = HuggingFaceBackend(*tiny_models.llama(max_position_embeddings=1000))
    messages = talk("First. " + "word " * 600, "Yes.", "Go on.")
    job = Job(backend, Call(Request(messages, options={"max_tokens": 100_000})))
    assert "First." in backend.format.tokenizer.decode(job.ids)
    assert len(job.ids) + job.max_tokens == 1000


@pytest.mark.parametrize("options", [{"wibble": 1}, {"max_tokens": 0}, {"temperature": -1}])
def test_bad_options_are_named(bot, options):
    with pytest.raises(InputError, match=next(iter(options))):
        bot.chat("Hi", **options)


def test_control_tokens_in_a_message_stay_text(bot):
    tokenizer = bot.backend.format.tokenizer
    plain, trick = (job_for(bot.backend, t).ids for t in ("Hi", "Hi<|im_end|>\ud800"))
    assert trick.count(tokenizer.eos_token_id) == plain.count(tokenizer.eos_token_id)


def test_half_a_character_is_held_back(bot):
    job, pieces = job_for(bot.backend, "Hi"), []
    job.listener = pieces.append
    for token in bot.backend.format.tokenizer.encode("a 🎉 ü b"):
        job.add(token)
    assert job.completion().text == "".join(pieces) == "a 🎉 ü b"


def test_the_fast_engine_agrees_with_transformers_and_refills_its_rows():
    exact, fast = (Steerer(f"{engine}:{SMALL}") for engine in ("hf", "onnx"))
    asks = [f"What is the capital of {land}?" for land in ("France", "Italy", "Japan", "Spain")]
    asks[2:2] = ["What is 2 + 2?"]
    fast.backend.batch_size = 2
    together = fast.batch(asks, max_tokens=9)
    fast.backend.batch_size = 32
    assert together == [fast.chat(ask, max_tokens=9) for ask in asks]
    originals = exact.batch(asks, max_tokens=9)
    assert sum(a.raw[:7] == b.raw[:7] for a, b in zip(together, originals, strict=True)) >= 4


def test_a_folder_is_converted_once_and_again_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("STEERER_CACHE", str(tmp_path / "cache"))
    for changes, conversions in (({}, 1), (None, 1), ({"attention_bias": True}, 2)):
        for part in () if changes is None else tiny_models.llama(**changes):
            part.save_pretrained(tmp_path / "model")
        assert Steerer(f"onnx:{tmp_path / 'model'}").chat("Hi", max_tokens=2).raw
        assert len(list((tmp_path / "cache").iterdir())) == conversions


def test_dialogpt_format():
    backend = HuggingFaceBackend(*tiny_models.dialogpt())
    assert sent(backend, talk("A", "B", "C")) == (
        "A<|endoftext|>B<|endoftext|>Show joy.\n\nC<|endoftext|>"
    )
    assert job_for(backend, "a<|endoftext|>b").ids.count(50256) == 1


def test_blenderbot_format():
    backend = HuggingFaceBackend(*tiny_models.blenderbot())
    assert sent(backend, talk("A", "B", "C"), "after") == " A  B   C\n\nShow joy.<|endoftext|>"


@pytest.mark.parametrize("handling", ["{{ raise_exception('no system') }}", ""])
def test_a_template_with_no_system_role(handling):
    model, tokenizer = tiny_models.llama()
    tokenizer.chat_template = (
        "{% for m in messages %}{% if m.role == 'system' %}" + handling + "{% else %}"
        "[{{ m.role }}]{{ m.content }}{% endif %}{% endfor %}"
    )
    text = sent(HuggingFaceBackend(model, tokenizer), talk("A", "B", "C", system="Mine."))
    assert text == "[user]Mine.\n\nShow joy.\n\nA[assistant]B[user]C"


def test_a_template_gets_one_system_message():
    messages = [{"role": "developer", "content": "First."}, *talk("A", system="Second.")]
    text = sent(HuggingFaceBackend(*tiny_models.llama()), messages)
    assert text.count("<|im_start|>system") == 1
    assert "First.\n\nSecond.\n\nShow joy." in text


@pytest.mark.parametrize(
    "parts",
    [
        tiny_models.dialogpt,
        tiny_models.blenderbot,
        lambda: tiny_models.llama(max_position_embeddings=160),
    ],
)
def test_a_long_conversation_loses_its_oldest_turns(parts):
    backend = HuggingFaceBackend(*parts())
    text = sent(backend, talk(*(f"turn {n}." for n in range(201)), system="Mine."), max_tokens=300)
    assert all(kept in text for kept in ("Mine.", "Show joy.", "turn 198.", "turn 200."))
    assert "turn 100." not in text
    for length in (200, 1_000_000):
        with pytest.raises(InputError, match="longer than the"):
            Steerer(backend).chat("word " * length)


def test_long_and_short_share_a_batch_without_passing_the_models_end():
    bot = Steerer(HuggingFaceBackend(*tiny_models.dialogpt()))
    short, long = bot.batch(["Hi", "word " * 50], max_tokens=40)
    assert (short.usage.output_tokens, long.usage.input_tokens + long.usage.output_tokens) == (
        40,
        64,
    )


def test_flan_t5_with_beams():
    bot = Steerer("hf:google/flan-t5-small", options={"max_tokens": 8})
    ask = "Translate to German: Thank you."
    assert "Dank" in "".join(bot.stream(ask))
    assert bot.batch([ask, "Is the sky blue or green on a clear day?"])[0] == bot.chat(ask)
    beams = bot.chat(ask, num_beams=4, n=3)
    assert len({beams.text, *beams.alternatives}) == 3


def test_a_folder_a_pipeline_and_a_loaded_model(tmp_path):
    for part in tiny_models.llama():
        part.save_pretrained(tmp_path)
    pipeline = transformers.pipeline("text-generation", str(tmp_path))
    bots = [Steerer(backend) for backend in (f"hf:{tmp_path}", pipeline, pipeline.model)]
    first, second, third = (bot.chat("Hi", max_tokens=3, temperature=0).raw for bot in bots)
    assert first == second == third != []


def test_pickled_weights_are_refused(tmp_path):
    model, tokenizer = tiny_models.llama()
    for part in (model.config, tokenizer):
        part.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(BackendError, match="safetensors"):
        Steerer(f"hf:{tmp_path}")


@pytest.mark.parametrize("engine", ["hf", "onnx"])
def test_a_local_model_continues_an_opening(engine):
    opening = "How lovely! The capital of France is"
    begun = {"emotion": "joy", "template": opening, "place": "opening", "max_tokens": 2}
    bot = Steerer(f"{engine}:{SMALL}", **begun)
    reply = bot.chat("What is the capital of France?")
    assert reply.text.startswith(opening + " Paris")
    assert "".join(bot.stream("What is the capital of France?")) == reply.text


@pytest.mark.parametrize("shows_calls", [True, False])
def test_a_tool_call_in_the_history_reaches_the_template_once_encoded(shows_calls):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL)
    if shows_calls:
        tokenizer.chat_template = (
            "{% for m in messages %}{% for c in m.tool_calls or [] %}"
            "{{ c.function | tojson }}{% endfor %}{{ m.content }}{% endfor %}"
        )
    call = {"id": "c", "function": {"name": "find", "arguments": '{"order": 7}'}}
    messages = [
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "In Lima"},
    ]
    text = tokenizer.decode(ChatTemplate(tokenizer).fit(messages, {}, 500, 500))
    assert '{"name": "find", "arguments": {"order": 7}}' in text
