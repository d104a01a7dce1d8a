"""A real Prometheus, on the shipped files, scrapes two replicas through an outage."""

import asyncio
import contextlib
import json
import math
import shutil
import socket
import subprocess
import time
from pathlib import Path

import aiohttp
import pytest
import yaml

from tests.real.services import require
from tests.rig import CUT, HELLO, eventually, fails, hangs, limited, says, streams
from tests.rig.process import CLIENT_KEY

CONFIG = Path(__file__).parents[2] / "config"
DASHBOARD = json.loads((CONFIG / "grafana/dashboards/gateway.json").read_text())
QUERIES = {panel["title"]: panel["targets"] for panel in DASHBOARD["panels"] if panel["type"] != "row"}
EXPECTED_ALERTS = {
    "ClientsFailing",
    "OnLastProvider",
    "LivingOnBackup",
    "RouteNotCovered",
    "OutOfCredits",
    "KeyRejected",
    "ReloadFailed",
    "ReplicasDiffer",
    "LongDrain",
    "LowPriorityTurnedAway",
}
ADMIN_KEY = "admin-key-for-the-scraper"


def promtool(*args, text=None):
    command = [require("promtool"), *args]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


class Prometheus:
    def __init__(self, folder, gateways):
        self.config_file, self._replicas = folder / "prometheus.yml", len(gateways)
        config = yaml.safe_load((CONFIG / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        (job,) = config["scrape_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{gateway.port}" for gateway in gateways]}]
        job["authorization"]["credentials_file"] = str(folder / "key")
        (folder / "key").write_text(ADMIN_KEY + "\n")
        self.config_file.write_text(yaml.safe_dump(config))
        shutil.copy(CONFIG / "prometheus/alerts.yml", folder)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self._address = f"127.0.0.1:{spare.getsockname()[1]}"
        flags = {"config.file": self.config_file, "storage.tsdb.path": folder, "web.listen-address": self._address}
        self._process = subprocess.Popen([require("prometheus"), *(f"--{k}={v}" for k, v in flags.items())])

    def close(self):
        self._process.kill()
        self._process.wait()

    async def query(self, expression, route=".*"):
        """Each series' label values, in the order of their names, and its value. NaN is no data."""
        for variable, value in {"$route": route, "$__rate_interval": "1m", "$__range": "1h"}.items():
            expression = expression.replace(variable, value)
        async with (
            aiohttp.ClientSession() as http,
            http.get(f"http://{self._address}/api/v1/query", params={"query": expression}) as response,
        ):
            if response.status == 503:  # still starting
                return {}
            assert response.status == 200, f"{expression}: {await response.text()}"
            rows = (await response.json())["data"]["result"]
        values = {tuple(v for _, v in sorted(row["metric"].items())): float(row["value"][1]) for row in rows}
        return {labels: value for labels, value in values.items() if math.isfinite(value)}

    async def panel(self, title, route=".*"):
        return await self.query(QUERIES[title][0]["expr"], route)

    async def catch_up(self):
        """Return once every replica has been scraped anew."""
        fresh = f"count(timestamp(gateway_requests_in_flight) > {time.time()}) == {self._replicas}"

        async def scraped():
            with contextlib.suppress(aiohttp.ClientConnectionError):
                return await self.query(fresh)

        await eventually(scraped)


async def ask(gateway, route, priority="normal", **fields):
    body, headers = {"model": route, "messages": HELLO, **fields}, {"x-api-key": CLIENT_KEY}
    headers["x-gateway-priority"] = priority
    return (await gateway.request("POST", "/v1/chat/completions", json=body, headers=headers)).status


def test_alerts_fire_when_they_should_and_only_then():
    result = promtool("test", "rules", CONFIG / "prometheus/alerts_test.yml")
    assert result.returncode == 0, result.stdout


