"""/status in a real browser, as the person on call uses it."""

import asyncio
import contextlib
import re
import signal
import socket
import time
from itertools import cycle

import aiohttp
import pytest
import yaml
from playwright.async_api import async_playwright, expect

from gateway.clock import Clock
from gateway.config.load import Source
from gateway.failover.verdict import GAVE_UP_SECONDS
from gateway.server.app import Gateway
from gateway.server.lifecycle import Shutdown, run_until_stopped
from gateway.telemetry.logs import Log
from tests.real.services import require
from tests.rig import HELLO, embeds, eventually, fails, hangs, replies, says
from tests.rig.fleet import ADMIN_KEY, ask, file_for, locked
from tests.rig.process import CLIENT_KEY

MARKUP = "</script><img src=x onerror=alert(1)><b>{nonce}{view}"
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}
expect.set_options(timeout=20_000)


@pytest.fixture
async def page():
    program = require("chromium")
    async with async_playwright() as playwright:
        # No name resolves, so that the browser can reach nothing but the gateway.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        browser = await playwright.chromium.launch(executable_path=program, args=offline)
        page = await browser.new_page(viewport=DESKTOP, http_credentials={"username": "ops", "password": ADMIN_KEY})
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        yield page
        assert errors == []


class GatewayWithClock:
    """A gateway in the test's own process, whose time can be moved on."""

    def __init__(self, url):
        self.url = url
        self.seconds_ahead = 0
        self.clock = Clock(
            now=lambda: time.monotonic() + self.seconds_ahead, wall=lambda: time.time() + self.seconds_ahead
        )

    async def request(self, method, path, **options):
        async with aiohttp.request(method, self.url + path, **options) as response:
            await response.read()
            return response


@contextlib.asynccontextmanager
async def gateway_with_clock(folder, config):
    file = folder / "priorities.yaml"
    file.write_text(yaml.safe_dump(config, sort_keys=False))
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        (folder / "log").open("wb") as log_file,
        contextlib.closing(Log(log_file.fileno(), time.time)) as log,
    ):
        listener.setblocking(False)
        handle = GatewayWithClock(f"http://127.0.0.1:{listener.getsockname()[1]}")
        gateway = Gateway(Source(file, {"HOME": str(file.parent)}, {}).load(), log, None, handle.clock, "test")
        shutdown = Shutdown()
        serving = asyncio.create_task(run_until_stopped(gateway, listener, shutdown))
        try:
            yield handle
        finally:
            shutdown.begin(signal.SIGINT)
            await serving


async def ask_times(count, gateway, **options):
    return [await ask(gateway, **options) for _ in range(count)]


async def test_root_and_trailing_slash_lead_to_the_page_which_loads_nothing_else(page, launch, a, b):
    gateway = launch(file_for(a, b))
    fetched = set()
    page.on("request", lambda request: fetched.add(request.url.removeprefix(gateway.url)))
    for path in ("/", "/status/"):
        await page.goto(gateway.url + path)
        await expect(page.locator("h1")).to_have_text("All is well")
    assert fetched == {"/", "/status/", "/status"}
    assert (await gateway.request("GET", "/")).status == 404


async def test_clients_that_give_up_on_a_hanging_primary_are_a_warning(page, launch, a, b):
    a.will(hangs)
    gateway = launch(file_for(a, b) | {"providers": {a.name: a.config | {"test_calls": False}, b.name: b.config}})
    await page.goto(f"{gateway.url}/status")
    waiting = [asyncio.create_task(ask(gateway)) for _ in range(2)]
    await eventually(lambda: len(a.hits) == 2)
    await asyncio.sleep(GAVE_UP_SECONDS)
    for client in waiting:
        client.cancel()
    await expect(page.locator("h1.warning")).to_have_text("Clients are giving up on chat")
    await expect(page.locator("#problems")).to_contain_text(a.name)


async def test_a_third_of_calls_failing_is_a_warning(page, launch, a, b):
    a.will(*[says("one"), says("two"), fails(503)] * 2)
    gateway = launch(file_for(a, b))
    await ask_times(6, gateway)
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator("h1.warning")).to_contain_text("clients are getting answers")
    await expect(page.locator("#problems")).to_contain_text("Failing 33% of calls")


