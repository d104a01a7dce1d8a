"""An operator takes a provider out of a running gateway, and puts it back."""

import asyncio
import base64
import contextlib
import hashlib
import json
import signal
import sqlite3
import threading
import time

import pytest

from tests.rig import after, eventually, fails, run_cli, says
from tests.rig.fleet import ADMIN_KEY, ask, file_for, first_target, locked

SERVER = {"admin_key": ADMIN_KEY}
BEARER = {"Authorization": f"Bearer {ADMIN_KEY}"}


def command(gateway, *args):
    return run_cli(*args, "--url", gateway.url, cwd=gateway.config_file.parent, env={"GATEWAY_ADMIN_KEY": ADMIN_KEY})


async def order(gateway, verb, name, **fields):
    response = await gateway.request("POST", f"/admin/{verb}", json={"name": name, **fields}, headers=BEARER)
    return response.status, await response.json()


async def answers(gateway, count=8):
    return {await ask(gateway) for _ in range(count)}


async def test_a_drain_holds_on_every_worker_and_through_a_restart(launch, a, b, tmp_path):
    config = file_for(a, b, server={**SERVER, "state_dir": str(tmp_path)})
    gateway = launch(config, args=["--workers", "2"])
    assert await ask(gateway) == "from a"
    done = command(gateway, "drain", a.name.upper(), "--for", "2h")
    assert done.returncode == 0, done.stdout
    assert f"{a.name} is drained until" in done.stdout
    assert "this gateway only" in done.stdout
    assert await answers(gateway) == {"from b"}
    [line] = await eventually(lambda: gateway.logs(event="DrainChanged"))
    assert (line["name"], line["seconds"], line["caller"]) == (a.name, 7200, "127.0.0.1")

    gateway.close()
    gateway = launch(config)
    assert await ask(gateway) == "from b"
    assert (await first_target(gateway))["state"] == "drained"
    assert command(gateway, "undrain", a.name).returncode == 0
    assert await ask(gateway) == "from a"
    gateway.close()
    assert await ask(launch(config)) == "from a"


async def test_a_running_call_finishes_and_no_other_is_made(launch_in_process, a, b):
    gateway = await launch_in_process(file_for(a, b, server=SERVER))
    a.will(after(finish := threading.Event(), says("from a")))
    running = asyncio.create_task(ask(gateway))
    await eventually(lambda: a.hits)
    await order(gateway, "drain", a.target)
    await gateway.skip(10)  # long enough to be due a test call
    b.will(fails(503))
    assert await ask(gateway) == 503
    finish.set()
    assert await running == "from a"
    assert (len(a.hits), a.test_calls) == (1, [])


async def test_a_drain_ends_by_itself_and_a_new_one_replaces_it(launch, a, b):
    gateway = launch(file_for(a, b, server=SERVER))
    await order(gateway, "drain", a.name, seconds=3600)
    assert await ask(gateway) == "from b"
    await order(gateway, "drain", a.name, seconds=0.2)
    await asyncio.sleep(0.3)
    assert await ask(gateway) == "from a"


async def test_refusals_name_their_cause(launch, a, b):
    config = file_for(a, b, server=SERVER)
    config["routes"]["any-*"] = [a.name, b.target]
    gateway = launch(config)
    unknown = command(gateway, "drain", "nobody")
    assert unknown.returncode == 1
    assert all(name in unknown.stdout for name in (a.name, a.target, b.target))
    assert (await order(gateway, "drain", f"{b.name}/other"))[0] == 404
    assert (await order(gateway, "drain", b.target))[0] == 200
    for name, routes in ((a.name, "chat, any-*"), (f"{a.name}/any-one", "any-*")):
        status, reply = await order(gateway, "drain", name)
        assert status == 409
        assert f"no target on: {routes}. Already drained: {b.target}" in reply["error"]["message"]
    assert await ask(gateway) == "from a"
    assert (await order(gateway, "undrain", b.name))[1]["changed"] == [b.target]
    await order(gateway, "drain", a.name)
    assert (await order(gateway, "undrain", a.target))[0] == 409
    for body in (b"{", b"\xff", b'{"name": "x", "seconds": -1}', b" " * 5000):
        assert (await gateway.request("POST", "/admin/drain", data=body, headers=BEARER)).status == 400


async def test_a_canary_is_not_the_target_that_a_route_keeps(launch, a, b):
    config = file_for(a, b, server=SERVER)
    config["routes"]["chat"][1] = {"provider": b.name, "model": b.model, "canary": 0.5}
    gateway = launch(config)
    assert (await order(gateway, "drain", a.name))[0] == 409
    assert (await order(gateway, "drain", b.name))[0] == 200
    assert await answers(gateway) == {"from a"}


