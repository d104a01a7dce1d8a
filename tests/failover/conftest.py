import contextlib

import pytest

from tests.rig.simulation import World


@pytest.fixture
def world():
    """`world(providers, **settings)` makes a route on a fake clock."""
    with contextlib.ExitStack() as stack:
        yield lambda *providers, **settings: stack.enter_context(contextlib.closing(World(providers, **settings)))
