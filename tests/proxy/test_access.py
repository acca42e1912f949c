"""Who may call, what stays private, and the limits."""

import http.client as plain
import json
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pytest
from proxy.rig import CHAT, MESSAGES, SDK_ERRORS, WORDS, Script, serving, until, whole
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from steerer import InputError
from steerer.proxy import Proxy
from steerer.wire.access import Access
from steerer.wire.errors import Refusal


def post(http, root, **headers):
    return http.post(f"{root}/v1/chat/completions", json=CHAT.request(), headers=headers)


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example"},
        {"host": "127.0.0.1.other.example:8000"},
        {"origin": "https://other.example"},
        {"origin": "http://localhost:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
    ids=str,
)
def test_a_foreign_page_is_refused(headers, http, proxy, upstream):
    assert post(http, proxy, **headers).status_code == 403
    assert http.get(f"{proxy}/metrics", headers=headers).status_code == 403
    assert not upstream.seen


def test_our_own_page_and_loopback_names_are_served(http, proxy, upstream):
    for headers in ({"origin": proxy}, {"host": "localhost:1"}, {"host": "[::1]:1"}):
        assert post(http, proxy, **headers).status_code == 200


def test_the_operator_may_allow_a_host_and_an_origin(http, start):
    root = start(allow_host=["Bot.example"], allow_origin=["https://app.example"])
    answer = post(http, root, host="bot.example", origin="https://app.example")
    assert answer.status_code == 200
    assert answer.headers["access-control-allow-origin"] == "https://app.example"
    asking = {"origin": "https://app.example", "access-control-request-method": "POST"}
    assert http.options(f"{root}/v1/chat/completions", headers=asking).status_code == 200
    assert post(http, root, origin="https://other.example").status_code == 403


def test_beyond_loopback_a_held_key_needs_a_token():
    def check(token=None, spends=True, public=False):
        headers = {b"host": b"localhost", b"authorization": b"Bearer t"}
        access = Access(token, spends, public, (), ())
        access.check_place(headers, "192.0.2.1")
        return access.check_token(headers)

    with pytest.raises(Refusal, match="token"):
        check()
    assert (check(spends=False), check(public=True), check("t")) == ([], [], [b"authorization"])


def test_the_held_key_takes_the_place_of_the_token(api, http, start, upstream):
    root = start(upstream_key="sk-held", token="secret")
    with pytest.raises((openai.AuthenticationError, anthropic.AuthenticationError)):
        api.call(api.client(root, http_client=http), False)
    client = api.client(root, http_client=http, api_key="secret")
    api.call(client, False, extra_headers={"openai-organization": "another", "cookie": "a=b"})
    (seen,) = upstream.seen
    name, value = (
        ("x-api-key", "sk-held") if api is MESSAGES else ("authorization", "Bearer sk-held")
    )
    assert seen.headers.getall(name) == [value]
    assert not any(word in str(seen.headers) for word in ("secret", "another", "a=b"))
    assert [http.get(root + path).status_code for path in ("/health", "/metrics")] == [200, 401]


def test_a_token_beside_the_clients_own_key(http, start, upstream):
    post(
        http,
        start(token="secret"),
        **{"x-steerer-token": "secret", "authorization": "Bearer sk-own"},
    )
    assert upstream.seen[0].headers["authorization"] == "Bearer sk-own"
    assert "secret" not in str(upstream.seen[0].headers)


def test_the_held_key_is_not_quoted_back(http, start, upstream):
    upstream.scripts = [whole({"error": {"message": "Incorrect key: sk-held"}}, 401)]
    answer = post(http, start(upstream_key="sk-held"))
    assert (answer.status_code, "sk-held" in answer.text) == (401, False)


def test_with_a_held_key_only_models_and_embeddings_pass(start, upstream):
    connection = plain.HTTPConnection(start(upstream_key="sk-held").removeprefix("http://"))
    expected = {
        "GET /v1/models": 200,
        "GET /v1/models/org/name-1.5": 200,
        "POST /v1/embeddings": 200,
        "DELETE /v1/models/m": 403,
        "GET /v1/files": 403,
        "GET /v1/responses/resp_1": 403,
        "GET /v1/chat/completions": 403,
        "GET /v1/models/../files": 400,
        "GET /v1/models/%2e%2e/files": 400,
        "GET /v1/models/%252e%252e/files": 403,
    }
    for request, status in expected.items():
        connection.request(*request.split())
        with connection.getresponse() as answer:
            assert (answer.status, bool(answer.read())) == (status, True), request
    connection.close()
    assert len(upstream.seen) == 3


