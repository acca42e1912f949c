"""Our own backends, served as Chat Completions."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from proxy.rig import CHAT, PATIENCE, WORDS, whole

from steerer import BackendError, BaseBackend, Completion, InputError, Request, Usage
from steerer.adapters.openai import OpenAIBackend
from steerer.policies import Instruction
from steerer.proxy.batcher import Batcher

CALL = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}


class Bot(BaseBackend):
    model = "bot-1"

    def __init__(self, answer):
        self.answer, self.requests = answer, []

    def complete(self, request):
        self.requests.append(request)
        return self.answer


@pytest.fixture
def serve(start, http):
    return lambda backend, **settings: CHAT.client(
        start(backend=backend, **settings), http_client=http
    )


def test_a_function_that_repeats_its_input(stream, serve):
    assert CHAT.call(serve(lambda text: text), stream, CHAT.request("Hi {0}")).text == "Hi {0}"


def test_a_backends_stream_is_relayed(serve, upstream, http):
    client = serve(OpenAIBackend("m", client=CHAT.client(upstream.root, http_client=http)))
    said = CHAT.call(client, True, stream_options={"include_usage": True})
    assert (said.deltas, said.output_tokens) == (WORDS, 3)
    assert "joy" in CHAT.system(upstream.seen[0].body)


def test_choices_tool_calls_and_usage(stream, serve):
    client = serve(Bot(Completion("", "tool_calls", Usage(5, 3), (CALL,), ("Other",))))
    if stream:
        with client.chat.completions.stream(
            **CHAT.request(), n=2, stream_options={"include_usage": True}
        ) as events:
            reply = events.get_final_completion()
    else:
        reply = client.chat.completions.create(**CHAT.request(), n=2)
    first, second = reply.choices
    assert (first.message.tool_calls[0].function.name, first.finish_reason) == (
        "look",
        "tool_calls",
    )
    assert (second.message.content, reply.usage.total_tokens) == ("Other", 8)
    assert [reply.model] == [model.id for model in client.models.list()] == ["bot-1"]


def test_a_client_sets_only_generation_options(serve):
    client = serve(bot := Bot(Completion("Yes")), options={"max_tokens": 9, "temperature": 1})
    others = {"custom_generate": "x", "chat_template": "x", "emotion": "anger", "extra_headers": {}}
    CHAT.call(client, False, temperature=0, presence_penalty=0, stop=None, extra_body=others)
    assert bot.requests[0].options == {"max_tokens": 9, "temperature": 0}
    assert bot.requests[0].condition.emotion == "joy"
    for cause, wrong in {
        "n: .* 16": {"n": 17},
        "max_tokens: .* integer": {"max_tokens": "many"},
        "needs a 'content'": {"messages": [{"role": "user"}]},
        "list of messages": {"messages": "Hi"},
    }.items():
        with pytest.raises(openai.BadRequestError, match=cause):
            CHAT.call(client, False, extra_body=wrong)
    with pytest.raises(openai.NotFoundError, match="chat/completions"):
        client.responses.create(model="m", input="Hi")


def test_a_failing_backend_gives_a_status_or_an_event(serve):
    class Breaking(Bot):
        def stream(self, request):
            yield from self.answer
            raise BackendError("the bot is down")

    with pytest.raises(openai.InternalServerError, match="the bot is down") as raised:
        CHAT.call(serve(Breaking([])), True)
    assert raised.value.response.headers["x-should-retry"] == "false"
    heard = []
    with pytest.raises(openai.APIError, match="the bot is down"):
        CHAT.call(serve(Breaking(["Hello"])), True, heard=heard)
    assert heard == ["Hello"]


def test_a_rasa_bot_gets_the_conversations_id(stream, serve, upstream):
    client = serve(f"rasa:{upstream.root}")
    upstream.scripts = [whole([{"text": "Hello"}]) for _ in range(4)]
    assert CHAT.call(client, stream, user="ann").text == "Hello"
    CHAT.call(client, stream, user="ann", extra_headers={"X-Steerer-Conversation": "42"})
    CHAT.call(client, stream)
    answer = client.chat.completions.with_raw_response.create(**CHAT.request(), stream=stream)
    assert answer.headers["x-steerer-skipped"] == "bot_did_not_steer"
    answer.http_response.close()
    ann, named, one, another = (seen.body["sender"] for seen in upstream.seen)
    assert (ann, named) == ("ann", "42")
    assert one != another


class Batching(BaseBackend):
    batch_size = 3

    def __init__(self):
        self.batches, self.go, self.cancelled = [], asyncio.Event(), 0

    def complete(self, request):
        raise AssertionError("not through a batch")

    async def abatch(self, requests):
        self.batches.append(texts := [request.text for request in requests])
        try:
            await self.go.wait()
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        if "fatal" in texts:
            raise TypeError("fatal")
        return [InputError("no") if text == "bad" else Completion(text.upper()) for text in texts]


def batched(scenario):
    async def main():
        model = Batching()
        batcher = Batcher(model)

        async def answer(text):
            request = Request([{"role": "user", "content": text}])
            return await batcher.acomplete(request)

        async def arrive(*texts):
            tasks = [asyncio.create_task(answer(text)) for text in texts]
            for _ in range(10):
                await asyncio.sleep(0)
            return tasks

        await asyncio.wait_for(scenario(model, arrive), PATIENCE)

    asyncio.run(main())


def test_what_arrives_while_the_model_works_forms_the_next_batch():
    async def scenario(model, arrive):
        tasks = await arrive("a") + await arrive("b", "bad") + await arrive("c", "d")
        model.go.set()
        results = await asyncio.gather(*tasks, return_exceptions=True)
        assert list(map(str, results)) == ["A", "B", "no", "C", "D"]
        assert model.batches == [["a"], ["b", "bad", "c"], ["d"]]

    batched(scenario)


def test_a_request_that_breaks_its_batch_fails_alone():
    async def scenario(model, arrive):
        model.go.set()
        results = await asyncio.gather(*await arrive("a", "fatal", "b"), return_exceptions=True)
        assert list(map(str, results)) == ["A", "fatal", "B"]

    batched(scenario)


def test_the_model_stops_only_when_all_its_callers_have_left():
    async def scenario(model, arrive):
        (a, b), (c, d) = await arrive("a", "b"), await arrive("c", "d")
        a.cancel()
        c.cancel()
        await arrive()
        assert model.cancelled == 0
        b.cancel()
        await arrive()
        model.go.set()
        assert (str(await d), model.cancelled, model.batches) == ("D", 1, [["a", "b"], ["d"]])

    batched(scenario)


def test_end_to_end_with_a_real_model(start, http):
    """The SDK calls a steering proxy, whose upstream is a served model that steers nothing."""
    from steerer.adapters.huggingface import HuggingFaceBackend

    model, sizes = HuggingFaceBackend("HuggingFaceTB/SmolLM2-135M-Instruct"), []
    advance = model.advance
    model.advance = lambda jobs: sizes.append(len(jobs)) or advance(jobs)
    served = start(backend=model, emotion=None)
    policy = Instruction('Start your answer with "I am so happy".', "after")
    plain, steered = (
        CHAT.client(root, http_client=http)
        for root in (served, start(served + "/v1", policy=policy))
    )
    request = CHAT.request("I got the job!") | {"max_tokens": 6, "temperature": 0}

    streamed = CHAT.call(steered, True, request)
    assert "happy" in streamed.text
    assert len(streamed.deltas) > 1
    with ThreadPoolExecutor(6) as pool:
        texts = list(
            pool.map(lambda client: CHAT.call(client, False, request).text, [plain, steered] * 3)
        )
    assert set(texts[1::2]) == {streamed.text}
    assert streamed.text not in texts[::2]
    assert max(sizes) > 1
