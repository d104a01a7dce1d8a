"""The page, the metrics and the webhook count the same verdicts, so they tell one story."""

import asyncio

from tests.rig import eventually, fails, hangs, says
from tests.rig.fleet import ask, file_for, status
from tests.telemetry.test_notify import webhook  # noqa: F401

# For three requests to each route: the page's last minute, the page's level, the metric's outcome, and the notice.
STORIES = {
    "answered": ({"first_choice": 3}, "well", "answered", None),
    "rescued": ({"backup": 3}, "warning", "rescued", "RouteDiverted"),
    "empty": ({"backup": 3}, "warning", "rescued", "RouteDiverted"),
    "failed": ({"failed": 3}, "hurt", "failed", "RouteFailing"),
    "cancelled": ({}, "well", "stopped", None),
    "gave_up": ({"gave_up": 3}, "warning", "stopped", "RouteFailing"),
    "refused": ({}, "well", "refused", None),
    "made-up-*": ({}, None, "refused", None),
}


async def test_page_metrics_and_webhook_agree(launch, upstream, webhook):  # noqa: F811
    scripts = {
        "well": says("Hi"),
        "down": fails(503),
        "dead": fails(503),
        "blank": says(""),
        "left": hangs,
        "hung": hangs,
        "picky": fails(400),
        "bare": fails(404, "model_not_found"),
    }
    providers = {name: upstream.provider(name).will(script) for name, script in scripts.items()}
    chains = {
        "answered": ["well"],
        "rescued": ["down", "well"],
        "empty": ["blank", "well"],
        "failed": ["dead"],
        "cancelled": ["left"],
        "gave_up": ["hung"],
        "refused": ["picky"],
    }
    routes = {route: [providers[name].target for name in names] for route, names in chains.items()}
    routes["made-up-*"] = [providers["bare"].name]
    config = file_for(*providers.values(), routes=routes, notify=webhook.url)
    config["providers"][providers["hung"].name] |= {"test_calls": False}
    config["providers"][providers["picky"].name] |= {"test_calls": False}
    gateway = launch(config)

    async def send(route):
        patience = {"cancelled": 0.5, "gave_up": 5.5}.get(route, 20)
        await asyncio.wait([asking := asyncio.create_task(ask(gateway, model=route.strip("*")))], timeout=patience)
        asking.cancel()

    def told():
        return {notice["route"]: notice["event"] for message in webhook.messages for notice in message["notices"]}

    await asyncio.gather(*(send(route) for route in STORIES for _ in range(3)))
    await eventually(lambda: "gave_up" in told())

    page = {route["name"]: route for route in (await status(gateway))["routes"]}
    for route, (last_minute, level, outcome, notice) in STORIES.items():
        assert {name: count for name, count in page[route]["last_minute"].items() if count} == last_minute, route
        assert level in (None, page[route]["verdict"]["level"]), route
        assert await gateway.metric("gateway_requests_total", route=route, outcome=outcome) == 3, route
        on_backup = await gateway.metric("gateway_requests_on_backup_total", route=route)
        gave_up = await gateway.metric("gateway_requests_abandoned_total", route=route, stage="unanswered")
        assert (on_backup, gave_up) == (last_minute.get("backup", 0), last_minute.get("gave_up", 0)), route
        assert told().get(route) == notice, route
