"""A real gateway process, with scripted providers behind it and the official SDK in front.

    @chain(OPENAI, CLAUDE, timeout=1)
    async def test_backup_answers(route):
        route.a.will(fails(503))
        assert await route.ask() == "from b"

Each test that asks for `route` gets a route and providers of its own, in a gateway that its module
shares. A test that needs its own process, file or environment uses `launch` and `upstream`.
"""

from tests.rig.behaviours import (
    CUT,
    Behaviour,
    after,
    answers,
    embeds,
    fails,
    hangs,
    limited,
    replies,
    resets,
    says,
    streams,
)
from tests.rig.process import Gateway, eventually, run_cli
from tests.rig.route import (
    AZURE,
    AZURE_DATED,
    BEDROCK,
    CLAUDE,
    GEMINI,
    HELLO,
    OPENAI,
    PROVIDERS,
    RESPONSES,
    VERTEX,
    Route,
    chain,
    refusal,
    text_of,
)
from tests.rig.upstream import Hit, Provider, Upstream
from tests.rig.wire_formats import Answer, Call, Think

__all__ = [
    "AZURE",
    "AZURE_DATED",
    "BEDROCK",
    "CLAUDE",
    "CUT",
    "GEMINI",
    "HELLO",
    "OPENAI",
    "PROVIDERS",
    "RESPONSES",
    "VERTEX",
    "Answer",
    "Behaviour",
    "Call",
    "Gateway",
    "Hit",
    "Provider",
    "Route",
    "Think",
    "Upstream",
    "after",
    "answers",
    "chain",
    "embeds",
    "eventually",
    "fails",
    "hangs",
    "limited",
    "refusal",
    "replies",
    "resets",
    "run_cli",
    "says",
    "streams",
    "text_of",
]
