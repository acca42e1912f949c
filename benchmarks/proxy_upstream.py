"""An instant API in the three formats, for the benchmarks: `python proxy_upstream.py PORT`.

Bare sockets and ready bytes, so that it takes little of the CPU that the proxies need.
"""

import asyncio
import json
import sys

import httptools
import uvloop

WORDS = [f"word{n} " for n in range(20)]
SLOW_SECONDS = 0.1

_ABOUT = {"id": "chatcmpl-1", "created": 1, "model": "evaluator"}
_STREAM = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
)


def whole(body):
    data = json.dumps(body).encode()
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % len(data) + data


def event(data):
    line = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(line), line)


def delta(content, reason=None):
    choice = {"index": 0, "delta": content, "finish_reason": reason}
    return event(json.dumps(_ABOUT | {"object": "chat.completion.chunk", "choices": [choice]}))


_HEAD = _STREAM + delta({"role": "assistant", "content": ""})
_TAIL = delta({}, "stop") + event("[DONE]") + b"0\r\n\r\n"
_STREAMED = _HEAD + b"".join(delta({"content": word}) for word in WORDS) + _TAIL
_MESSAGE = {"role": "assistant", "content": "".join(WORDS)}
_WHOLE = whole(
    _ABOUT
    | {"object": "chat.completion"}
    | {"choices": [{"index": 0, "message": _MESSAGE, "finish_reason": "stop"}]}
    | {"usage": {"prompt_tokens": 20, "completion_tokens": 20, "total_tokens": 40}}
)
_USAGE = {"usage": {"input_tokens": 20, "output_tokens": 20}}
_crowds = {}


def named(*events):
    lines = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in events)
    return _STREAM + b"".join(b"%x\r\n%s\r\n" % (len(e), e) for e in lines) + b"0\r\n\r\n"


def messages():
    block, end = {"type": "text", "text": "".join(WORDS)}, {"stop_reason": "end_turn"}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "content": []} | _USAGE
    deltas = ({"type": "text_delta", "text": word} for word in WORDS)
    return whole(message | end | {"content": [block]}), named(
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block | {"text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end} | _USAGE,
        {"type": "message_stop"},
    )


def responses():
    part = {"type": "output_text", "text": "".join(WORDS), "annotations": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "content": [part]}
    done = {"id": "resp_1", "status": "completed", "instructions": "Joy.", "output": [item]}
    at = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    events = [
        ("created", {"response": done | {"status": "in_progress", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": item | {"content": []}}),
        ("content_part.added", at | {"part": part | {"text": ""}}),
        *(("output_text.delta", at | {"delta": word}) for word in WORDS),
        ("output_text.done", at | {"text": part["text"]}),
        ("content_part.done", at | {"part": part}),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": done | _USAGE}),
    ]
    numbered = enumerate({"type": f"response.{kind}"} | fields for kind, fields in events)
    return whole(done | _USAGE), named(*(e | {"sequence_number": n} for n, e in numbered))


_ANSWERS = {
    b"/v1/chat/completions": (_WHOLE, _STREAMED),
    b"/v1/messages": messages(),
    b"/v1/responses": responses(),
}


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.body = transport, bytearray()
        self.parser = httptools.HttpRequestParser(self)

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, url):
        self.url = url

    def on_body(self, data):
        self.body += data

    def on_message_complete(self):
        body, self.body = self.body, bytearray()
        if b'"crowd"' in body:
            self.task = asyncio.create_task(self.slowly(json.loads(body)))
        else:
            streamed = b'"stream":true' in body or b'"stream": true' in body
            self.transport.write(_ANSWERS[self.url][streamed])

    async def slowly(self, request):
        """Repeat the user's words, but only once `crowd` such streams are open together."""
        self.transport.write(_HEAD)
        await _crowds.setdefault(request["crowd"], asyncio.Barrier(request["crowd"])).wait()
        for word in request["messages"][-1]["content"].split():
            await asyncio.sleep(SLOW_SECONDS)
            self.transport.write(delta({"content": word + " "}))
        self.transport.write(_TAIL)


async def main(port):
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Connection, "127.0.0.1", port, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