async def test_a_client_whose_only_labelled_target_is_drained_stays_with_its_labels(launch, a, b):
    config = file_for(a, b, **locked(require=["eu"]))
    config["providers"][a.name]["labels"] = ["eu"]
    gateway = launch(config)
    assert "Clients that require eu have no target on chat." in command(gateway, "drain", a.name).stdout
    assert await ask(gateway) == 503
    assert a.hits == b.hits == []


async def test_a_route_that_a_reload_leaves_with_only_drained_targets_uses_them(launch, a, b):
    config = file_for(a, b, server=SERVER)
    gateway = launch(config)
    await order(gateway, "drain", a.name)
    config["routes"]["alone"] = [a.target]
    gateway.write_config(config)
    gateway.signal(signal.SIGHUP)
    await eventually(lambda: gateway.logs(event="DrainOverruled", routes=["alone"]))
    assert (await ask(gateway), await ask(gateway, model="alone")) == ("from b", "from a")


async def test_only_the_admin_key_as_a_bearer_token_from_no_web_page_changes_anything(launch, a, b):
    gateway = launch(file_for(a, b, server={**SERVER, "cors_origins": "*"}))
    basic = {"Authorization": "Basic " + base64.b64encode(f"admin:{ADMIN_KEY}".encode()).decode()}
    page = {"Origin": "https://page.example"}
    for method, headers, status in (
        ("POST", {}, 401),
        ("POST", {"Authorization": "Bearer wrong"}, 401),
        ("POST", basic, 401),
        ("POST", basic | page, 403),
        ("POST", BEARER | page, 403),
        ("OPTIONS", page | {"Access-Control-Request-Method": "POST"}, 403),
        ("GET", BEARER, 405),
    ):
        response = await gateway.request(method, "/admin/drain", json={"name": a.name}, headers=headers)
        assert response.status == status
        assert "Access-Control-Allow-Origin" not in response.headers
    assert await ask(gateway) == "from a"
    await eventually(lambda: len(gateway.logs(event="AdminCallRefused")) == 7)
    keyless = command(launch(file_for(a, b)), "drain", a.name)
    assert (keyless.returncode, "set server.admin_key" in keyless.stdout) == (1, True)


@pytest.mark.parametrize("is_hashed", [False, True])
async def test_the_file_gives_the_address_and_needs_none_of_its_other_keys(launch, a, b, tmp_path, is_hashed):
    gateway = launch(file_for(a, b, server=SERVER))
    key = "sha256:" + hashlib.sha256(ADMIN_KEY.encode()).hexdigest() if is_hashed else ADMIN_KEY
    text = f'providers: {{x: {{api_key: "${{ABSENT}}"}}}}\r\nServer: {{port: "{gateway.port}", admin_key: "{key}"}}\r\n'
    (tmp_path / "file.yaml").write_text(text, encoding="utf-8-sig")
    done = run_cli("drain", a.name, "-c", "file.yaml", cwd=tmp_path)
    if is_hashed:
        assert (done.returncode, "set GATEWAY_ADMIN_KEY" in done.stdout) == (1, True)
        done = run_cli("drain", a.name, "-c", "file.yaml", cwd=tmp_path, env={"GATEWAY_ADMIN_KEY": ADMIN_KEY})
    assert done.returncode == 0, done.stdout
    assert await ask(gateway) == "from b"


async def test_a_drain_that_cannot_be_stored_is_in_force_and_says_so(launch, a, b, tmp_path):
    (tmp_path / "state.sqlite3").write_text("not a database" * 100)
    gateway = launch(file_for(a, b, server={**SERVER, "state_dir": str(tmp_path)}))
    done = command(gateway, "drain", a.name)
    assert (done.returncode, "could not be stored" in done.stdout) == (1, True), done.stdout
    assert await ask(gateway) == "from b"
    gateway.close()
    assert "Cannot reach a gateway" in command(gateway, "undrain", a.name).stdout


async def test_a_stored_drain_of_version_1_opens_and_a_later_one_is_left_alone(launch, a, b, tmp_path):
    gateway = launch(file_for(a, b, server={**SERVER, "state_dir": str(tmp_path)}))
    assert await ask(gateway) == "from a"
    end = time.time() + 60
    times = {"changed_at": 1, "until": end, "kept_until": end}
    rows = [(one.name, json.dumps({"version": n, "name": one.name, **times})) for n, one in ((1, a), (2, b))]
    with contextlib.closing(sqlite3.connect(tmp_path / "state.sqlite3", isolation_level=None)) as store:
        store.executemany("INSERT INTO entries VALUES ('drains', ?, ?)", rows)

        async def is_drained():
            return await ask(gateway) == "from b"

        await eventually(is_drained)
        assert set(store.execute("SELECT name, value FROM entries WHERE kind = 'drains'")) == set(rows)
