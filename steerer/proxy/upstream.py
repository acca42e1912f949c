"""The connection to the API behind the proxy, by aiohttp, which takes less CPU than httpx2."""

import asyncio
import os
import re
import urllib.request
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from steerer.proxy.answer import OUR_HEADERS, Head, Headers, Item
from steerer.types.errors import InputError
from steerer.wire.errors import Refusal

CONNECT_SECONDS = 10
_LINGER_SECONDS = 0.1

_ONE_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
_NOT_SENT = _ONE_HOP | {b"host", b"content-length", b"accept-encoding", b"expect", b"cookie"}
# Under the operator's key, a client chooses neither who it is nor who pays.
_IDENTITY = frozenset(b"authorization x-api-key api-key openai-organization openai-project".split())
_NOT_RETURNED = _ONE_HOP | {b"alt-svc", b"date"}
_DECODED = frozenset((b"content-encoding", b"content-length"))
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")  # no server may send these in a header
_AZURE = re.compile(r"^https://[^/]+\.azure\.(com|us|cn)/|[?&]api-version=")
_LONGEST_HEADER = 2**16

# The first that fits. An error's own text could quote the URL or the reply.
_CAUSES = {
    aiohttp.ClientConnectorDNSError: "the upstream's host name was not found",
    aiohttp.ClientConnectorCertificateError: "the upstream's TLS certificate is not trusted",
    aiohttp.ClientSSLError: "TLS with the upstream failed; does it speak https?",
    aiohttp.ClientProxyConnectionError: "the proxy in HTTPS_PROXY or HTTP_PROXY cannot be reached",
    aiohttp.ClientHttpProxyError: "the proxy in HTTPS_PROXY refused to connect to the upstream",
    aiohttp.ClientConnectorError: "cannot connect to the upstream",
    aiohttp.ClientPayloadError: "the upstream's reply broke off, or cannot be decompressed",
    aiohttp.ClientResponseError: "the upstream's answer is not valid HTTP",
    aiohttp.ClientError: "the upstream closed the connection early",
}


class Upstream:
    """Sends requests under one base URL. It follows no redirect and keeps no cookie."""

    def __init__(self, base_url: str, key: str | None, timeout: float) -> None:
        try:
            url = urlsplit(base_url)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("the upstream is a base URL, such as https://api.openai.com/v1")
        if url.username or url.password:
            raise InputError("the upstream's URL holds a credential: give it as the upstream key")
        self._base = str(URL(f"{url.scheme}://{url.netloc}{url.path}")).rstrip("/")
        self._query, self._key, self._timeout = url.query, key, timeout
        self._not_sent = _NOT_SENT | _IDENTITY if key else _NOT_SENT
        # aiohttp's own `trust_env` would look this up, in a thread, for every request.
        direct = urllib.request.proxy_bypass(url.netloc)
        self._via = None if direct else urllib.request.getproxies().get(url.scheme)
        self._open: tuple[asyncio.AbstractEventLoop, aiohttp.ClientSession] | None = None

    def _session(self) -> aiohttp.ClientSession:
        """Made on first use, since a mounted app is told of no start-up."""
        loop = asyncio.get_running_loop()
        if self._open is None or self._open[0] is not loop:
            self._open = (
                loop,
                aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(limit=0),
                    cookie_jar=aiohttp.DummyCookieJar(),
                    timeout=aiohttp.ClientTimeout(
                        sock_connect=CONNECT_SECONDS, sock_read=self._timeout
                    ),
                    skip_auto_headers=("accept", "content-type", "user-agent"),
                    proxy=self._via,
                    max_field_size=_LONGEST_HEADER,
                ),
            )
        return self._open[1]

    async def aclose(self) -> None:
        """Close the idle connections."""
        if self._open:
            session, self._open = self._open[1], None
            await session.close()

    async def send(
        self, method: str, path: str, query: str, headers: Headers, body: bytes, *, anthropic: bool
    ) -> AsyncGenerator[Item]:
        """Make one request. Leaving early, as on cancellation, closes its connection."""
        query = "&".join(filter(None, (self._query, query)))
        url = URL(self._base + path + (query and f"?{query}"), encoded=True)
        sent = [(n.decode(), v.decode(errors="replace")) for n, v in _kept(headers, self._not_sent)]
        if self._key:
            azure = path.startswith("/openai/") or _AZURE.search(str(url))
            name = "x-api-key" if anthropic else "api-key" if azure else "authorization"
            sent.append((name, f"Bearer {self._key}" if name == "authorization" else self._key))
        try:
            async with self._session().request(
                method, url, headers=sent, data=body or None, allow_redirects=False
            ) as response:
                if self._key and response.status == 401:  # its text may quote the key
                    raise Refusal(401, "invalid_api_key", "the upstream refused the proxy's key")
                if not 200 <= response.status < 600:
                    message = f"the upstream answered with the status {response.status}"
                    raise Refusal(502, "upstream_malformed", message)
                returned = [(n.lower(), _CONTROL.sub(b" ", v)) for n, v in response.raw_headers]
                decoded = "content-encoding" in response.headers
                returned = _kept(returned, _NOT_RETURNED | _DECODED if decoded else _NOT_RETURNED)
                yield Head(response.status, returned)
                try:
                    async for chunk in response.content.iter_any():
                        yield chunk
                except GeneratorExit:
                    # After a stream's last event, its connection can serve again if it ends soon.
                    with suppress(TimeoutError, aiohttp.ClientError):
                        async with asyncio.timeout(_LINGER_SECONDS):
                            await response.content.wait_eof()
                    raise
        except aiohttp.ConnectionTimeoutError:
            message = f"the upstream accepted no connection in {CONNECT_SECONDS} s"
            raise Refusal(504, "upstream_timeout", message) from None
        except TimeoutError:
            message = f"the upstream was silent for {self._timeout:g} s; see --timeout"
            raise Refusal(504, "upstream_timeout", message) from None
        except aiohttp.ClientError as error:
            raise Refusal(502, "upstream_failed", _cause(error)) from None


def _cause(error: aiohttp.ClientError) -> str:
    cause = next(words for kind, words in _CAUSES.items() if isinstance(error, kind))
    if type(error) is aiohttp.ClientConnectorError and error.errno:
        return f"{cause}: {os.strerror(error.errno)}"
    return cause


def _kept(headers: Iterable[tuple[bytes, bytes]], dropped: frozenset[bytes]) -> Headers:
    """The headers that cross the proxy: not ours, and not those that `Connection` names."""
    kept, local = [], set[bytes]()
    for header in headers:
        if header[0] == b"connection":
            local.update(map(bytes.strip, header[1].lower().split(b",")))
        elif header[0] not in dropped and not header[0].startswith(OUR_HEADERS):
            kept.append(header)
    return [header for header in kept if header[0] not in local] if local else kept
