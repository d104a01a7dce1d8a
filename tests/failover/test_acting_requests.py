"""A request that acts at its provider is sent again only when it surely did not run."""

import asyncio
import threading

import pytest

from tests.rig import CUT, RESPONSES, after, answers, chain, eventually, fails, hangs, limited, replies, resets, says

LAX = RESPONSES | {"strict": False}
MCP = {"type": "mcp", "server_label": "shop", "server_url": "http://127.0.0.1:9"}
SHELL = {"type": "shell", "environment": {"type": "container_auto", "network_policy": {"type": "allowlist"}}}


async def refund(route, headers=None, **fields):
    body = {"model": route.name, "input": "Refund it", "tools": [MCP], **fields}
    return await route.gateway.request("POST", "/v1/responses", json=body, headers=headers)


@pytest.mark.parametrize(
    "trouble",
    [resets, fails(500), fails(502), fails(504), fails(408), replies(200, '{"id":"resp_1","output":['), says("")],
    ids=["reset", "500", "502", "504", "408", "cut", "empty"],
)
@chain(LAX, LAX, retries=2)
async def test_failure_after_it_may_have_run_ends_the_request(route, trouble):
    await refund(route)  # would leave a pooled connection
    route.a.will(trouble)
    reply = await refund(route)
    assert (route.calls, reply.headers["x-should-retry"]) == ([2, 0], "false")
    assert "may have run" in (await reply.json())["error"]["message"]


@pytest.mark.parametrize("trouble", [fails(503), fails(529), fails(401), limited(60)], ids=["503", "529", "401", "429"])
@chain(LAX, LAX)
async def test_refusal_before_any_work_moves_on(route, trouble):
    route.a.will(trouble)
    assert ((await refund(route)).status, route.calls) == (200, [1, 1])


@chain(LAX | {"listening": False}, LAX)
async def test_no_connection_moves_on(route):
    assert ((await refund(route)).status, route.calls) == (200, [0, 1])


@pytest.mark.fake_clock
@chain(LAX, LAX)
async def test_late_rate_limit_may_have_come_between_two_tool_calls(route):
    route.a.will(after(refuse := threading.Event(), limited(1)))
    asking = asyncio.create_task(refund(route))
    await eventually(lambda: route.a.hits)
    await route.gateway.skip(2.1)
    refuse.set()
    reply = await asking
    assert (route.calls, reply.headers["x-should-retry"], reply.headers.get("retry-after")) == ([1, 0], "false", None)


@pytest.mark.parametrize("mode", ["auto", "buffer", "continue"])
@chain(LAX, LAX)
async def test_broken_stream_is_not_rescued(route, mode):
    route.a.will(answers("Refunding it now", edit=lambda frames: [*frames[:-2], 0.05, CUT]))
    reply = await refund(route, {"x-gateway-on-stream-break": mode}, stream=True)
    assert route.calls == [1, 0] and '"is_retryable":false' in await reply.text()


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [], "input": [{"type": "additional_tools", "role": "developer", "tools": [MCP]}]},
        {"tools": [], "input": [{"type": "tool_search_output", "tools": [{"type": "namespace", "tools": [MCP]}]}]},
        {"tools": [], "input": [{"type": "mcp_approval_response", "approval_request_id": "1", "approve": True}]},
        {"tools": [SHELL]},
        {"tools": [], "background": True},
    ],
    ids=["additional-tools", "found-tools", "approval", "networked-shell", "background"],
)
@chain(LAX, LAX)
async def test_every_way_to_act_is_known(route, fields):
    route.a.will(fails(500))
    assert ((await refund(route, **fields)).status, route.calls) == (503, [1, 0])


@chain(LAX, LAX, first_output_timeout=0.1, deadline=1)
async def test_slow_call_is_left_to_finish(route):
    route.a.will(after(0.7, says("done")))
    assert "done" in await (await refund(route, stream=True)).text() and route.calls == [1, 0]


@chain(LAX, LAX, timeout=0.2)
async def test_written_timeout_cuts_it_but_does_not_move_it(route):
    route.a.will(hangs)
    assert ((await refund(route)).status, route.calls) == (504, [1, 0])
