"""A request that our own shutdown cuts gets an error that says so, and is recorded as our doing."""

import asyncio
import signal

import openai
import pytest

from tests.rig import HELLO, eventually, hangs, refusal, streams, wire
from tests.rig.fleet import file_for


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.parametrize("cause", ["grace", "second signal"])
async def test_cut_requests_are_told_and_logged(launch, a, cause, workers):
    a.will(streams(wire.text("Hel"), 60), hangs)
    grace = 0.2 if cause == "grace" else 60
    gateway = launch(file_for(a, server={"shutdown_grace": grace}), args=["--workers", workers])
    async with gateway.client() as client:
        create = client.chat.completions.create
        flowing = await create(model="chat", messages=HELLO, stream=True)
        await anext(flowing)
        waiting = asyncio.gather(*(refusal(create(model="chat", messages=HELLO, stream=s)) for s in (False, True)))
        await eventually(lambda: len(a.hits) == 3)
        gateway.signal(signal.SIGTERM)
        if cause == "second signal":
            gateway.signal(signal.SIGINT)
        with pytest.raises(openai.APIError, match="shutting down") as broken:
            await anext(flowing)
        assert broken.value.body["is_retryable"]
        for error in await waiting:
            assert (error.status_code, error.code) == (503, "gateway_shutting_down")
            assert error.response.headers["Retry-After"] == "1"
    assert await asyncio.to_thread(gateway.process.wait, 20) == 0
    assert len(gateway.logs(event="RequestFinished", status=503, error_category="shutdown")) == 3
    assert len(gateway.logs(event="AgentFailed", error_category="shutdown")) == 3
    assert "went away" not in gateway.output
    assert not gateway.logs(event="Problem")


async def test_request_whose_body_is_still_coming_gets_a_503(launch, a):
    gateway = launch(file_for(a, server={"shutdown_grace": 0}))
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    writer.write(b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{")
    await eventually(lambda: gateway.metric("gateway_requests_in_flight"))
    gateway.signal(signal.SIGTERM)
    reply = await reader.read()
    writer.close()
    assert reply.startswith(b"HTTP/1.1 503")
    assert b'"type":"error"' in reply
    await eventually(lambda: gateway.logs(event="RequestRefused", code="gateway_shutting_down"))