async def test_an_outage_shows_on_every_panel(launch, upstream, tmp_path):
    require("prometheus")
    main, backup, broke, locked = providers = [upstream.provider(n) for n in ("main", "backup", "broke", "locked")]
    brittle, slow, spare = others = [upstream.provider(n) for n in ("brittle", "slow", "spare")]
    steady, small = upstream.provider("steady"), upstream.provider("small")
    resting, novel, crowded = (upstream.provider(n) for n in ("resting", "novel", "crowded"))
    others += [steady, small, resting, novel, crowded]
    priced = {"provider": backup.name, "model": backup.model, "price": {"input": 2, "output": 10}}
    config = {
        "providers": {provider.name: provider.config | {"stream_usage": True} for provider in providers + others},
        "routes": {
            "chat": [main.target, priced],
            "unpriced": [broke.target, locked.target],
            "buffered": {"targets": [brittle.target, spare.target], "on_stream_break": "buffer"},
            "hedged": {"targets": [slow.target, spare.target], "hedge_after": 0.05},
            "rehearsed": {"targets": [steady.target, small.target], "rehearse": 1},
            "crowded": [crowded.target],
            "drained": [resting.target, spare.target],
            "tried": [spare.target, {"provider": novel.name, "model": novel.model, "canary": 0.5}],
        },
        "teams": {"search": {}},
        "clients": {"app": {"key": CLIENT_KEY, "team": "search"}},
    }
    config["providers"][backup.name]["budget"] = {"amount": 100, "per": "day"}
    env = {"GATEWAY_ADMIN_KEY": ADMIN_KEY}
    one, two = await asyncio.gather(*(asyncio.to_thread(launch, config, env=env) for _ in range(2)))

    with contextlib.closing(Prometheus(tmp_path, [one, two])) as prometheus:
        checked = promtool("check", "config", prometheus.config_file)
        assert checked.returncode == 0, checked.stdout
        await prometheus.catch_up()
        assert await prometheus.panel("Priority file") == {(): 0}

        main.will(fails(503), says("back"))
        assert await ask(one, "chat") == 200
        await prometheus.catch_up()
        hops = "sum by (provider, to_provider, category) (increase(gateway_provider_failed_over_total[1m])) > 0"
        assert list(await prometheus.query(hops)) == [("overloaded", "main", "backup")], "the very first failover"

        main.will(limited(1), says("after a wait"))
        assert await ask(two, "chat", stream=True) == 200
        main.will(fails(503, headers={"Retry-After": "60"}))
        assert [await ask(one, "chat", stream=True) for _ in range(3)] == [200] * 3
        broke.will(fails(402, "insufficient_quota"))
        locked.will(fails(401, "invalid_api_key"))
        assert [await ask(gateway, "unpriced") for gateway in (one, two)] == [502, 502]
        assert await ask(one, "no-such-route") == 404
        half = {"choices": [{"index": 0, "delta": {"content": "half an"}}]}
        brittle.will(streams(f"data: {json.dumps(half)}\n\n", 0.05, CUT))
        slow.will(hangs)
        assert [await ask(two, route, stream=True) for route in ("buffered", "hedged")] == [200, 200]
        small.will(says("fits"), fails(400, "context_length_exceeded"))
        assert [await ask(one, "rehearsed") for _ in range(6)] == [200] * 6
        await eventually(lambda: len(one.logs(event="Rehearsed", outcome="context_overflow")) == 5)
        steady.will(fails(418), says("the test call is answered"))
        await ask(two, "rehearsed")
        order, admin = {"name": resting.name}, {"Authorization": f"Bearer {ADMIN_KEY}"}
        assert (await one.request("POST", "/admin/drain", json=order, headers=admin)).status == 200
        assert await ask(one, "drained") == 200
        crowded.will(limited(300))
        assert await ask(one, "crowded", priority="low") == 429
        novel.will(fails(400), says("from the canary"))
        while len(novel.hits) < 3:
            assert await ask(one, "tried") == 200

        async def traffic_confirms_an_incident():
            await ask(one, "chat")
            return await prometheus.panel("Incidents, all routes")

        await eventually(traffic_confirms_an_incident)
        one.write_config(config | {"server": {"max_requests": 500}})
        await eventually(lambda: one.logs(event="ConfigReloaded"))
        two.write_config("routes: [\n")
        await eventually(lambda: two.logs(event="ConfigRejected"))
        await prometheus.catch_up()

        for title, queries in QUERIES.items():
            for query in queries:
                for route in (".*", "chat|unpriced|rehearsed|drained|tried"):
                    assert await prometheus.query(query["expr"], route), f"no data in '{title}': {query['expr']}"

        # Only the first replica has seen main go down.
        model = main.model
        assert await prometheus.panel("Who is down", "chat") == {(model, "main"): 3, (model, "backup"): 0}
        assert await prometheus.panel("Who is down", "unpriced") == {(model, "broke"): 4, (model, "locked"): 5}
        assert set(await prometheus.panel("Why calls failed", "unpriced")) == {("billing", "broke"), ("auth", "locked")}
        assert await prometheus.panel("Answered, last 5 min", "chat") == {(): 1}
        assert await prometheus.panel("Answered, last 5 min", "unpriced") == {(): 0}
        assert (await prometheus.panel("Rescued by failover"))[()] >= 4  # increase() extrapolates
        assert (await prometheus.panel("Failed"))[()] >= 2
        assert sum((await prometheus.panel("Traffic share")).values()) == pytest.approx(1)
        assert await prometheus.panel("Priority file") == {(): 2}
        assert await prometheus.panel("Shared state") == {(): 2}, "not configured"
        assert (await prometheus.panel("Broken streams rescued"))["buffer", "brittle"] > 0
        assert (await prometheus.panel("Hedges"))["won", "slow"] > 0
        assert (await prometheus.panel("Calls so late that a hedge won"))["slow",] > 0
        assert (await prometheus.panel("Answered by a backup"))["hedged",] == pytest.approx(1)
        covered = await prometheus.panel("Share that each backup could take")
        assert covered[model, "small", "rehearsed"] == pytest.approx(1 / 6, abs=0.1)
        assert set(await prometheus.panel("Why a backup could not")) == {("context_overflow", "small", "rehearsed")}
        cost = "Cost, in the currency of the prices"
        assert (await prometheus.panel(cost, "chat"))["backup",] > 0
        assert await prometheus.panel(cost, "unpriced") == {("no prices given",): 0}
        assert sum((await prometheus.panel("Cost by client", "chat")).values()) > 0
        assert (await prometheus.panel("Cost by team"))["search",] > 0
        assert (await prometheus.panel("Incidents, all routes"))["overloaded", model, "main"] == 1
        assert (await prometheus.panel("Who is down", "drained"))[model, "resting"] == 9
        assert set(await prometheus.panel("Requests that passed a drained target")) == {(model, "resting")}
        assert list((await prometheus.panel("Replicas on each priority file")).values()) == [1, 1]
        assert 0 < (await prometheus.panel("Requests that a canary answered"))[model, "novel", "tried"] < 1
        failing = await prometheus.panel("Calls that fail, on routes with a canary")
        assert failing[model, "novel", "tried"] == pytest.approx(1 / 3, abs=0.1)
        assert {route for _, _, route in failing} == {"tried"}
        turned_away = await prometheus.panel("Low-priority requests turned away")
        assert {route for (route,), rate in turned_away.items() if rate} == {"crowded"}
        assert await prometheus.panel("Clients locked out") == {(): 0}
        assert (await prometheus.panel("What failover cost", "chat"))["backup",] > 0

        async def an_alert_is_raised_for_each_fault():
            raised = {
                name.removeprefix("Gateway") for (name,) in await prometheus.query("count by (alertname) (ALERTS)")
            }
            return raised == EXPECTED_ALERTS

        await eventually(an_alert_is_raised_for_each_fault)

    metrics = await one.request("GET", "/metrics", headers={"Authorization": f"Bearer {ADMIN_KEY}"})
    assert metrics.status == 200
    checked = promtool("check", "metrics", text=await metrics.text())
    assert checked.returncode == 0, checked.stdout


