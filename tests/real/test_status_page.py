"""/status in a real browser, as the person on call uses it."""

import asyncio
import contextlib
import re
import signal
import socket
import threading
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
from tests.rig import HELLO, after, answers, embeds, eventually, fails, hangs, limited, replies, says
from tests.rig.budgets import priced_file
from tests.rig.fleet import ADMIN_KEY, ask, file_for, locked, status
from tests.rig.process import CLIENT_KEY
from tests.server.test_drain import order

MARKUP = "</script><img src=x onerror=alert(1)><b>{nonce}{view}"
NO_TESTS = {"test_calls": False}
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
    await ask(gateway)
    fetched = set()
    page.on("request", lambda request: fetched.add(request.url.removeprefix(gateway.url)))
    for path in ("/", "/status/"):
        await page.goto(gateway.url + path)
        await expect(page.locator("h1")).to_have_text("All is well")
    assert fetched == {"/", "/status/", "/status"}
    assert (await gateway.request("GET", "/")).status == 404


@pytest.mark.parametrize(("stream", "clients"), [(False, 1), (False, 2), (True, 2)])
async def test_clients_that_leave_a_hang_or_a_stall_are_a_warning_while_it_lasts(page, tmp_path, a, stream, clients):
    a.will(answers("one word and no more", edit=lambda frames: [*frames[:2], 60]) if stream else hangs)
    async with gateway_with_clock(tmp_path, file_for(a) | {"providers": {a.name: a.config | NO_TESTS}}) as gateway:
        body = {"model": "chat", "messages": HELLO, "stream": stream}
        waiting = [
            asyncio.create_task(gateway.request("POST", "/v1/chat/completions", json=body)) for _ in range(clients)
        ]
        await eventually(lambda: len(a.hits) == clients)
        await page.goto(f"{gateway.url}/status")
        if stream:  # its pause is timed by the event loop
            await asyncio.sleep(GAVE_UP_SECONDS + 0.2)
        else:
            gateway.seconds_ahead = 10
        for client in waiting:
            client.cancel()
        lasting = "The last request on chat got no whole answer"
        await expect(page.locator("h1.warning")).to_have_text(
            "Clients are giving up on chat" if clients > 1 else lasting
        )
        await expect(page.locator(".figures .gave_up dd")).to_have_text(str(clients))
        await expect(page.locator(".request", has_text="Client gave up")).to_have_count(clients)
        gateway.seconds_ahead = 3600
        await expect(page.locator(".figures .gave_up dd")).to_have_text("0")
        await expect(page.locator("h1.warning")).to_have_text(lasting)
        await expect(page.locator("#problems")).to_contain_text(f"{a.name} · Its last call went unanswered")


async def test_green_needs_a_recent_answer_and_a_backup_that_was_never_called_says_so(page, tmp_path, a, b):
    async with gateway_with_clock(tmp_path, file_for(a, b)) as gateway:
        await page.goto(f"{gateway.url}/status")
        await expect(page.locator("h1.idle")).to_contain_text("no recent answers")
        await expect(page.locator(".icon.well")).to_have_count(0)
        await ask(gateway)
        await expect(page.locator("h1.well")).to_have_text("All is well")
        await expect(page.locator(".target .toned.idle")).to_have_text("Never called")
        await expect(page.locator("#problems")).to_contain_text(f"Never called: {b.target}")
        gateway.seconds_ahead = 400
        await expect(page.locator("h1.idle")).to_be_visible()


