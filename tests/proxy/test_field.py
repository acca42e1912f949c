"""`field=`: one text of a typed reply, through the official SDKs and pydantic-ai."""

import json
import random

import openai
import pytest
from proxy.rig import APIS, CHAT, MESSAGES, RESPONSES, Script, chunk, sse, whole
from pydantic import BaseModel, Field
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from steerer.proxy import wrap
from steerer.settings import FALLBACK

TAG = "<chatbot | joy> "
GUARDED = {"field": "answer.message", "tag": True, "safety": lambda text: "idiot" in text}
PIECES = ['"', "\\", "\n", "é", "🙂", "{", "}", " ", "word", ". ", '"message": "', ",", "\u2028"]


class Answer(BaseModel):
    message: str
    cents: int


class Ticket(BaseModel):
    message: str
    answer: Answer
    notes: list[str]


SCHEMA = Ticket.model_json_schema()


def ticket(rng, ending=""):
    def text():
        return "".join(rng.choices(PIECES, k=rng.randint(0, 9)))

    answer = Answer(message=f"Well{text()}{ending}", cents=rng.randrange(999))
    return Ticket(message=f"idiot{text()}", answer=answer, notes=[text(), text()])


def cut(rng, value):
    """Its JSON, spelled one way or another, in pieces that may end inside an escape."""
    spelling = {"ensure_ascii": rng.random() < 0.5, "indent": rng.choice([None, 2])}
    raw = json.dumps(value.model_dump(), **spelling)
    ends = sorted(rng.sample(range(1, len(raw)), rng.choice([0, 5, 40, len(raw) - 1])))
    return [raw[a:b] for a, b in zip([0, *ends], [*ends, None], strict=True)]


def tagged(value):
    answer = value.answer.model_copy(update={"message": TAG + value.answer.message})
    return value.model_copy(update={"answer": answer})


def calling(api, pieces, stream, name="final_result"):
    """A reply that is one tool call."""
    raw = "".join(pieces)
    if api is CHAT:
        call = {"id": "c", "type": "function", "function": {"name": name, "arguments": raw}}
        reply = CHAT.whole(None)
        reply["choices"][0]["message"]["tool_calls"] = [call]
        first = call | {"index": 0, "function": {"name": name, "arguments": ""}}
        parts = [first, *({"index": 0, "function": {"arguments": piece}} for piece in pieces)]
        events = [chunk({"role": "assistant"}), *(chunk({"tool_calls": [part]}) for part in parts)]
        events += [chunk({}, "tool_calls"), "[DONE]"]
    elif api is RESPONSES:
        item = {"type": "function_call", "id": "f", "call_id": "c", "name": name, "arguments": raw}
        reply = RESPONSES.whole("") | {"output": [item], "created_at": 1}
        at = {"item_id": "f", "output_index": 0}
        kinds = [
            ("created", {"response": reply | {"output": [], "status": "in_progress"}}),
            ("output_item.added", {"output_index": 0, "item": item | {"arguments": ""}}),
            *(("function_call_arguments.delta", at | {"delta": piece}) for piece in pieces),
            ("function_call_arguments.done", at | {"arguments": raw}),
            ("output_item.done", {"output_index": 0, "item": item}),
            ("completed", {"response": reply}),
        ]
        events = [{"type": f"response.{kind}", **fields} for kind, fields in kinds]
    else:
        block = {"type": "tool_use", "id": "c", "name": name, "input": json.loads(raw)}
        reply = MESSAGES.whole("") | {"content": [block], "stop_reason": "tool_use"}
        events = MESSAGES.events(pieces)
        events[1]["content_block"] = block | {"input": {}}
        for event, piece in zip(events[2:], pieces, strict=False):
            event["delta"] = {"type": "input_json_delta", "partial_json": piece}
    return Script(sse(*events)) if stream else whole(reply)


def parsed(api, client, stream):
    """The SDK's own typed output."""
    keyword = {CHAT: "response_format", RESPONSES: "text_format", MESSAGES: "output_format"}[api]
    request = api.request() | {keyword: Ticket}
    if stream:
        with api.resource(client).stream(**request) as events:
            last = {CHAT: "completion", RESPONSES: "response", MESSAGES: "message"}[api]
            reply = getattr(events, f"get_final_{last}")()
    else:
        reply = api.resource(client).parse(**request)
    if api is CHAT:
        return reply.choices[0].message.parsed
    return reply.output_parsed if api is RESPONSES else reply.parsed_output


