from contextlib import ExitStack

import httpx2
import pytest
from proxy.rig import APIS, PATIENCE, Upstream, serving

from steerer.policies import Instruction
from steerer.proxy import Proxy, wrap


@pytest.fixture(scope="session")
def shared_upstream():
    upstream = Upstream()
    yield upstream
    upstream.close()


@pytest.fixture
def upstream(shared_upstream):
    shared_upstream.scripts, shared_upstream.seen = [], []
    return shared_upstream


@pytest.fixture(scope="session")
def steering():
    return {"emotion": "joy", "policy": Instruction("Always answer with {condition}, please.")}


@pytest.fixture(scope="session")
def proxy(shared_upstream, steering):
    """The address of a proxy that steers to joy."""
    with serving(Proxy(shared_upstream.url, **steering)) as root:
        yield root


@pytest.fixture
def start(upstream, steering):
    """Starts a proxy with other settings, and gives its address."""
    with ExitStack() as stack:

        def start(base=upstream.url, **settings):
            base = None if "backend" in settings else base
            return stack.enter_context(serving(Proxy(base, **steering | settings)))

        yield start


@pytest.fixture(scope="session")
def http():
    with httpx2.Client(timeout=PATIENCE) as client:
        yield client


@pytest.fixture(params=APIS, ids=repr)
def api(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture(params=["served", "wrapped"])
def client(request, api, upstream, proxy, steering, http):
    """An official SDK's client, steered to joy in each of the two ways."""
    if request.param == "served":
        return api.client(proxy, http_client=http)
    return wrap(api.client(upstream.root, http_client=http), **steering)
