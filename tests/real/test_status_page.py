"""/status in a real browser."""

import pytest
from playwright.async_api import async_playwright, expect

from tests.real.services import require
from tests.rig import HELLO, fails, says

MARKUP = "</script><img src=x onerror=alert(1)><b>{nonce}{view}"
expect.set_options(timeout=20_000)


@pytest.fixture
async def browser():
    program = require("chromium")
    async with async_playwright() as playwright:
        # No name resolves, so that the browser can reach nothing but the gateway.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield await playwright.chromium.launch(executable_path=program, args=offline)


async def test_page_follows_an_outage_live_behind_basic_auth(browser, launch, upstream):
    a, b = upstream.provider("a").will(fails(402)), upstream.provider("b").will(says("fine"), fails(400))
    config = {
        "providers": {"a": a.config, "b": b.config},
        "routes": {"chat": [a.target, b.target]},
        "clients": {"app": "app-key"},
        "server": {"admin_key": "admin-key"},
    }
    gateway = launch(config)
    stranger = await browser.new_page(http_credentials={"username": "ops", "password": "app-key"})
    assert (await stranger.goto(f"{gateway.url}/status")).status == 401

    page = await browser.new_page(http_credentials={"username": "ops", "password": "admin-key"})
    fetched, errors = set(), []
    page.on("request", lambda request: fetched.add(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    await page.goto(f"{gateway.url}/status")
    await expect(page.locator("h1")).to_have_text("All targets are healthy")

    headers = {"x-api-key": "app-key", "x-gateway-agent": MARKUP}
    for _ in range(2):
        await gateway.request(
            "POST", "/v1/chat/completions", json={"model": "chat", "messages": HELLO}, headers=headers
        )
    gateway.write_config("routes: [")
    first = page.locator("li").first
    await expect(first).to_contain_text("Out of credit")
    await expect(first).not_to_have_text(await first.text_content())  # the countdown moves
    await expect(page.locator("#notices")).to_contain_text("not valid YAML")
    await expect(page.locator("#events")).to_contain_text("a → b")

    # Markup that a client chose arrives once by refresh, and once inside the page itself.
    for _ in range(2):
        await expect(page.locator("#events")).to_contain_text(MARKUP)
        assert await page.locator("img, b").count() == 0
        await page.reload()

    await page.set_viewport_size({"width": 390, "height": 700})
    assert await page.evaluate("document.querySelector('td:last-child').offsetWidth") > 200, "unreadable on a phone"

    gateway.close()
    await expect(page.locator("h1")).to_have_text("The gateway does not answer")
    assert (fetched, errors) == ({f"{gateway.url}/status"}, [])