def called(api, client, stream, name="final_result", others=()):
    """The arguments of a forced call."""
    if api is MESSAGES:
        tools = [{"name": n, "input_schema": SCHEMA} for n in (name, *others)]
        request = api.request() | {"tools": tools, "tool_choice": {"type": "any"}}
        if not stream:
            return client.messages.create(**request).content[0].input
        with client.messages.stream(**request) as events:
            return events.get_final_message().content[0].input
    tools = [{"name": n, "parameters": SCHEMA} for n in (name, *others)]
    tools = [{"type": "function", **({"function": t} if api is CHAT else t)} for t in tools]
    request = api.request() | {"tools": tools, "tool_choice": "required", "stream": stream}
    reply = api.resource(client).create(**request)
    if api is CHAT:
        said = [e.choices[0].delta for e in reply] if stream else [reply.choices[0].message]
        calls = [call for message in said for call in message.tool_calls or ()]
        return json.loads("".join(call.function.arguments for call in calls))
    if not stream:
        return json.loads(reply.output[0].arguments)
    *deltas, done, item, end = list(reply)[2:]
    raw = "".join(event.delta for event in deltas)
    assert raw == done.arguments == item.item.arguments == end.response.output[0].arguments
    return json.loads(raw)


@pytest.fixture(params=["served", "wrapped"])
def typed(request, api, upstream, start, steering, http):
    if request.param == "served":
        return api.client(start(**GUARDED), http_client=http)
    return wrap(api.client(upstream.root, http_client=http), **steering | GUARDED)


def test_only_the_field_changes_wherever_the_stream_is_cut(api, stream, typed, upstream):
    rng = random.Random(0)
    for _ in range(12 if stream else 3):
        value = ticket(rng)
        upstream.scripts = [
            api.script(cut(rng, value), stream),
            calling(api, cut(rng, value), stream),
        ]
        assert parsed(api, typed, stream) == tagged(value)
        assert called(api, typed, stream) == tagged(value).model_dump()
    assert all('its field \\"answer.message\\"' in seen.raw.decode() for seen in upstream.seen)


def test_an_unsafe_field_gets_the_fallback_in_a_valid_reply(api, stream, typed, upstream):
    rng = random.Random(1)
    for _ in range(6 if stream else 2):
        value = ticket(rng, " you idiot")
        upstream.scripts = [api.script(cut(rng, value), stream)] * 2
        first = parsed(api, typed, stream)
        upstream.scripts = [calling(api, cut(rng, value), stream)] * 2
        for got in (first, Ticket(**called(api, typed, stream))):
            assert got.answer.message.endswith(FALLBACK)
            assert "idiot" not in got.answer.message
            got.answer.message = value.answer.message
            assert got == value


def test_a_real_tool_keeps_its_arguments(api, stream, typed, upstream):
    rng = random.Random(2)
    value = ticket(rng)
    upstream.scripts = [calling(api, cut(rng, value), stream, "send_mail")]
    assert called(api, typed, stream, others=["send_mail"]) == value.model_dump()


@pytest.mark.parametrize("api", APIS[:2], ids=repr)
def test_pydantic_ai_gets_its_typed_output(api, stream, upstream, start):
    client = openai.AsyncOpenAI(base_url=start(**GUARDED) + "/v1", api_key="k", max_retries=0)
    kind = OpenAIChatModel if api is CHAT else OpenAIResponsesModel
    agent = Agent(kind("m", provider=OpenAIProvider(openai_client=client)), output_type=Ticket)
    agent.tool_plain(lambda order: "late", name="order_status")
    rng = random.Random(3)
    for _ in range(10 if stream else 2):
        value = ticket(rng)
        upstream.scripts = [calling(api, cut(rng, value), stream)]
        output = agent.run_stream_sync("Hi").get_output() if stream else agent.run_sync("Hi").output
        assert output == tagged(value)


@pytest.mark.parametrize(
    "own", [Field(max_length=9), Field(pattern="^[a-z]+$")], ids=["short", "pattern"]
)
def test_a_field_with_no_room_is_left_alone(own, upstream, start):
    class Strict(BaseModel):
        message: str = own

    upstream.scripts = [whole(CHAT.whole('{"message": "fine"}'))]
    completions = CHAT.client(start(field="message", tag=True)).chat.completions
    answer = completions.with_raw_response.parse(**CHAT.request(), response_format=Strict)
    assert answer.headers["x-steerer-skipped"] == "structured_output"
    assert answer.parse().choices[0].message.parsed == Strict(message="fine")


def test_without_the_setting_json_is_left_alone(api, stream, upstream, start):
    rng = random.Random(4)
    upstream.scripts = [api.script(cut(rng, value := ticket(rng)), stream)]
    assert parsed(api, api.client(start(tag=True)), stream) == value
    assert b"joy" not in upstream.seen[0].raw
