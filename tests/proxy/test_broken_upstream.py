"""An upstream that breaks the rules of HTTP, or is no chat API at all."""

import gzip
import json
import socket
import threading

import pytest
from proxy.rig import CHAT, serving

from steerer.proxy import Proxy

REPLY = json.dumps(CHAT.whole("You idiot.")).encode()


def answer(body, *headers, status=b"200 OK", kind=b"application/json", length=None):
    sized = b"content-length: %d" % (length or len(body))
    head = [b"HTTP/1.1 " + status, b"connection: close", b"content-type: " + kind, sized, *headers]
    return b"\r\n".join([*head, b"", body])


@pytest.fixture(scope="module")
def raw():
    """A server that sends the bytes in a list's last place. Gives its address, and the list."""
    answers = []

    def serve():
        while (connection := listener.accept()[0]) and answers[-1] is not None:
            with connection:
                connection.recv(1)
                connection.sendall(answers[-1])
                connection.shutdown(socket.SHUT_WR)
                while connection.recv(2**16):
                    pass
        connection.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=serve, daemon=True)).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", answers
        answers.append(None)
        socket.create_connection(listener.getsockname()).close()
        thread.join()


@pytest.fixture(scope="module")
def ask(raw, http):
    address, answers = raw
    guards = {"tact": False, "safety": lambda text: "idiot" in text}
    with serving(Proxy(f"http://{address}/v1", emotion="joy", **guards)) as root:

        def ask(sent, stream):
            answers.append(sent)
            body = CHAT.request() | {"stream": stream}
            return http.post(root + "/v1/chat/completions", json=body)

        yield ask


BROKEN = {
    "nothing": (b"", "closed the connection"),
    "half a head": (b"HTTP/1.1 200 OK\r\ncont", "closed the connection"),
    "another protocol": (b"SSH-2.0-x\r\n\r\n", "not valid HTTP"),
    "no such status": (answer(b"", status=b"999 No"), "status 999"),
    "short body": (answer(REPLY, length=9999), "broke off"),
    "bad gzip": (answer(REPLY, b"content-encoding: gzip"), "decompressed"),
    "cut gzip": (answer(gzip.compress(REPLY)[:-30], b"content-encoding: gzip"), "cut short"),
    "cut JSON": (answer(REPLY[:-1]), "cut short"),
    "no body": (answer(b""), "not a JSON object"),
    "a web page": (answer(b"<p>You idiot.</p>", kind=b"text/html"), "base URL"),
}


@pytest.mark.parametrize(("sent", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_answer_is_a_502_that_names_its_cause(sent, cause, ask, stream):
    response = ask(sent, stream)
    assert response.status_code == 502
    assert cause in response.json()["error"]["message"]
    assert "idiot" not in response.text


def test_odd_headers_do_not_lose_the_reply(ask):
    body = json.dumps(CHAT.whole("Yes")).encode()
    response = ask(answer(body, b"x-odd: a\x01b", b"x-long: " + b"a" * 20_000), False)
    assert response.content == body
    assert (response.headers["x-odd"], len(response.headers["x-long"])) == ("a b", 20_000)


def test_https_to_a_plain_server_is_named(raw, start, http):
    address, answers = raw
    answers.append(answer(b""))
    response = http.post(start(f"https://{address}/v1") + "/v1/responses", json={"input": "Hi"})
    assert (response.status_code, "does it speak https" in response.text) == (502, True)
