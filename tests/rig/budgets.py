"""Each call to a fake provider uses 11 input tokens, and is priced at 1."""

import asyncio
import csv
import secrets
import signal
import time
from datetime import timedelta
from types import SimpleNamespace

from msgspec.structs import replace

from gateway.clock import Clock
from gateway.events import Charged
from gateway.spend.ledger import Ledger, Spender
from gateway.spend.periods import day_of
from gateway.spend.spend_clock import SpendClock
from gateway.spend.sync import SpendSync
from providers.neutral.types import Usage
from tests.rig import HELLO, run_cli
from tests.rig.process import CLIENT_KEY

PRICE = {"input": 1e6 / 11, "output": 0}


def charge(*, cost=1.0, client="team", model="m", purpose="first_choice", is_estimate=False):
    target = SimpleNamespace(provider="a", model=model)
    usage = Usage(input=11, output=7)
    return Charged(
        client=client, route="chat", target=target, purpose=purpose, usage=usage, cost=cost, is_estimate=is_estimate
    )


class Counting:
    """The ledger of one process, kept in step with a store by hand."""

    def __init__(self, store, clock=None):
        self.store = store
        self.events = []
        self.ledger = Ledger(secrets.token_hex(8))
        spend_clock = SpendClock(clock or Clock(), self.events.append)
        self.sync = SpendSync(self.ledger, store, after_each=list, emit=self.events.append, clock=spend_clock).sync

    async def spend(self, cost):
        self.ledger.listen(charge(cost=cost), time.time())
        await self.sync()

    @property
    def total(self):
        today = day_of(time.time())
        return self.ledger.cost(Spender("client", "team"), [today - timedelta(1), today])


async def team_survives_an_older_refill(process, lose_data):
    writer, older, reader = process(), process(), process()
    writer.ledger.listen(replace(charge(), team="web"), time.time())
    (record,) = writer.ledger.unsaved()
    await writer.sync()
    lose_data()
    stripped = replace(record, version=1, lines=[replace(line, team="", route="") for line in record.lines])
    await older.store.exchange([stripped], [])
    await reader.sync()
    await writer.sync()
    await older.store.exchange([stripped], [])
    await reader.sync()
    assert (reader.total, reader.ledger.cost(Spender("team", "web"), [record.day])) == (1, 1)
    assert await reader.store.read(record.day) == [record]


async def run_until_spent(launch, config, **options):
    """Return the number of answers that a gateway gave, and the gateway, which has stopped."""
    gateway = launch(config, **options)
    answers = [(await post(gateway)).status for _ in range(3)].count(200)
    gateway.signal(signal.SIGTERM)
    await asyncio.to_thread(gateway.process.wait, 20)
    return answers, gateway


def priced_file(*providers, client=None, budgets=None, **sections):
    """`client` is the budget of the client `team`, and `budgets` has those of providers, all for a month."""

    def budget(amount):
        return {} if amount is None else {"budget": {"amount": amount, "per": "month"}}

    return {
        "providers": {one.name: one.config | budget((budgets or {}).get(one.name)) for one in providers},
        "routes": {"chat": [{"provider": one.name, "model": one.model, "price": PRICE} for one in providers]},
        "clients": {"team": {"key": CLIENT_KEY, **budget(client)}, "other": {"key": f"other-{CLIENT_KEY}"}},
        **sections,
        "server": {"admin_key": f"admin-{CLIENT_KEY}", **sections.get("server", {})},
    }


async def post(gateway, key=CLIENT_KEY, model="chat"):
    body = {"model": model, "messages": HELLO}
    return await gateway.request("POST", "/v1/chat/completions", json=body, headers={"x-api-key": key})


async def admin(gateway, path):
    return await gateway.request("GET", path, headers={"Authorization": f"Bearer admin-{CLIENT_KEY}"})


async def gauge(gateway, name):
    lines = (await (await admin(gateway, "/metrics")).text()).splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"gateway_{name}"))


def spend_rows(gateway):
    result = run_cli("spend", "--config", gateway.config_file, "--csv", cwd=gateway.config_file.parent)
    assert result.returncode == 0, result.stdout
    return list(csv.DictReader(result.stdout.splitlines()))
