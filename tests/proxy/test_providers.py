"""What real servers and providers need of the proxy and of `wrap`."""

import socket
import threading

import anthropic
import httpx2
import openai
import pytest
from proxy.rig import CHAT, MESSAGES, RESPONSES, Script, chunk, sse, until, whole

from steerer import InputError
from steerer.proxy import wrap


def never(text):
    return False


@pytest.mark.parametrize(
    ("model", "system", "roles"),
    [
        ("pirate", None, ["user"]),
        ("gpt-oss:20b", None, ["user"]),
        ("o1-mini", None, ["user"]),
        ("pirate", "Be brief.", ["system", "user"]),
        ("gpt-4o", None, ["system", "user"]),
    ],
)
def test_a_system_message_is_added_only_where_that_is_safe(model, system, roles, upstream):
    client = wrap(CHAT.client(upstream.root), emotion="joy")
    CHAT.call(client, False, CHAT.request(system=system), model=model)
    messages = upstream.seen[0].body["messages"]
    assert [message["role"] for message in messages] == roles
    assert "your own joy" in messages[0]["content"]


def test_a_client_whose_format_is_another_is_refused_at_once():
    client = anthropic.AnthropicVertex(region="r", project_id="p", access_token="t")
    with pytest.raises(InputError, match="cannot steer AnthropicVertex"):
        wrap(client, emotion="joy")


def test_a_path_that_cannot_be_steered_says_so_and_is_refused_under_safety(proxy, upstream):
    plain = CHAT.client(upstream.root)
    for client in (CHAT.client(proxy), wrap(plain, emotion="joy")):
        answer = client.completions.with_raw_response.create(model="m", prompt="Hi")
        assert answer.headers["x-steerer-skipped"] == "unknown_path"
    guarded = wrap(plain, emotion="joy", safety=never)
    with pytest.raises(openai.PermissionDeniedError, match="unchecked"):
        guarded.responses.retrieve("resp_1")
    guarded.files.with_raw_response.list()
    assert upstream.seen[-1].target == "/v1/files"


def test_azures_paths_are_steered_and_a_held_key_goes_as_it_wants(start, upstream):
    root = start(upstream.root, upstream_key="held")
    client = openai.AzureOpenAI(azure_endpoint=root, api_key="own", api_version="2026-01-01")
    upstream.scripts = [whole(CHAT.whole("Yes"))]
    assert CHAT.call(client, False).text == "Yes"
    (seen,) = upstream.seen
    assert seen.target == "/openai/deployments/m/chat/completions?api-version=2026-01-01"
    assert (seen.headers["api-key"], seen.headers.get("authorization")) == ("held", None)
    assert "joy" in CHAT.system(seen.body)
    assert httpx2.post(f"{root}/files;/responses", json={}).status_code == 403


@pytest.mark.parametrize(
    ("begun", "reason"), [("Once there were", "continuation"), ("{", "structured_output")]
)
@pytest.mark.parametrize("api", [CHAT, MESSAGES], ids=repr)
def test_a_continuation_is_left_alone(api, begun, reason, start, upstream, http):
    request = api.request()
    request["messages"].append({"role": "assistant", "content": begun})
    answer = http.post(f"{start(tag=True)}/v1{api.path}", json=request)
    assert (answer.headers["x-steerer-skipped"], upstream.seen[0].body) == (reason, request)
    assert "chatbot" not in answer.text


def test_an_approval_request_is_not_asked_for_again(start, upstream):
    reply = RESPONSES.whole("Hm.")
    reply["output"].append({"type": "mcp_approval_request", "id": "a", "name": "pay"})
    upstream.scripts = [whole(reply)]
    RESPONSES.call(RESPONSES.client(start(attempts=3)), False)
    assert len(upstream.seen) == 1


@pytest.mark.parametrize("guard", [{"safety": never}, {"attempts": 2}], ids=["safety", "attempts"])
@pytest.mark.parametrize(
    ("api", "sign"), [(MESSAGES, {"type": "ping"}), (CHAT, chunk({"reasoning": "Hm"}))], ids=repr
)
def test_the_connection_is_kept_alive_while_the_model_thinks(
    api, sign, guard, start, upstream, http
):
    first, *rest = api.events(["Yes."])
    thought = threading.Event()
    upstream.scripts = [Script([*sse(first, sign), thought, *sse(*rest)])]
    url, request = f"{start(**guard)}/v1{api.path}", api.request() | {"stream": True}
    with http.stream("POST", url, json=request) as answer:
        chunks = answer.iter_bytes()
        assert next(chunks).startswith(b":")
        thought.set()
        assert b"data: " in b"".join(chunks)


def test_cookies_never_go_upstream(proxy, upstream, http):
    http.post(f"{proxy}/v1{CHAT.path}", json=CHAT.request(), headers={"cookie": "session=1"})
    assert "cookie" not in upstream.seen[0].headers


def test_large_bodies_past_their_total_are_told_to_wait(start, upstream, http):
    root, held = start(max_body_mb=4, tact=False), threading.Event()
    url, large = f"{root}/v1{CHAT.path}", CHAT.request("x" * 4_000_000)
    upstream.scripts = [whole(CHAT.whole("Yes")) for _ in range(2)]
    for script in upstream.scripts:
        script.head_after = held
    posts = [
        threading.Thread(target=http.post, args=(url,), kwargs={"json": large}) for _ in range(2)
    ]
    for post in posts:
        post.start()
    until(lambda: len(upstream.seen) == 2)
    assert http.post(url, json=large).status_code == 503
    assert http.post(url, json=CHAT.request()).status_code == 200
    held.set()
    for post in posts:
        post.join()
    until(lambda: http.post(url, json=large).status_code == 200)


def test_a_reader_that_stalls_gives_up_its_slot(start, upstream, http):
    root = start(max_concurrency=1, timeout=1)
    upstream.scripts = [Script([b"x" * 2**25])]
    with socket.create_connection(("127.0.0.1", httpx2.URL(root).port)) as stalled:
        stalled.sendall(b"GET /v1/files HTTP/1.1\r\nhost: localhost\r\n\r\n")
        until(lambda: upstream.seen)
        until(lambda: http.get(f"{root}/v1/models").status_code == 200)
