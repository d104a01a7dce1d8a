"""A gateway in the test's own process, for tests that mock its HTTP, look at its memory or move its clock."""

import asyncio
import contextlib
import logging
import time

import yaml
from aiohttp.test_utils import RawTestServer

from gateway.clock import Clock
from gateway.config.load import Source
from gateway.server.app import Gateway
from gateway.telemetry.logs import Log
from tests.rig.process import RunningGateway

STEP_SECONDS = 0.05


class InProcessGateway(RunningGateway):
    """Its sockets are real. Its clock runs as usual, but `skip` moves it ahead, with every timer of the test's loop."""

    def __init__(self, folder):
        self._folder, self._log_file = folder, folder / "output.log"
        self._skipped = 0.0

    async def skip(self, seconds):
        """First wait for whatever should be quick, since a call that is under way will seem to take this long."""
        for _ in range(round(seconds / STEP_SECONDS)):  # in steps, so that a timer which sets the next one keeps time
            self._skipped += STEP_SECONDS
            await asyncio.sleep(0.001)

    @contextlib.asynccontextmanager
    async def serving(self, settings):
        file = self._folder / "gateway.yaml"
        server = {"state_dir": str(self._folder), **settings.get("server", {})}
        file.write_text(yaml.safe_dump({**settings, "server": server}))
        clock = Clock(lambda: time.monotonic() + self._skipped, lambda: time.time() + self._skipped)
        asyncio.get_running_loop().time = clock.now  # each test has a loop of its own
        with self._log_file.open("wb") as output, contextlib.closing(Log(output.fileno(), clock.wall)) as log:
            gateway = Gateway(Source(file, {}, {}).load(), log, None, clock, "test")
            logging.root.addHandler(log)  # as `serve` does, so that a bug shows as a `Problem`
            try:
                async with RawTestServer(gateway.handle) as listener:
                    self.url = f"http://127.0.0.1:{listener.port}"
                    yield self
            finally:
                logging.root.removeHandler(log)
                gateway.services.failover.monitor.close()
                await gateway.services.transport.close()


@contextlib.asynccontextmanager
async def client_of_gateway(settings, folder):
    async with InProcessGateway(folder).serving(settings) as gateway, gateway.client() as sdk:
        yield sdk