def test_a_redirect_is_not_followed_and_a_cookie_is_not_kept(start, upstream):
    root = start(upstream.url.replace("127.0.0.1", "localhost"))
    headers = [("location", "/elsewhere"), ("set-cookie", "a=1"), ("set-cookie", "b=2")]
    upstream.scripts = [Script([], 307, headers)]
    first = post(httpx2, root, authorization="Bearer sk-first")
    assert (first.status_code, first.headers.get_list("set-cookie")) == (307, ["a=1", "b=2"])
    post(httpx2, root)
    _, second = upstream.seen
    assert not {"cookie", "authorization"} & {name.lower() for name in second.headers}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"a": 1,', 400, "valid JSON: Expecting property name"),
        (b"", 400, "empty"),
        (b"\x1f\x8b\x08\x08", 400, "byte 1 is not UTF-8"),
        (b'{"a":' + b"1" * 5000 + b"}", 400, "too many digits"),
        (b"[]", 400, "object"),
        (b'{"a":' + b"[" * 200 + b"]" * 200 + b"}", 400, "200 levels"),
        (b"[" * 100_000, 400, "200 levels"),
        (b" " * (2**17 + 1), 413, "131072 bytes"),
        (iter([b" " * 2**16] * 3), 413, "131072 bytes"),
    ],
    ids=["broken", "empty", "gzip", "number", "list", "deep", "deeper", "large", "large-chunked"],
)
def test_a_bad_body_is_refused(body, status, cause, http, start, upstream):
    answer = http.post(f"{start(max_body_mb=1 / 8)}/v1/responses", content=body)
    assert answer.status_code == status
    assert cause in answer.json()["error"]["message"]
    assert not upstream.seen


def test_requests_past_the_limit_are_refused_until_there_is_room(api, http, start, upstream):
    client, room = api.client(start(max_concurrency=1), http_client=http), threading.Event()
    upstream.scripts = [api.script(WORDS, False)]
    upstream.scripts[0].head_after = room
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(api.call, client, False)
        until(lambda: upstream.seen)
        with pytest.raises(SDK_ERRORS) as raised:
            api.call(client, False)
        room.set()
    response = raised.value.response
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert response.json()["error"]["type"] == (
        "overloaded_error" if api is MESSAGES else "server_error"
    )
    assert first.result().text == api.call(client, False).text


def test_a_silent_or_absent_upstream_is_named(http, start, upstream):
    upstream.scripts = [Script([], head_after=threading.Event())]
    answer = post(http, start(timeout=0.3))
    assert (answer.status_code, "silent for 0.3 s" in answer.text) == (504, True)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        answer = post(http, start(f"http://127.0.0.1:{closed.getsockname()[1]}/v1"))
    assert (answer.status_code, answer.json()["error"]["code"]) == (502, "upstream_failed")
    assert "Connection refused" in answer.text


def test_logs_metrics_and_errors_hold_no_text_or_key(http, start, caplog):
    class Failing:
        def prompt(self, condition, messages, attempt):
            raise KeyError(json.dumps(messages))

    caplog.set_level(logging.INFO, "steerer.proxy")
    root = start(policy=Failing())
    answer = http.post(
        f"{root}/v1/chat/completions?key=PRIVATE",
        json=CHAT.request("PRIVATE"),
        headers={"authorization": "Bearer PRIVATE"},
    )
    http.get(f"{root}/v1/PRIVATE")
    until(lambda: "other 200" in caplog.text)
    metrics = http.get(f"{root}/metrics").text
    assert answer.status_code == 500
    assert "KeyError at test_access.py" in caplog.text
    assert 'steerer_requests_total{route="/chat/completions",status="500"} 1.0' in metrics
    assert "PRIVATE" not in answer.text + caplog.text + metrics


def test_the_app_can_be_mounted(api, stream, http, upstream, steering):
    proxy = Proxy(upstream.url + "?api-version=1", **steering)
    app = Starlette(routes=[Mount("/my bot", proxy)], lifespan=proxy.lifespan)
    with serving(app) as root:
        said = api.call(api.client(root + "/my%20bot", http_client=http), stream)
    assert said.text == "".join(WORDS)
    assert upstream.seen[0].target == f"/v1{api.path}?api-version=1"
    assert "joy" in api.system(upstream.seen[0].body)


def test_the_app_works_under_starlettes_test_client(upstream, steering):
    with TestClient(Proxy(upstream.url, **steering)) as client:
        assert post(client, "").headers["x-steerer-emotion"] == "joy"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"upstream": "api.openai.com"}, "base URL"),
        ({"upstream": "http://me:pw@localhost/v1"}, "credential"),
        ({"backend": str.upper}, "not both"),
        ({"token": " "}, "token"),
        ({"timeout": 0}, "timeout"),
        ({"allow_emotions": ["glee"]}, "unknown emotion"),
        ({"allow_origin": ["*"]}, "origin"),
        ({"options": {"max_tokens": 5}}, "for a backend"),
    ],
)
def test_a_wrong_setting_names_its_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        Proxy(**{"upstream": "http://localhost:1/v1"} | settings)
