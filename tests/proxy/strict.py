"""Upstreams that refuse what the real ones refuse, and clients that replay what they were given.

A reply is planned as a list of blocks: ("thought", _), ("call", _), ("text", words) or ("cited",
words), whose last word has a citation.
"""

import hashlib
import json
from itertools import count, pairwise

import httpx2
import openai
from proxy.rig import CHAT, MESSAGES, RESPONSES, chunk, sse

SOURCE = "Source"
CITE = {"url": "https://example.com", "title": "Example"}
SCHEMA = {"type": "object", "properties": {}}


def span(text):
    return {"start_index": len(text) - len(SOURCE), "end_index": len(text)}


def pieces(text):
    return [text[at : at + 4] for at in range(0, len(text), 4)]


class Strict:
    """Answers each request with `plan`, cut into chunks by `rng`."""

    def __init__(self, rng, system):
        self.rng, self.system, self.plan, self.history = rng, system, [], []

    def client(self):
        http = httpx2.Client(transport=httpx2.MockTransport(self._answer))
        return self.api.client("http://upstream.test", http_client=http)

    def _answer(self, request):
        body = json.loads(request.content)
        try:
            self.check(body)
        except AssertionError as error:
            return httpx2.Response(400, json={"error": {"message": str(error)}})
        if not body.get("stream"):
            return httpx2.Response(200, json=self.whole(body))
        raw = b"".join(sse(*self.events(body)))
        cuts = [0, *sorted(self.rng.sample(range(len(raw)), 20)), len(raw)]
        chunks = iter([raw[a:b] for a, b in pairwise(cuts)])
        return httpx2.Response(200, content=chunks, headers={"content-type": "text/event-stream"})

    def say(self, role, text):
        self.history.append({"role": role, "content": text})


class StrictChat(Strict):
    api = CHAT

    def check(self, body):
        messages = body["messages"]
        assert self.system or messages[0]["role"] != "system", "this model has no system role"
        called = [call["id"] for m in messages for call in m.get("tool_calls") or ()]
        assert called == [m["tool_call_id"] for m in messages if m["role"] == "tool"]
        assert messages[-1]["role"] == self.history[-1]["role"]

    def message(self):
        message = {"role": "assistant", "content": "", "annotations": []}
        for kind, words in self.plan:
            if kind == "thought":
                message["reasoning_content"] = "Let me think."
            elif kind == "call":
                function = {"name": "find", "arguments": "{}"}
                message["tool_calls"] = [{"id": "c", "type": "function", "function": function}]
            else:
                message["content"] += words + SOURCE * (kind == "cited")
                cited = {"type": "url_citation", "url_citation": CITE | span(message["content"])}
                message["annotations"] += [cited] * (kind == "cited")
        return message

    def whole(self, body):
        reply = CHAT.whole("")
        reply["choices"][0]["message"] = self.message()
        return reply

    def events(self, body):
        message = self.message()
        events = [
            chunk({"role": "assistant", "reasoning_content": message.get("reasoning_content")})
        ]
        events += [chunk({"content": piece}) for piece in pieces(message["content"])]
        events += [chunk({"annotations": message["annotations"]})]
        events += [chunk({"tool_calls": [c | {"index": 0}]}) for c in message.get("tool_calls", ())]
        return [*events, chunk({}, "stop"), "[DONE]"]

    def ask(self, client, stream):
        """Add the reply to the history. Gives it, its cited words, and whether it was blocked."""
        system = [{"role": "system", "content": self.system}] if self.system else []
        tools = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]
        request = {"model": self.model, "messages": system + self.history}
        request |= {"tools": tools} if self.tools else {}
        if stream:
            try:
                with client.chat.completions.stream(**request) as events:
                    reply = events.get_final_completion()
            except openai.ContentFilterFinishReasonError:
                reply = events.current_completion_snapshot
        else:
            reply = client.chat.completions.create(**request)
        (choice,) = reply.to_dict(warnings=False)["choices"]
        message = choice["message"]
        spans = [one["url_citation"] for one in message.get("annotations") or ()]
        cited = [message["content"][s["start_index"] : s["end_index"]] for s in spans]
        self.history.append({key: message.get(key) for key in ("role", "content", "tool_calls")})
        return message, cited, choice["finish_reason"] == "content_filter"

    def give_result(self, note):
        self.history.append({"role": "tool", "tool_call_id": "c", "content": "Found."})
        if note:
            self.say("user", note)


