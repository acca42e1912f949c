"""Trackers, small bots and server processes for the Rasa tests."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

TESTS = Path(__file__).parents[1]
SHIPPED = "Your order 4417 has shipped."
RICH = {
    "buttons": [{"title": "Yes", "payload": '/inform{"device":"pc"}'}],
    "image": "https://example.com/a.png",
    "custom": {"card": {"rows": [1, "two"]}},
}


def feeler(text):
    """A model that does as the rewording prompt asks, unless the response tells it otherwise."""
    if "X503" in text:
        raise ConnectionError(text)
    return "I'm so sad." if "feel sad" in text else "I'm so happy!"


class Mirror:
    """A bot that answers with what it was sent, in hex so that the echo filter lets it pass."""

    async def complete(self, request):
        newest = request.conversation[-1]["content"]
        if newest.startswith("crash"):
            raise RuntimeError(newest)
        if newest == "hang":
            await asyncio.Event().wait()
        seen = {
            "messages": request.conversation,
            "condition": request.condition.parts,
            "system": request.prompt.system,
            "turn": f"{request.prompt.before}|{request.prompt.after}",
            "id": request.conversation_id,
        }
        return "" if newest == "silence" else json.dumps(seen).encode().hex()


mirror = Mirror()


def user(text, **fields):
    return {"event": "user", "text": text, **fields}


def tracker(*events, **slots):
    texts = [event["text"] for event in events if event["event"] == "user"]
    newest = {"text": texts[-1] if texts else None}
    return {"sender_id": "ada", "slots": slots, "events": events, "latest_message": newest}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def served(log, *arguments, python=sys.executable, health="/health", **variables):
    """Start `python -m ARGUMENTS --port N` in the log's folder, and give a client for it."""
    port = free_port()
    environment = os.environ | {"PYTHONPATH": str(TESTS), "SANIC_HOST": "127.0.0.1"} | variables
    command = [python, "-m", *map(str, arguments), "--port", str(port)]
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, cwd=log.parent, env=environment, stdout=output, stderr=output
        ) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as client,
    ):
        try:
            deadline = time.monotonic() + 180
            while not _healthy(client, health):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            client.log = log
            yield client
        finally:
            process.terminate()


def _healthy(client, path):
    with suppress(httpx2.TransportError):
        return client.get(path).is_success
    return False