async def test_embeddings_route_whose_only_usable_target_is_down_is_red(page, launch, upstream):
    a = upstream.provider("a", model="text-embedding-3-small").will(fails(503))
    b = upstream.provider("b", model="text-embedding-3-large").will(embeds([1.0]))
    gateway = launch(file_for(a, b))
    assert not (await gateway.request("POST", "/v1/embeddings", json={"model": "chat", "input": "Hi"})).ok
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator("h1.hurt")).to_have_text("Requests are failing on chat")


async def test_rejected_key_stays_a_warning_until_it_answers(page, tmp_path, a, b):
    a.will(fails(401, "invalid_api_key"), says("from a"))
    async with gateway_with_clock(tmp_path, file_for(a, b)) as gateway:
        await ask(gateway)
        await page.goto(f"{gateway.url}/status")
        await expect(page.locator("#problems")).to_contain_text("Key rejected")
        gateway.seconds_ahead = 90
        await expect(page.locator("#problems")).to_contain_text("Rejected, not tried since")
        assert await ask(gateway) == "from a"
        await expect(page.locator("h1")).to_have_text("All is well")


async def test_idle_target_after_an_outage_says_when_it_last_failed(page, tmp_path, a, b):
    a.will(fails(503))
    async with gateway_with_clock(tmp_path, file_for(a, b)) as gateway:
        await ask_times(6, gateway)
        await page.goto(f"{gateway.url}/status")
        await expect(page.locator("h1")).to_contain_text(f"{a.name} is down")
        gateway.seconds_ahead = 600
        await expect(page.locator(".target").first).to_contain_text("Last failed 10 min ago")
        await expect(page.locator(".down, .hurt")).to_have_count(0)


async def test_one_provider_down_in_forty_routes_is_on_the_first_screen(page, launch, upstream):
    providers = [upstream.provider(f"p{number}") for number in range(8)]
    down = providers[7].will(fails(503))
    turns = cycle(providers)
    routes = {f"route{number}": [next(turns).target for _ in range(3)] for number in range(40)}
    gateway = launch(file_for(*providers) | {"routes": routes})
    await ask_times(6, gateway, model="route37")
    await page.goto(f"{gateway.url}/status")
    for viewport in (DESKTOP, PHONE):
        await page.set_viewport_size(viewport)
        problem = page.locator(".problem")
        await expect(problem).to_be_in_viewport(ratio=1)
        await expect(problem).to_contain_text(re.compile(f"{down.name} · Down.*503.*instead{providers[0].name}"))
        await expect(page.locator(".figures")).to_be_in_viewport(ratio=1)
        assert await page.evaluate("document.documentElement.scrollWidth") == viewport["width"]


@pytest.mark.parametrize("workers", [1, 2])
async def test_failed_request_is_found_by_id_after_a_flood(page, launch, a, b, workers):
    error = {"error": {"message": "No", "code": "engine_down", "param": "model"}}
    a.will(replies(503, error, {"x-request-id": "req_vendor"}))
    b.will(fails(503))
    gateway = launch(file_for(a, b), args=["--workers", str(workers)])
    await ask(gateway, {"x-request-id": "the-one"})
    await asyncio.gather(*(ask_times(10, gateway) for _ in range(8)))
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator(".figures .failed dd")).to_have_text("81")
    await page.get_by_label("Find a request by id").fill("the-one")
    await expect(page.locator(".request")).to_have_count(1)
    await expect(page.locator(".request code").nth(1)).to_be_visible()
    await expect(page.locator(".request")).to_contain_text("req_vendor · code engine_down · param model")
    await expect(page.locator(".request")).to_contain_text(b.target)


async def test_page_dims_and_says_whether_the_key_changed_or_the_gateway_stopped(page, launch, a, b):
    config = file_for(a, b, **locked())
    gateway = launch(config)
    stranger = await page.context.browser.new_page(http_credentials={"username": "ops", "password": CLIENT_KEY})
    assert (await stranger.goto(f"{gateway.url}/status")).status == 401
    await stranger.close()
    await page.goto(f"{gateway.url}/status")
    gateway.write_config("routes: [")
    await expect(page.locator("#notices")).to_contain_text("not valid YAML")
    await expect(page.locator("main")).to_have_css("opacity", "1")

    gateway.write_config(config | {"server": {"admin_key": "another-admin-key"}})
    await expect(page.locator("h1")).to_have_text("The admin key is no longer accepted")
    await expect(page.locator("main")).not_to_have_css("opacity", "1")
    gateway.close()
    await expect(page.locator("h1")).to_have_text("The gateway does not answer")