class StrictResponses(Strict):
    api = RESPONSES

    def check(self, body):
        """The server stores the input, so it must hold no prompt."""
        own = [item for item in self.history if item.get("role") != "assistant"]
        assert [item for item in body["input"] if item.get("role") != "assistant"] == own

    def whole(self, body):
        items = []
        for kind, words in self.plan:
            if kind == "thought":
                items.append({"type": "reasoning", "summary": []})
            elif kind == "call":
                call = {"call_id": "c", "name": "find", "arguments": "{}"}
                items.append({"type": "function_call", **call})
            else:
                text = words + SOURCE * (kind == "cited")
                notes = [{"type": "url_citation", **CITE, **span(text)}] * (kind == "cited")
                part = {"type": "output_text", "text": text, "annotations": notes}
                items.append({"type": "message", "role": "assistant", "content": [part]})
        items = [item | {"id": f"item_{index}"} for index, item in enumerate(items)]
        return RESPONSES.whole("", body.get("instructions")) | {"output": items}

    def events(self, body):
        done = self.whole(body)
        events = [("created", {"response": done | {"output": [], "status": "in_progress"}})]
        for index, item in enumerate(done["output"]):
            at = {"item_id": item["id"], "output_index": index, "content_index": 0}
            events += [("output_item.added", at | {"item": item | {"content": []}})]
            for part in item.get("content", ()):
                events += [("content_part.added", at | {"part": part | {"text": ""}})]
                events += [("output_text.delta", at | {"delta": p}) for p in pieces(part["text"])]
                events += [("output_text.done", at | {"text": part["text"], "logprobs": []})]
                events += [("content_part.done", at | {"part": part})]
            events += [("output_item.done", at | {"item": item})]
        events += [("completed", {"response": done})]
        return [
            {"type": f"response.{kind}", "sequence_number": number, **fields}
            for number, (kind, fields) in zip(count(), events)
        ]

    def ask(self, client, stream):
        request = {"model": self.model, "input": self.history}
        request |= {"instructions": self.system} if self.system else {}
        if stream:
            with client.responses.stream(**request) as events:
                reply = events.get_final_response()
        else:
            reply = client.responses.create(**request)
        items = reply.to_dict(warnings=False)["output"]
        parts = [part for item in items for part in item.get("content") or ()]
        cited = [
            p["text"][a["start_index"] : a["end_index"]] for p in parts for a in p["annotations"]
        ]
        self.history = self.history + items
        return items, cited, reply.status == "incomplete"

    def give_result(self, note):
        self.history.append({"type": "function_call_output", "call_id": "c", "output": "Found."})
        if note:
            self.say("user", note)


def blocks_of(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def signature(body, before):
    """A thought is bound to the system prompt and to the messages before it."""
    bound = json.dumps([body.get("system"), body["messages"][:before]], sort_keys=True)
    return hashlib.sha256(bound.encode()).hexdigest()


class StrictMessages(Strict):
    api = MESSAGES

    def check(self, body):
        for index, message in enumerate(body["messages"]):
            blocks = blocks_of(message)
            assert blocks, "a message is empty"
            assert all(block.get("text", "x").strip() for block in blocks), "a text block is empty"
            signatures = {block["signature"] for block in blocks if block["type"] == "thinking"}
            assert signatures <= {signature(body, index)}, "the prefix of a thought has changed"
            if index and blocks_of(body["messages"][index - 1])[-1]["type"] == "tool_use":
                assert blocks[0]["type"] == "tool_result"
        if blocks[0]["type"] == "tool_result":
            own, sent = (
                blocks_of(messages[-2])[0] for messages in (self.history, body["messages"])
            )
            assert own["type"] != "thinking" or own == sent, "a tool loop has lost its thought"

    def whole(self, body):
        blocks = []
        for kind, words in self.plan:
            if kind == "thought":
                signed = signature(body, len(body["messages"]))
                blocks.append({"type": "thinking", "thinking": "Hm.", "signature": signed})
            elif kind == "call":
                blocks.append({"type": "tool_use", "id": "c", "name": "find", "input": {}})
            else:
                cited = {"type": "web_search_result_location", "cited_text": SOURCE, **CITE}
                more = {"citations": [cited | {"encrypted_index": "e"}]} if kind == "cited" else {}
                blocks.append({"type": "text", "text": words, **more})
        return MESSAGES.whole("") | {"content": blocks}

    def events(self, body):
        first, *_, delta, stop = MESSAGES.events([])
        events = []
        for index, block in enumerate(self.whole(body)["content"]):
            deltas = [{"type": "text_delta", "text": p} for p in pieces(block.get("text", ""))]
            deltas += [
                {"type": "citations_delta", "citation": c} for c in block.get("citations", ())
            ]
            begun = {"type": "text", "text": ""} if deltas else block
            events += [{"type": "content_block_start", "index": index, "content_block": begun}]
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events += [{"type": "ping"}, {"type": "content_block_stop", "index": index}]
        return [first, *events, delta, stop]

    def ask(self, client, stream):
        request = {"model": self.model, "max_tokens": 2000, "messages": self.history}
        request |= {"thinking": {"type": "enabled", "budget_tokens": 1024}}
        request |= {"system": self.system} if self.system else {}
        request |= {"tools": [{"name": "find", "input_schema": SCHEMA}]} if self.tools else {}
        if stream:
            with client.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**request)
        blocks = [block.to_dict(warnings=False, exclude_none=True) for block in reply.content]
        self.say("assistant", blocks)
        cited = [one["cited_text"] for block in blocks for one in block.get("citations", ())]
        return blocks, cited, reply.stop_reason == "refusal"

    def give_result(self, note):
        result = {"type": "tool_result", "tool_use_id": "c", "content": "Found."}
        self.say("user", [result, *([{"type": "text", "text": note}] if note else [])])
