"""A gateway in the test's own process, for tests that mock its HTTP or look at its memory."""

import contextlib
import os

import openai
import yaml
from aiohttp.test_utils import RawTestServer

from gateway.clock import Clock
from gateway.config.load import Source
from gateway.server.app import Gateway
from gateway.telemetry.logs import Log


@contextlib.asynccontextmanager
async def client_of_gateway(settings, folder):
    file = folder / "gateway.yaml"
    file.write_text(yaml.safe_dump(settings))
    clock = Clock()
    with open(os.devnull, "wb") as nowhere, contextlib.closing(Log(nowhere.fileno(), clock.wall)) as log:
        gateway = Gateway(Source(file, {}, {}).load(), log, None, clock, "test")
        direct = openai.DefaultAsyncHttpxClient(trust_env=False)
        async with (
            RawTestServer(gateway.handle) as server,
            openai.AsyncOpenAI(
                base_url=str(server.make_url("/v1")), api_key="-", max_retries=0, http_client=direct
            ) as sdk,
        ):
            yield sdk
        gateway.services.failover.monitor.close()
        await gateway.services.transport.close()