async def test_backup_at_a_closed_port_is_a_warning_with_a_remedy(page, launch, a, b):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config = file_for(a, b) | {"routes": {"chat": {"targets": [a.target, b.target], "rehearse": 1}}}
        config["providers"][b.name] = b.config | {"base_url": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        gateway = launch(config)
        await ask(gateway)
        await page.goto(f"{gateway.url}/status")
        await expect(page.locator("h1.warning")).to_contain_text(b.name)
        await expect(page.locator("#routes")).to_contain_text(re.compile("answered no real call.*Check its base_url"))


async def test_rate_limit_stays_a_warning_after_its_countdown(page, tmp_path, a, b):
    a.will(limited(30))
    async with gateway_with_clock(tmp_path, file_for(a, b)) as gateway:
        await ask(gateway)
        await page.goto(f"{gateway.url}/status")
        await expect(page.locator(".problem")).to_contain_text(re.compile(rf"Model{a.model}.*Next tryin \d+ s"))
        gateway.seconds_ahead = 600
        await expect(page.locator(".problem")).to_contain_text("Rate limited, not tried since")
        await expect(page.locator("h1.warning")).to_be_visible()


async def test_trouble_that_is_over_is_in_the_past_tense(page, tmp_path, a):
    a.will(fails(503))
    async with gateway_with_clock(tmp_path, file_for(a) | {"providers": {a.name: a.config | NO_TESTS}}) as gateway:
        assert await ask(gateway) == 503
        await page.goto(f"{gateway.url}/status")
        await expect(page.locator("h1")).to_have_text("Requests are failing on chat")
        a.will(says("Hi"))
        gateway.seconds_ahead = 30
        assert await ask(gateway) == "Hi"
        await expect(page.locator("h1")).to_have_text("Requests were failing on chat")


async def test_team_that_is_locked_out_is_the_headline_and_its_spend_outlives_a_restart(page, launch, tmp_path, a):
    config = priced_file(
        a, teams={"search": {"budget": {"amount": 2, "per": "month"}}}, server={"admin_key": ADMIN_KEY}
    )
    config["clients"]["team"]["team"] = "search"
    config["server"]["state_dir"] = str(tmp_path / "state")
    gateway = launch(config)
    await ask_times(2, gateway)
    gateway.signal(signal.SIGTERM)
    await asyncio.to_thread(gateway.process.wait, 20)
    gateway = launch(config)
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator("h1.warning")).to_have_text("The team search is locked out by its budget")
    await expect(page.locator("#month .team")).to_have_text(["In all2.00", "search2.00"])
    await expect(page.locator("#month")).to_contain_text("In the currency of the file's prices")


async def test_refusals_are_the_headline(page, launch, a):
    config = file_for(a, **locked(requests_per_minute=1))
    gateway = launch(config)
    await ask_times(2, gateway, headers={"Authorization": "Bearer wrong"})
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator("h1.hurt")).to_have_text("Every request is refused: a wrong key")
    assert (await ask_times(2, gateway))[1] == 429
    await expect(page.locator("h1.warning")).to_contain_text("turned away in the last minute: client rate limit")


async def test_rejected_file_and_locked_out_client_are_the_headline(page, launch, a):
    config = file_for(a, **locked())
    gateway = launch(config)
    await ask(gateway)
    await page.goto(f"{gateway.url}/status")
    gateway.write_config(config | {"routes": {"chat": ["nonesuch/model"]}})
    await expect(page.locator("h1.warning")).to_have_text("The priority file was rejected")
    gateway.write_config(config | {"clients": config["clients"] | {"ann": {"key": "${NOT_SET}"}}})
    await expect(page.locator("h1.warning")).to_have_text("The priority file has locked out some clients")
    await expect(page.locator("#notices")).to_contain_text("Locked out: ann")


async def test_corrupt_spend_store_is_the_headline_and_spend_is_unknown(page, launch, tmp_path, a):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "spend.sqlite3").write_text("not a database " * 100)
    gateway = launch(priced_file(a, client=5, server={"admin_key": ADMIN_KEY, "state_dir": str(tmp_path / "state")}))
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator("h1.warning")).to_contain_text("The spend store is failing")
    await expect(page.locator(".budget")).to_contain_text("unknown of 5.00")
    await expect(page.locator("#month")).to_contain_text("In allunknown")


async def test_amounts_and_disabled_providers_read_plainly(page, launch, a, b):
    config = file_for(a, b, **locked())
    config["routes"]["chat"][0] = {"provider": a.name, "model": a.model, "price": {"input": 0, "output": 0}}
    config["providers"][b.name] = b.config | {"enabled": False}
    gateway = launch(config)
    await ask(gateway)
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator("#spend .spent", has_text=a.target)).to_contain_text("free")
    await expect(page.locator(".notice", has_text=f"Disabled: {b.target}")).to_be_in_viewport()
    assert await page.evaluate("[usedMoney(4.999), span(740 * 3600)]") == ["$4.99", "31 days"]


