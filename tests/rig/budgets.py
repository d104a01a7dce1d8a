"""Each call to a fake provider uses 11 input tokens, and is priced at 1."""

import csv
import secrets
import time
from datetime import timedelta
from types import SimpleNamespace

from gateway.clock import Clock
from gateway.events import Charged
from gateway.spend.ledger import Ledger, Spender
from gateway.spend.periods import day_of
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

    def __init__(self, store):
        self.store = store
        self.events = []
        self.ledger = Ledger(secrets.token_hex(8))
        self.sync = SpendSync(self.ledger, store, after_each=list, emit=self.events.append, clock=Clock()).sync

    async def spend(self, cost):
        self.ledger.listen(charge(cost=cost), time.time())
        await self.sync()

    @property
    def total(self):
        today = day_of(time.time())
        return self.ledger.cost(Spender("client", "team"), [today - timedelta(1), today])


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