async def test_first_failover_shows_though_a_large_file_starts_few_series_at_zero(launch, a, b, tmp_path):
    require("prometheus")
    routes = {f"r{n}": [f"a/m{n}", f"b/m{n}", f"a/other{n}", f"b/other{n}"] for n in range(500)}
    routes["chat"] = [a.target, b.target]
    config = {"providers": {"a": a.config, "b": b.config}, "routes": routes}
    gateway = await asyncio.to_thread(launch, config, env={"GATEWAY_ADMIN_KEY": ADMIN_KEY})
    a.will(fails(503), fails(402, "insufficient_quota"))
    assert await ask(gateway, "chat") == 200  # before Prometheus's time, so it is no news
    with contextlib.closing(Prometheus(tmp_path, [gateway])) as prometheus:
        await prometheus.catch_up()
        assert await prometheus.panel("Hops") == {}
        assert await prometheus.panel("Who is down", "r7") == {(m, p): 0 for m in ("m7", "other7") for p in "ab"}

        assert await ask(gateway, "chat") == 200
        for _ in range(2):  # with one sample of the new series, and with more
            await prometheus.catch_up()
            assert await prometheus.panel("Hops") == {("billing", "a", "b"): pytest.approx(1 / 60, rel=0.3)}
            assert await prometheus.panel("Why calls failed") == {("billing", "a"): 1}
        assert await prometheus.panel("Who is down", "chat") == {(a.model, "a"): 4, (b.model, "b"): 0}
        await eventually(lambda: prometheus.query('ALERTS{alertname="GatewayOutOfCredits"}'))


async def test_a_store_out_of_reach_shows_and_alerts(launch, upstream, tmp_path):
    require("prometheus")
    main = upstream.provider("main")
    with socket.socket() as refusing:  # bound, so that nothing else takes the port, but not listening
        refusing.bind(("127.0.0.1", 0))
        store = {"url": f"redis://127.0.0.1:{refusing.getsockname()[1]}"}
        config = {"providers": {main.name: main.config}, "routes": {"chat": [main.target]}, "shared_state": store}
        gateway = await asyncio.to_thread(launch, config, env={"GATEWAY_ADMIN_KEY": ADMIN_KEY})
        with contextlib.closing(Prometheus(tmp_path, [gateway])) as prometheus:
            await prometheus.catch_up()

            async def both_alerts_are_raised():
                raised = await prometheus.query("count by (alertname) (ALERTS)")
                return raised == {("GatewaySharedStateDown",): 1, ("GatewaySpendNotSaved",): 1}

            await eventually(both_alerts_are_raised)
            assert await prometheus.panel("Shared state") == {(): 0}
