import contextlib

import pytest

from tests.real.test_shared_state import Server


@pytest.fixture
async def server(tmp_path):
    with contextlib.closing(Server(tmp_path)) as server:
        await server.start()
        yield server
