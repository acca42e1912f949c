"""A Chat Completions server on loopback, scripted by the test."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}


def closed_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def chunk(delta, finish_reason=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


class MockAPI:
    """`answer(body)` gives a text, a list of stream chunks, or (status, JSON body, headers)."""

    def __init__(self):
        self.bodies, self.headers = [], []
        self.answer = lambda body: "What a joy, I am so happy for you!"
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # so that clients keep their connections
    disable_nagle_algorithm = True

    def do_POST(self):
        api = self.server.api
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api.bodies.append(body)
        api.headers.append(self.headers)
        answer = api.answer(body)
        if isinstance(answer, str) and body.get("stream"):
            pieces = [answer[at : at + 5] for at in range(0, len(answer), 5)]
            answer = [*(chunk({"content": p}) for p in pieces), chunk({}, "stop")]
            answer.append({"choices": [], "usage": USAGE})
        elif isinstance(answer, str):
            message = {"role": "assistant", "content": answer}
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            answer = (200, {"object": "chat.completion", "choices": choices, "usage": USAGE}, {})
        if isinstance(answer, list):
            events = "".join(f"data: {json.dumps(event)}\n\n" for event in answer)
            self._send(200, events + "data: [DONE]\n\n", {"content-type": "text/event-stream"})
        else:
            status, content, headers = answer
            self._send(status, json.dumps(content), {"content-type": "application/json", **headers})

    def _send(self, status, text, headers):
        self.send_response(status)
        for name, value in {**headers, "content-length": len(text)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
