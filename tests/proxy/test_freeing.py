"""In an outage every request meets a fault, so none may leave its body to wait for the garbage collector."""

import contextlib
import gc

import openai
import pytest

from gateway.admission.capacity import Lease
from gateway.failover.attempt import Attempt
from gateway.proxy.context import RequestContext
from tests.rig import CUT, HELLO, after, eventually, fails, hangs, resets, says, streams, wire
from tests.rig.in_process import client_of_gateway

FAULTS = {
    "an error": fails(503),
    "a bad request": fails(400, "invalid_request_error"),
    "a reset": resets,
    "a hang": hangs,
    "a late error": after(0.15, fails(503)),
    "a cut before output": streams(wire.OPENING, 0.02, CUT),
    "a cut after output": streams(wire.OPENING, wire.text("Half"), 0.02, CUT),
    "a stall after output": streams(wire.OPENING, wire.text("Half"), 30),
    "a corrupt event": streams(wire.OPENING, "data: {nonsense\n\n"),
}


@pytest.fixture
def no_garbage_collection():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def requests_are_freed():
    return not any(type(one) in (RequestContext, Lease, Attempt) for one in gc.get_objects())


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("fault", FAULTS)
async def test_request_is_freed_after_a_fault(a, b, tmp_path, no_garbage_collection, fault, stream):
    a.will(FAULTS[fault])
    b.will(after(0.1, says("from b")))
    route = {"targets": [{"provider": "a", "model": "m", "timeout": 0.3}, "b/m"], "hedge_after": 0.1}
    settings = {"providers": {"a": a.config, "b": b.config}, "routes": {"chat": route}}
    async with client_of_gateway(settings, tmp_path) as sdk:
        with contextlib.suppress(openai.APIError):
            async with sdk.chat.completions.with_streaming_response.create(
                model="chat", messages=HELLO, stream=stream
            ) as reply:
                await reply.read()
        assert a.hits
        await eventually(requests_are_freed)
