"""`steerer serve`: the proxy, on uvicorn."""

import json
import os
import signal
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from steerer.config import Command, flag, flags_of, listed
from steerer.settings import Settings
from steerer.types.errors import InputError
from steerer.utils.machine import SHARED_FOLDER

if TYPE_CHECKING:
    from steerer.proxy import Proxy

_HANDED_TO_WORKERS = "_STEERER_SERVE"
_IDLE_SECONDS = 75  # longer than a load balancer keeps an idle connection
_LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"format": "%(asctime)s %(levelname)s %(message)s"},
        "json": {"()": "steerer.proxy.logs.JsonFormatter"},
    },
}


def serve(
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    log_level: str = "info",
    log_format: str = "text",
    **given: Any,
) -> None:
    """Steer any chat API by changing one URL.

    Steer the API at --upstream, or serve --backend as Chat Completions. On SIGTERM, finish the
    requests in hand, and end.
    """
    import tempfile

    import uvicorn

    from steerer.proxy import Proxy
    from steerer.wire.access import is_loopback

    if not 0 <= port < 2**16 or workers < 1:
        raise InputError("--port must be from 0 to 65535, and --workers at least 1")
    given["public"] = not is_loopback(host)
    spends = given.get("upstream_key") or not given.get("upstream")
    if given["public"] and spends and not given.get("token"):
        raise InputError(
            f"on {host}, anyone could use your key or model: set STEERER_TOKEN or --token"
        )
    app = Proxy(**given)  # with workers too: a wrong setting is refused once, here
    _allow_open_files(2 * app.max_concurrency + 1024)
    if given.get("playground"):
        shown = f"[{host}]" if ":" in host else host
        print(f"The playground is at http://{shown}:{port}/playground", file=sys.stderr)
    logger = {"handlers": ["stderr"], "level": log_level.upper(), "propagate": False}
    handler = {"class": "logging.StreamHandler", "formatter": log_format}
    logs = {"handlers": {"stderr": handler}, "loggers": {"uvicorn": logger, "steerer": logger}}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn raises it again once drained
    with ExitStack() as stack:
        if workers > 1:
            os.environ[_HANDED_TO_WORKERS] = json.dumps(given)
            os.environ[SHARED_FOLDER] = stack.enter_context(tempfile.TemporaryDirectory())
        uvicorn.run(
            f"{__name__}:{worker.__name__}" if workers > 1 else app,
            factory=workers > 1,
            host=host,
            port=port,
            workers=workers,
            ws="none",
            access_log=False,  # it would log query strings
            server_header=False,
            proxy_headers=False,
            log_config=_LOGGING | logs,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=round(app.timeout),
        )


def worker() -> Proxy:
    """The app of one of several workers."""
    from steerer.proxy import Proxy

    return Proxy(**json.loads(os.environ[_HANDED_TO_WORKERS]))


def _allow_open_files(count: int) -> None:
    """A stream takes two sockets, and the usual soft limit is 1,024 files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard)
            )


command = Command(
    "serve",
    serve,
    flag("upstream", "Such as https://api.openai.com/v1", "BASE_URL"),
    flag("host", "The address to bind (default: 127.0.0.1)"),
    flag("port", "Default: 8000", int),
    flag("workers", "Processes (default: 1)", int),
    flag("playground", "Also serve a page that compares replies", bool),
    flag("log_level", "info, the default, logs each request", click.Choice(["info", "warning"])),
    flag("log_format", "text, the default, or json", click.Choice(["text", "json"])),
    flag("judge_share", "Of replies, judged for /metrics once sent (default: 0.1)", float),
    flag("holdout", "Of conversations, left unsteered for comparison (default: 0)", float),
    flag("upstream_key", "Use this key, not each client's own", "KEY"),
    flag("token", "What clients must give as their API key, or in X-Steerer-Token"),
    flag("allow_emotions", "For X-Steerer-Emotion (default: all, and auto)", listed, metavar="A,B"),
    flag("allow_topics", "For X-Steerer-Topic (default: the bundled ones)", listed, metavar="A,B"),
    flag("allow_host", "Other names by which clients reach loopback", listed, metavar="A,B"),
    flag("allow_origin", "Web pages that may call the proxy", listed, metavar="A,B"),
    flag("max_body_mb", "Default: 32", float),
    flag("max_concurrency", "Requests a worker (default: 2048)", int),
    flag("timeout", "Seconds of silence (default: 600)", float),
    *flags_of(Settings),
)
