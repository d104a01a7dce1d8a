import contextlib

import pytest
from hypothesis import settings

from tests.rig import Gateway, Route, Upstream, says
from tests.rig.in_process import InProcessGateway

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def pytest_configure(config):
    config.addinivalue_line("markers", "chain(*providers, **settings): the test's own route")
    config.addinivalue_line("markers", "fake_clock: the test's `route` has its own gateway, which can `skip` time")


@pytest.fixture(scope="module")
def upstream():
    with contextlib.closing(Upstream()) as server:
        yield server


@pytest.fixture(scope="module")
def routes(request, upstream):
    """A route for each of the module's tests that wants one, so that no two share any health."""
    found = {}
    for item in request.session.items:
        if item.path == request.path and "route" in item.fixturenames:
            mark = item.get_closest_marker("chain", pytest.mark.chain.mark)
            found[item.nodeid] = Route(f"route{len(found)}", upstream, mark.args, mark.kwargs)
    return found


def config_of(module, routes):
    """A module's `CONFIG` adds top-level sections to its file."""
    return {
        "providers": {k: v for route in routes for k, v in route.provider_config.items()},
        "routes": {route.name: route.config for route in routes},
        **getattr(module, "CONFIG", {}),
    }


@pytest.fixture(scope="module")
def gateway(request, routes, tmp_path_factory):
    """The module's shared gateway."""
    config = config_of(request.module, routes.values())
    with contextlib.closing(Gateway(tmp_path_factory.mktemp("gateway"), config)) as process:
        yield process


@pytest.fixture
async def route(request, routes, gateway, tmp_path_factory):
    own = routes[request.node.nodeid]
    async with contextlib.AsyncExitStack() as stack:
        if request.node.get_closest_marker("fake_clock"):
            in_process = InProcessGateway(tmp_path_factory.mktemp("gateway"))
            gateway = await stack.enter_async_context(in_process.serving(config_of(request.module, [own])))
        own.gateway, already_written = gateway, len(gateway.output)
        own.client = await stack.enter_async_context(gateway.client())
        yield own
    output = gateway.output[already_written:]
    assert not any(sign in output for sign in ("Traceback", '"event":"Problem"')), output
    assert not any(provider.key in output for provider in own.providers if provider.key.startswith("sk-")), (
        "a key is in the log"
    )


@pytest.fixture
def a(upstream):
    return upstream.provider("a").will(says("from a"))


@pytest.fixture
def b(upstream):
    return upstream.provider("b").will(says("from b"))


@pytest.fixture
def launch(tmp_path_factory):
    """`launch(config, args=..., env=...)` starts a gateway for this test alone."""
    with contextlib.ExitStack() as stack:

        def start(config=None, **options):
            process = Gateway(tmp_path_factory.mktemp("gateway"), config, **options)
            return stack.enter_context(contextlib.closing(process))

        yield start


@pytest.fixture
async def launch_in_process(tmp_path):
    """`await launch_in_process(config)` starts a gateway that can `skip` the seconds that a test would sleep for."""
    gateway = InProcessGateway(tmp_path)
    async with contextlib.AsyncExitStack() as stack:
        yield lambda config: stack.enter_async_context(gateway.serving(config))
    assert not gateway.logs(event="Problem")
