"""Teams, hashed keys, expiry and a client's own usage."""

import hashlib
import re
import time

import pytest
from msgspec.structs import replace

from gateway.clock import Clock
from gateway.config.document import ConfigError
from gateway.config.load import Source
from gateway.spend.budgets import Budget, Budgets
from gateway.spend.ledger import Ledger, Spender
from gateway.telemetry.notify.budgets import BudgetWatch
from providers.errors import BadRequestException
from providers.formats.responses.ids import Location, ResponseIds
from tests.rig import eventually, run_cli
from tests.rig.budgets import admin, charge, post, priced_file

LAST_SECOND_OF_JUNE_30 = 1_814_399_999


def hashed(key):
    return f"sha256:{hashlib.sha256(key.encode()).hexdigest()}"


def with_people(a, teams=None, **clients):
    return priced_file(
        a, teams=teams or {}, clients={name: {"key": f"{name}-key"} | one for name, one in clients.items()}
    )


async def usage(gateway, key):
    return await (await gateway.request("GET", "/v1/usage", headers={"x-api-key": key})).json()


def load(tmp_path, clients):
    path = tmp_path / "gateway.yaml"
    providers = "providers: {a: {type: openai, base_url: 'http://127.0.0.1:1'}}"
    path.write_text(f"{providers}\nroutes: {{chat: a/m}}\nteams: {{search: }}\nclients: {clients}\n")
    return Source(path, {}, {}).load()


async def test_a_printed_key_works_by_its_hash_and_the_hash_never_does(launch, a, tmp_path):
    key, written = re.findall(r"gw-\S+|sha256:\S+", run_cli("key", cwd=tmp_path).stdout)
    assert written == hashed(key)
    gateway = launch(
        with_people(a, ann={"key": written.upper()}, old={"enabled": False}, gone={"expires": "2020-01-01"})
    )
    assert (await post(gateway, key)).status == 200
    for wrong in (written, written.upper(), written[7:], "old-key", "gone-key"):
        assert (await post(gateway, wrong)).status == 401, wrong
    assert "expired" in await (await post(gateway, "gone-key")).text()


async def test_a_team_budget_binds_its_members_together_and_shows_everywhere(launch, a):
    teams = {"search": {"budget": {"amount": 3, "per": "month"}}}
    ann = {"team": "Search", "budget": {"amount": 2, "per": "day"}}
    gateway = launch(with_people(a, teams, ann=ann, bob={"team": "search"}, cy={}))
    replies = [await post(gateway, f"{name}-key") for name in ("ann", "ann", "ann", "bob", "bob", "cy")]
    assert [reply.status for reply in replies] == [200, 200, 429, 200, 429, 200]
    assert "Team 'search' has spent" in await replies[4].text()
    seen = await usage(gateway, "ann-key")
    assert (seen["client"], seen["team"], seen["spend"]["month"]) == ("ann", "search", 2)
    assert [(one["kind"], one["used"], one["remaining"]) for one in seen["budgets"]] == [
        ("client", 2, 0),
        ("team", 3, 0),
    ]
    assert (await usage(gateway, "cy-key"))["budgets"] == []
    assert (await usage(gateway, "nobody"))["error"]["code"] == "invalid_api_key"
    assert (
        'gateway_budget_used{kind="team",name="search",per="month"} 3'
        in await (await admin(gateway, "/metrics")).text()
    )
    assert "team" in [one["kind"] for one in (await (await admin(gateway, "/status.json")).json())["budgets"]]


async def test_a_team_rate_is_shared_and_a_refused_request_takes_none_of_it(launch, a):
    teams = {"search": {"requests_per_minute": 3}, "ads": {"tokens_per_minute": 20}}
    ann, ads = {"team": "search", "requests_per_minute": 1}, {"team": "ads"}
    gateway = launch(with_people(a, teams, ann=ann, bob={"team": "search"}, cy=ads, di=ads))
    replies = [await post(gateway, f"{name}-key") for name in ("ann", "ann", "bob", "bob", "bob", "cy", "di")]
    assert [reply.status for reply in replies] == [200, 429, 200, 200, 429, 200, 429]
    assert "Client 'ann' is over" in await replies[1].text()
    assert "Team 'search' is over its limit of 3 requests" in await replies[4].text()
    assert "Team 'ads' is over its limit of 20 tokens" in await replies[6].text()


