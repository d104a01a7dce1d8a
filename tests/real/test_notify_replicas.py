"""Replicas that share a real Redis tell of an outage once."""

import contextlib

from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.real.test_shared_state import Server, connected
from tests.rig import eventually, fails, says
from tests.rig.fleet import ask, file_for


async def test_two_replicas_send_one_message_on_leaving_and_one_on_return(launch, a, b, tmp_path):
    told = []

    async def receive(request):
        told.extend(notice["event"] for notice in (await request.json())["notices"])
        return web.Response()

    async def traffic_leads_to(event):
        for replica in replicas:
            await ask(replica)
        return event in told

    app = web.Application()
    app.router.add_post("/hook", receive)
    with contextlib.closing(Server(tmp_path)) as store:
        await store.start()
        async with TestServer(app) as webhook:
            config = file_for(a, b, shared_state=store.settings, notify=str(webhook.make_url("/hook")))
            replicas = [launch(config), launch(config)]
            for replica in replicas:
                await connected(replica, up=True)
            a.will(fails(503))
            await eventually(lambda: traffic_leads_to("RouteDiverted"))
            a.will(says("from a"))
            await eventually(lambda: traffic_leads_to("RouteReturned"))
    assert told == ["RouteDiverted", "RouteReturned"]
