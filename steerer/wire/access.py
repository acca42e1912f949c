"""Who may use the proxy, or the NLG server."""

import functools
import hmac
import ipaddress
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from steerer.wire.errors import Refusal

_TOKEN_HEADERS = (b"x-steerer-token", b"authorization", b"x-api-key", b"api-key")


@functools.lru_cache(maxsize=64)
def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    """Whether a name or address stands for this machine alone."""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _host_name(authority: str) -> str:
    if authority.startswith("["):
        return authority[1:].partition("]")[0]
    return authority.partition(":")[0]


@dataclass(frozen=True)
class Access:
    """The rules. A web page can reach loopback too, but cannot forge `Host` or `Origin`."""

    token: str | None
    spends: bool
    """Whether requests use the operator's key or model."""
    public: bool
    hosts: Collection[str]
    origins: Collection[str] = ()

    def check_place(self, headers: Mapping[bytes, bytes], server: str) -> None:
        """Refuse a foreign host or page. `server` is the local address that the request came to."""
        authority = headers.get(b"host", b"localhost").decode("latin-1").lower()
        if not self.public:
            self._check_reach(_host_name(authority), server)
        if not self._is_trusted_page(headers, authority):
            message = "requests from other web pages are refused; see --allow-origin"
            raise Refusal(403, "foreign_origin", message)

    def check_token(self, headers: Mapping[bytes, bytes]) -> list[bytes]:
        """Refuse a request, or return the headers that held the token and must go no further."""
        if not self.token:
            return []
        holders = [name for name in _TOKEN_HEADERS if self._is_token(headers.get(name, b""))]
        if not holders:
            message = "no valid token; the proxy takes it as the API key, or in X-Steerer-Token"
            raise Refusal(401, "invalid_token", message)
        return holders

    def _check_reach(self, host: str, server: str) -> None:
        if _address(server) and not is_loopback(server):
            if self.spends and not self.token:
                message = (
                    "beyond loopback, set token=, or public=True if your server checks clients"
                )
                raise Refusal(403, "token_needed", message)
        elif not (is_loopback(host) or host == server or host in map(str.lower, self.hosts)):
            raise Refusal(403, "foreign_host", "the Host header is not loopback; see --allow-host")

    def _is_trusted_page(self, headers: Mapping[bytes, bytes], authority: str) -> bool:
        if b"origin" not in headers:  # an image or a script has none, but browsers mark it
            return headers.get(b"sec-fetch-site", b"none") in (b"none", b"same-origin")
        origin = headers[b"origin"].decode("latin-1").lower()
        return origin in self.origins or origin in (f"http://{authority}", f"https://{authority}")

    def _is_token(self, value: bytes) -> bool:
        given = value[7:] if value[:7].lower() == b"bearer " else value
        return hmac.compare_digest(given.strip(), (self.token or "").encode())