async def test_any_request_of_an_outage_or_a_slow_one_is_found_by_its_id(page, tmp_path, a, b):
    a.will(fails(503))
    release = threading.Event()
    async with gateway_with_clock(
        tmp_path, file_for(a, b, routes={"chat": [a.target, b.target], "b": [b.target]})
    ) as gateway:
        for number in (*range(100, 108), 1, *range(108, 130)):
            await ask(gateway, {"x-request-id": f"req-{number}"})
        await page.goto(f"{gateway.url}/status")
        await expect(page.locator("#requests")).to_contain_text("Only the newest 10 of 31 are listed")
        await page.goto(f"{gateway.url}/status?request=req-1")
        await page.wait_for_event("response")
        await page.reload()
        await expect(page.locator(".request summary code").first).to_have_text("req-1")
        await expect(page.locator(".request").first).to_contain_text(f"Skipped {a.target}")

        b.will(after(release, says("late")))
        calls = len(b.hits)
        slow = asyncio.create_task(ask(gateway, {"x-request-id": "took-long"}, model="b"))
        await eventually(lambda: len(b.hits) > calls)
        gateway.seconds_ahead = 6
        release.set()
        await slow
        await page.get_by_label("Find a request by id").fill("took-long")
        found = page.locator(".request", has_text="took-long")
        await expect(found).to_contain_text(re.compile(r"Slow.* in 6\.\d s"))
        await expect(found.locator(".step").last).to_contain_text(re.compile(rf"6\.\d s{b.target}: answered"))
        assert page.url.endswith("?request=took-long")


async def test_model_that_a_client_made_up_is_no_trouble(page, launch, a):
    a.will(fails(404, "model_not_found"), says("Hi"))
    gateway = launch(file_for(a, routes={"gpt-*": [a.name]}))
    await ask(gateway, model="gpt-nonesuch")
    await ask(gateway, model="gpt-real")
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator("h1.well")).to_have_text("All is well")
    await expect(page.locator("#routes")).not_to_contain_text("nonesuch")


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
        await expect(page.locator("h1.warning")).to_have_text(f"{a.name} was down when last tried")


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
    await expect(page.locator("#routes")).to_contain_text("Add a backup with a larger context window")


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
    await expect(page.locator("#spend .totals dd")).to_have_text(["28.00", "21.00 (75%)", "none"])
    await expect(page.locator("#spend .spent strong")).to_have_text(["28.00", "21.00", "7.00"])
    await expect(page.locator("#budgets .warning.budget")).to_contain_text("21.00 of 25.00 per month")


async def test_incident_outlives_a_restart_and_a_drain_and_an_edit_are_shown(page, launch, tmp_path, a, b):
    a.will(fails(503))
    config = file_for(a, b, server={"admin_key": ADMIN_KEY, "state_dir": str(tmp_path / "state")})
    gateway = launch(config)
    await page.goto(f"{gateway.url}/status")
    asked = 0
    async with asyncio.timeout(20):
        while not await page.locator(".incident").count():
            await ask(gateway)
            asked += 1
            await asyncio.sleep(0.1)
    gateway.signal(signal.SIGTERM)
    await asyncio.to_thread(gateway.process.wait, 20)
    gateway = launch(config)
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator(".incident")).to_contain_text(
        re.compile(rf"\d{{4}}.*{a.target}.*{asked} rescued · 0 failed")
    )

    assert (await order(gateway, "drain", a.name, seconds=3 * 3600))[0] == 200
    await expect(page.locator(".notice", has_text=f"Drained: {a.target} (3 h left)")).to_be_in_viewport()
    gateway.write_config(config | {"routes": config["routes"] | {"brand-new": [b.target]}})
    await expect(page.locator("#changes")).to_contain_text(re.compile("The priority file was applied: .*brand-new"))
    await expect(page.locator("#summary code")).to_have_text((await status(gateway))["config"]["hash"])


async def test_a_canary_is_no_backup(page, launch, a, b):
    canary = {"provider": b.name, "model": b.model, "canary": 0.05}
    gateway = launch(file_for(a, b, routes={"chat": [a.target, canary]}))
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator(".target", has_text="canary, 5%")).to_contain_text(b.name)
    await expect(page.locator("#problems")).to_contain_text("No backup on chat. Add a second target.")


async def test_low_priority_request_that_is_turned_away_is_a_warning_but_no_failure(page, launch, a):
    release = threading.Event()
    a.will(says("Hi"), after(release, says("Hi")))
    config = file_for(a, routes={"chat": {"targets": [a.target], "max_retry_after": 0}})
    gateway = launch(config | {"providers": {a.name: a.config | NO_TESTS | {"max_concurrency": 1}}})
    await ask(gateway)
    filling = asyncio.create_task(ask(gateway))
    await eventually(lambda: len(a.hits) == 2)
    assert await ask(gateway, {"x-gateway-priority": "low"}) == 429
    release.set()
    await filling
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator("h1.warning")).to_have_text("Requests were turned away in the last minute: low priority")
    await expect(page.locator(".figures .failed dd")).to_have_text("0")