async def test_many_clients_do_not_multiply_the_series(launch, a):
    budget = {"budget": {"amount": 5, "per": "day"}}
    gateway = launch(with_people(a, **{f"c{number}": budget for number in range(300)}))
    for number in range(190, 300):
        await post(gateway, f"c{number}-key")

    async def metrics():
        text = await (await admin(gateway, "/metrics")).text()
        return 'client="other"' in text and text

    text = await eventually(metrics)
    assert len(set(re.findall(r'(?:client|agent)="(c\d+)"', text))) == 100
    assert re.findall(r"^gateway_budget_used.* (.+)", text, re.MULTILINE) == ["1.0"] * 100


@pytest.mark.parametrize(
    "written",
    [
        "2027-06-30",
        '"2027-06-30 "',
        "2027/6/30",
        "2027-07-01 00:00",
        "2027-07-01t2:00+02:00",
        "2027-07-01 00:00:00 UTC",
    ],
)
def test_a_key_works_to_the_end_of_its_last_day(tmp_path, written):
    access = load(tmp_path, f"\n  ann:\n    key: ann-key\n    Expires: {written}").access
    assert access.client({"x-api-key": "ann-key"}, LAST_SECOND_OF_JUNE_30).name == "ann"
    with pytest.raises(BadRequestException, match="expired"):
        access.client({"x-api-key": "ann-key"}, LAST_SECOND_OF_JUNE_30 + 1)


@pytest.mark.parametrize(
    ("clients", "why"),
    [
        ("{ann: {key: k1, expires: 01/02/2027}}", "year first"),
        ("{ann: {key: k1, expires: 2027-02-30}}", "year first"),
        ("{ann: {key: k1, team: serch}}", "did you mean 'search'"),
        ("{ann: 'sha256:9f2c'}", "64 hex digits"),
        (f"{{ann: k1, bob: '{hashed('k1')}'}}", "also the key of 'ann'"),
        ("{ann: '${UNSET_KEY}'}", "UNSET_KEY is not set"),
    ],
)
def test_a_mistake_in_a_client_is_named(tmp_path, clients, why):
    with pytest.raises(ConfigError, match=why):
        load(tmp_path, clients)


def test_a_disabled_client_needs_no_key_and_still_locks_the_gateway(tmp_path):
    access = load(tmp_path, "{old: {key: '${OLD_KEY}', enabled: false}}").access
    for headers in ({}, {"x-api-key": "value-of-an-unset-variable-1"}):
        with pytest.raises(BadRequestException):
            access.client(headers, 0)


def test_ids_open_after_keys_are_hashed_and_people_come_and_go(tmp_path):
    place = Location("a", "0a1b2c", "resp_1")
    keyring = load(tmp_path, "{ann: k1, bob: k2}").keyring
    given = ResponseIds("ann", keyring).write(place)
    all_hashed = load(tmp_path, f"{{ann: '{hashed('k1')}', bob: '{hashed('k2')}'}}").keyring
    assert ResponseIds("ann", all_hashed).read(given) == place
    for clients in ("{ann: k1, bob: k2, cy: k3}", "{ann: k1, cy: k3}"):
        keyring = load(tmp_path, clients).keyring.following(keyring)
        assert ResponseIds("ann", keyring).read(given) == place
        assert ResponseIds("cy", keyring).read(given) is None
    sealed_later = ResponseIds("ann", all_hashed, ["the-stored-secret"]).write(place)
    assert ResponseIds("ann", all_hashed).read(sealed_later) is None, "whoever reads the file could open it"


def test_every_budget_of_a_large_file_is_announced_once():
    ledger, sent = Ledger("writer"), []
    budgets = Budgets(ledger, Clock())
    spenders = [*(Spender("client", f"c{number}") for number in range(450)), Spender("team", "search")]
    budgets.configure(dict.fromkeys(spenders, Budget(1, "month")), {"c449": "search"})
    watch = BudgetWatch(budgets, sent.append)
    watch.review()
    ledger.listen(replace(charge(client="c449"), team="search"), time.time())
    for _ in range(7):
        watch.review()
    assert [notice.text for notice in sent if notice.event == "BudgetSpent"] == [
        f"The {who} has spent 100% of its budget of 1 per month. Its requests are refused."
        for who in ("client c449", "team search")
    ]
