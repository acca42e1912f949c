"""`steerer serve`: the proxy, on uvicorn."""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from steerer.cli import settings
from steerer.errors import InputError

if TYPE_CHECKING:
    from steerer.cli.settings import Commands
    from steerer.proxy import Proxy

_HANDED_TO_WORKERS = "_STEERER_SERVE"
_KEYWORDS = (
    *("upstream", "backend", "upstream_key", "token", "allow_emotions", "allow_topics"),
    *("allow_host", "allow_origin", "max_body_mb", "max_concurrency", "timeout", "playground"),
)
_IDLE_SECONDS = 75  # longer than a load balancer keeps an idle connection
_LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
}


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def register(commands: Commands) -> None:
    """Add the command."""
    parser = commands.add_parser(
        "serve",
        help="steer any chat API by changing one URL",
        description="Steer the API at --upstream, or serve --backend as Chat Completions.",
    )
    add = parser.add_argument
    add("--upstream", metavar="BASE_URL", help="such as https://api.openai.com/v1")
    settings.add_backend(parser, default=None)
    add("--host", default="127.0.0.1", help="the address to bind (default: 127.0.0.1)")
    add("--port", type=int, default=8000, help="default: 8000")
    add("--workers", type=int, default=1, metavar="N", help="processes (default: 1)")
    add("--playground", action="store_true", help="also serve a page that compares replies")
    add("--log-level", choices=("info", "warning"), default="info", help="info logs each request")
    settings.add_steering(parser)

    add = parser.add_argument_group("access (lists are parted by commas)").add_argument
    add("--upstream-key", metavar="KEY", help="use this key, not each client's own")
    add("--token", help="what clients must give as their API key, or in X-Steerer-Token")
    for flag, meaning in {
        "--allow-emotions": "what X-Steerer-Emotion may choose (default: all 27, and auto)",
        "--allow-topics": "what X-Steerer-Topic may choose (default: the bundled topics)",
        "--allow-host": "other names by which clients reach a loopback address",
        "--allow-origin": "web pages that may call the proxy, such as https://app.example.com",
    }.items():
        add(flag, type=_names, metavar="LIST", help=meaning)

    add = parser.add_argument_group("limits").add_argument
    add("--max-body-mb", type=float, default=32, metavar="MIB", help="default: 32")
    add("--max-concurrency", type=int, default=2048, metavar="N", help="a worker (default: 2048)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="of silence (default: 600)")
    settings.add_generation(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Run the command. On SIGTERM it finishes the requests that it has, and ends."""
    import tempfile

    import uvicorn

    from steerer.proxy.access import is_loopback
    from steerer.proxy.metrics import SHARED_FOLDER

    if not 0 <= args.port < 2**16 or args.workers < 1:
        raise InputError("--port must be from 0 to 65535, and --workers at least 1")
    if not (is_loopback(args.host) or args.token or (args.upstream and not args.upstream_key)):
        raise InputError(
            f"on {args.host}, anyone could use your key or model: set STEERER_TOKEN or --token"
        )
    app: Proxy | str = _build(args)  # with workers too: a wrong setting is refused once, here
    _allow_open_files(2 * args.max_concurrency + 1024)
    if args.playground:
        host = f"[{args.host}]" if ":" in args.host else args.host
        print(f"The playground is at http://{host}:{args.port}/playground", file=sys.stderr)
    logger = {"handlers": ["stderr"], "level": args.log_level.upper(), "propagate": False}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # uvicorn raises it again once drained
    with ExitStack() as stack:
        if args.workers > 1:
            app = f"{__name__}:{worker.__name__}"
            os.environ[_HANDED_TO_WORKERS] = json.dumps({**vars(args), "run": None})
            os.environ[SHARED_FOLDER] = stack.enter_context(tempfile.TemporaryDirectory())
        uvicorn.run(
            app,
            factory=args.workers > 1,
            host=args.host,
            port=args.port,
            workers=args.workers,
            ws="none",
            access_log=False,  # it would log query strings
            server_header=False,
            proxy_headers=False,
            log_config=_LOGGING | {"loggers": {"uvicorn": logger, "steerer": logger}},
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=round(args.timeout),
        )


def worker() -> Proxy:
    """The app of one of several workers."""
    return _build(argparse.Namespace(**json.loads(os.environ[_HANDED_TO_WORKERS])))


def _build(args: argparse.Namespace) -> Proxy:
    from steerer.proxy import Proxy
    from steerer.proxy.access import is_loopback

    given = {name: value for name in _KEYWORDS if (value := getattr(args, name)) is not None}
    given |= {"public": not is_loopback(args.host), "options": settings.generation(args)}
    return Proxy(**given, **settings.steering(args))


def _allow_open_files(count: int) -> None:
    """A stream takes two sockets, and the usual soft limit is 1,024 files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard)
            )
