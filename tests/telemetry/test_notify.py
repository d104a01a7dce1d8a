"""A real gateway and a real webhook."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from gateway.clock import Clock
from gateway.config.document import ConfigError
from gateway.config.load import Source, Webhook
from gateway.telemetry.notify.webhooks import WebhookSender
from tests.rig import HELLO, eventually, fails, replies
from tests.rig.budgets import post, priced_file

SECRET = "s3cr3tOfTheWebhook"


class Receiver:
    def __init__(self):
        self.url = ""
        self.status = 200
        self.messages = []

    async def handle(self, request):
        self.messages.append(await request.json())
        return web.Response(status=self.status)


@pytest.fixture
async def webhook():
    receiver = Receiver()
    app = web.Application()
    app.router.add_post(f"/{SECRET}", receiver.handle)
    async with TestServer(app) as server:
        receiver.url = str(server.make_url(f"/{SECRET}"))
        yield receiver


async def ask(gateway, model, **headers):
    body = {"model": model, "messages": HELLO}
    return (await gateway.request("POST", "/v1/chat/completions", json=body, headers=headers)).status


async def test_spill_is_no_news(launch, a, b, webhook):
    one_a_minute = {"provider": "b", "model": b.model, "requests_per_minute": 1}
    routes = {"spills": [one_a_minute, {"provider": "b", "model": "another"}], "chat": [a.target, "b/another"]}
    gateway = launch({"providers": {"a": a.config, "b": b.config}, "routes": routes, "notify": webhook.url})
    a.will(fails(503))
    for route in ("spills", "chat"):
        assert [await ask(gateway, route) for _ in range(6)] == [200] * 6

    await eventually(lambda: webhook.messages)

    assert [notice["route"] for notice in webhook.messages[0]["notices"]] == ["chat"]
    assert await gateway.metric("gateway_targets_skipped_total", route="spills", reason="at_rate") == 5


async def test_workers_send_one_message_and_keep_the_url_secret(launch, a, b, webhook):
    routes = {"chat": [a.target, b.target], "drill": [b.target, a.target]}
    config = {"providers": {"a": a.config, "b": b.config}, "routes": routes, "allow_chains": True}
    gateway = launch(config | {"notify": [webhook.url, {"url": f"{webhook.url}/gone"}]}, args=["--workers", "2"])
    for _ in range(6):
        assert await ask(gateway, "drill", **{"x-gateway-skip": "b"}) == 200
    a.will(fails(503))
    for _ in range(6):
        assert await ask(gateway, "chat") == 200
        assert await ask(gateway, f"{a.target},{b.target}") == 200

    await eventually(lambda: len(gateway.logs(event="WebhookCalled")) >= 2)

    (message,) = webhook.messages
    (notice,) = message["notices"]
    assert notice.items() >= {"event": "RouteDiverted", "route": "chat", "provider": "a", "to_provider": "b"}.items()
    assert await gateway.metric("gateway_webhook_calls_total", webhook="2", outcome="failed") == 1
    assert await gateway.metric("gateway_requests_on_backup_total", route="chat") == 6
    assert await gateway.metric("gateway_requests_on_backup_total", route="drill") == 0
    pages = [await (await gateway.request("GET", path)).text() for path in ("/status.json", "/metrics")]
    assert SECRET not in gateway.output + "".join(pages)


async def test_workers_tell_of_a_spent_budget_once(launch, a, webhook):
    gateway = launch(priced_file(a, client=1, notify=[webhook.url]), args=["--workers", "2"])
    await post(gateway)

    await eventually(lambda: gateway.logs(event="WebhookCalled"))

    (message,) = webhook.messages
    assert [notice["event"] for notice in message["notices"]] == ["BudgetNearlySpent", "BudgetSpent"]
    assert "The client team has spent 100% of its budget of 1 per month" in message["text"]


@pytest.mark.parametrize(("status", "outcomes"), [(503, ["retried"] * 3 + ["failed"]), (404, ["failed"])])
async def test_retries_are_bounded(webhook, status, outcomes):
    webhook.status = status
    calls = []
    clock = Clock(sleep=lambda seconds: asyncio.sleep(0))
    WebhookSender(Webhook(1, url=webhook.url, proxy=None), calls.append, clock).send({"text": "hello"})
    await eventually(lambda: calls and calls[-1].outcome == "failed")
    assert [call.outcome for call in calls] == outcomes
    assert len(webhook.messages) == len(outcomes)


@pytest.mark.parametrize(
    "url",
    [
        "$SLACK_WEBHOOK_URL",
        f"hooks.example/{SECRET}",
        f"https://hooks.example/{SECRET}/XXXXXXXX",
        f"https://hooks.example/{SECRET}/<token>",
        f"https://hooks.example/{SECRET}/YOUR/WEBHOOK/URL",
    ],
)
def test_a_placeholder_is_refused_without_being_repeated(tmp_path, url):
    path = tmp_path / "gateway.yaml"
    path.write_text(f"providers: {{ollama: }}\nroutes: {{chat: ollama/m}}\nnotify: '{url}'\n")
    with pytest.raises(ConfigError, match="notify") as refusal:
        Source(path, {}, {}).load()
    assert SECRET not in str(refusal.value)


async def test_google_chat_gets_only_the_text(upstream):
    space = upstream.provider("space", type="anthropic", strict=False).will(replies(200, {}))
    webhook = Webhook(1, url=f"{space.url}/v1/spaces/AAAA/messages?key=k&token=t", proxy=None)
    calls = []
    WebhookSender(webhook, calls.append, Clock()).send({"text": "hello", "id": "1", "notices": []})
    await eventually(lambda: calls)
    assert (space.body, calls[0].outcome) == ({"text": "hello"}, "delivered")