async def test_selection_focus_and_open_details_survive_updates(page, launch, a, b):
    a.will(fails(400, "context_length_exceeded"))
    gateway = launch(file_for(a, b))
    await ask(gateway, {"x-request-id": "being-read"})
    await page.goto(f"{gateway.url}/status")
    row = page.locator(".request", has_text="being-read")
    await row.locator("summary").press("Enter")
    await row.locator(".inside div").select_text()
    selected = await page.evaluate("getSelection().toString()")
    await ask_times(12, gateway)
    await expect(page.locator(".request")).not_to_have_count(1)
    assert a.target in selected
    assert await page.evaluate("getSelection().toString()") == selected
    await expect(row.locator("summary")).to_be_focused()
    await expect(row.locator(".inside")).to_be_visible()


async def test_key_in_cooldown_is_named_by_position_and_refusals_are_listed(page, launch, a):
    a.will(fails(402), says("fine"))
    keys = ["sk-first-secret", "sk-second-secret"]
    gateway = launch(file_for(a) | {"providers": {a.name: a.config | {"api_key": keys}}})
    await ask(gateway)
    await ask(gateway, model="nonesuch")
    await page.goto(f"{gateway.url}/status")
    position = 1 + keys.index(a.hits[0].headers["authorization"].removeprefix("Bearer "))
    await expect(page.locator(".target")).to_contain_text(f"Key {position}: out of credit")
    await expect(page.locator(".target")).to_contain_text("serving now")
    await expect(page.locator("#requests")).to_contain_text("Refused")
    assert "-secret" not in await page.content()


async def test_route_whose_backup_refuses_rehearsals_is_a_warning(page, launch, a, b):
    b.will(fails(400, "context_length_exceeded"))
    gateway = launch(file_for(a, b) | {"routes": {"chat": {"targets": [a.target, b.target], "rehearse": 1}}})
    await ask(gateway)
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator("h1.warning")).to_have_text("No backup could take all of chat")
    await expect(page.locator("#routes")).to_contain_text(f"{b.name} could take 0% of this route; 100% are too long")


async def test_markup_from_a_client_stays_text(page, launch, a):
    a.will(fails(400))
    gateway = launch(file_for(a))
    await page.goto(f"{gateway.url}/status")
    body = {"model": "chat", "messages": HELLO}
    await gateway.request("POST", "/v1/chat/completions", json=body, headers={"x-gateway-agent": MARKUP})
    for _ in ("by refresh", "inside the page itself"):
        await expect(page.locator("#requests")).to_contain_text(MARKUP)
        assert await page.locator("img, b").count() == 0
        await page.reload()


async def test_spend_is_shown_by_client_and_target(page, launch, upstream):
    main = upstream.provider("cheap").will(says("Hi"), fails(503))
    backup = upstream.provider("dear").will(says("Hi"))
    targets = [
        {"provider": main.name, "model": main.model, "price": {"output": 1e6}},
        {"provider": backup.name, "model": backup.model, "price": {"output": 3e6}},
    ]
    config = {"providers": {one.name: one.config for one in (main, backup)}, "routes": {"chat": targets}}
    config["providers"]["dear"] |= {"budget": {"amount": 25, "per": "month"}}
    gateway = await asyncio.to_thread(
        launch, config, env={"GATEWAY_API_KEY": CLIENT_KEY, "GATEWAY_ADMIN_KEY": ADMIN_KEY}
    )
    body = {"model": "chat", "messages": HELLO}
    for _ in range(2):
        await gateway.request(
            "POST", "/v1/chat/completions", json=body, headers={"Authorization": f"Bearer {CLIENT_KEY}"}
        )
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator("#spend .totals dd")).to_have_text(["28.00", "21.00 (75%)", "0"])
    await expect(page.locator("#spend .spent strong")).to_have_text(["28.00", "21.00", "7.00"])
    await expect(page.locator("#budgets .warning.budget")).to_contain_text("21.00 of 25.00 per month")
