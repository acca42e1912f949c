"""What is particular to the wrapped client. The sync one also runs the tests of the server."""

import asyncio
import threading

import anthropic
import httpx2
import openai
import pytest
from openai.types.chat import ChatCompletion
from proxy.rig import CHAT, DROP, MESSAGES, RESPONSES, WORDS, Script, sse, until, whole

from steerer import InputError
from steerer.proxy import wrap


def with_async_client(upstream, steering, use):
    async def main():
        plain = openai.AsyncOpenAI(base_url=upstream.url, api_key="sk-client", max_retries=0)
        async with wrap(plain, **steering) as client:
            result = await use(client)
        assert plain.is_closed()
        return result

    return asyncio.run(main())


def test_the_async_client_is_steered(upstream, steering):
    async def use(client):
        reply = await client.chat.completions.create(**CHAT.request())
        async with client.responses.stream(**RESPONSES.request()) as events:
            return reply, await events.get_final_response()

    reply, response = with_async_client(upstream, steering, use)
    assert type(reply) is ChatCompletion
    assert reply.choices[0].message.content == response.output_text == "".join(WORDS)
    assert response.instructions is None
    assert all(b"joy" in seen.raw for seen in upstream.seen)


def test_anthropics_async_client_is_steered(upstream, steering):
    async def main():
        plain = anthropic.AsyncAnthropic(base_url=upstream.root, api_key="sk-client")
        async with (
            wrap(plain, **steering) as client,
            client.messages.stream(**MESSAGES.request()) as events,
        ):
            return [text async for text in events.text_stream]

    assert asyncio.run(main()) == WORDS
    assert "joy" in upstream.seen[0].body["system"]


def test_the_async_client_cancels_and_raises_as_the_sdk_does(upstream, steering):
    begun = sse(*CHAT.events(WORDS))[:2]
    never = threading.Event()
    upstream.scripts = [
        Script([], head_after=never),
        Script([*begun, never]),
        Script([*begun, DROP]),
    ]

    async def use(client):
        call = asyncio.create_task(client.chat.completions.create(**CHAT.request()))
        await asyncio.to_thread(until, lambda: upstream.seen)
        call.cancel()
        await (await client.chat.completions.create(**CHAT.request(), stream=True)).close()
        await asyncio.to_thread(until, lambda: all(seen.cancelled for seen in upstream.seen))
        with pytest.raises(openai.APIConnectionError):
            [_ async for _ in await client.chat.completions.create(**CHAT.request(), stream=True)]

    with_async_client(upstream, steering, use)


def test_the_clients_own_options_hold_and_the_original_is_untouched(upstream, steering):
    hooked = []
    http = httpx2.Client(headers={"x-mine": "1"}, event_hooks={"request": [hooked.append]})
    plain = CHAT.client(upstream.root, http_client=http, max_retries=1)
    client = wrap(wrap(plain, **steering), **steering | {"emotion": "fear"})
    upstream.scripts = [whole({}, 500, **{"retry-after-ms": "1"})]
    CHAT.call(client.with_options(timeout=50), False)
    client.models.retrieve("m")
    CHAT.call(plain, False)
    failed, retried, _, unsteered = upstream.seen
    assert type(client) is openai.OpenAI
    assert (
        CHAT.system(failed.body) == CHAT.system(retried.body) == "Always answer with fear, please."
    )
    assert unsteered.body == CHAT.request()
    assert [seen.headers["x-mine"] for seen in upstream.seen] == ["1"] * len(hooked)


def test_a_time_out_is_the_sdks_own(upstream, steering, http):
    upstream.scripts = [Script([], head_after=threading.Event())]
    with pytest.raises(openai.APITimeoutError):
        CHAT.call(
            wrap(CHAT.client(upstream.root, http_client=http), **steering), False, timeout=0.2
        )


def test_the_sync_client_works_inside_an_event_loop(upstream, steering, http):
    async def main():
        return CHAT.call(wrap(CHAT.client(upstream.root, http_client=http), **steering), True)

    assert asyncio.run(main()).deltas == WORDS


def test_wrong_input_is_named(upstream, steering, http):
    with pytest.raises(InputError, match="OpenAI or Anthropic client"):
        wrap("openai:m")
    client = wrap(CHAT.client(upstream.root, http_client=http), **steering)
    with pytest.raises(openai.BadRequestError, match="unknown emotion"):
        CHAT.call(client, False, extra_headers={"X-Steerer-Emotion": "glee"})
