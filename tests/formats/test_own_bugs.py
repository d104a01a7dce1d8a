"""A bug of ours is a 500 with a trace in the log. Neither the client nor a provider is blamed for it."""

import pytest

from tests.rig import CLAUDE, Route
from tests.rig.process import eventually

# Python runs this as it starts, in the gateway's process.
SITECUSTOMIZE = """
import {module}

def broken(*arguments):
    raise {error}("a bug")

{module}.required = broken
"""


@pytest.mark.parametrize(
    ("module", "error", "stream", "calls"),
    [
        ("providers.formats.chat.parse", "KeyError", False, [0, 0]),
        ("providers.formats.messages.reply", "TypeError", False, [1, 0]),
        ("providers.formats.messages.reply", "AttributeError", True, [1, 0]),
    ],
    ids=["parser", "reply reader", "stream reader"],
)
async def test_bug_is_a_logged_500_that_blames_nobody(launch, upstream, tmp_path, module, error, stream, calls):
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE.format(module=module, error=error))
    route = Route(error.lower(), upstream, (CLAUDE, CLAUDE), {})
    config = {"providers": route.provider_config, "routes": {route.name: route.config}}
    route.gateway = launch(config, env={"PYTHONPATH": str(tmp_path)})

    reply = await route.post(stream=stream)

    assert reply.status == 500
    assert (await reply.json())["error"]["code"] == "internal_error"
    (problem,) = await eventually(lambda: route.gateway.logs(event="Problem"))
    assert problem["exception"] == error
    assert any(module.replace(".", "/") in place for place in problem["at"])
    assert route.calls == calls
    assert not route.logs("ProviderFailedOver")
