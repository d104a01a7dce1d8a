"""A revoked key never keeps working, and a damaged file revokes nobody."""

import json

import pytest
import yaml

from gateway.config.document import ConfigError
from gateway.config.load import Source
from gateway.config.revocations import Draft, Revocations, revocations
from tests.config.test_reload import ask, file_for, save
from tests.rig import eventually
from tests.rig.budgets import post

TOP = """\
providers:
  a: {type: openai, base_url: "http://127.0.0.1:1"}
routes:
  chat: [a/m]
"""
ANN = "  ann: {key: ann-key}\n"
BOB = "  bob:\n    key: bob-key\n    routes: [chat]\n"
CY = "  cy: cy-key\n"
CLIENTS = f"clients:\n{ANN}{BOB}{CY}"
LAYOUTS = [TOP + CLIENTS, CLIENTS + TOP]
MISTAKES = [
    ("type:", "tpye:"),
    ("[a/m]", "[a/m"),
    ("routes:\n", "rutes:\n"),
    ("  chat:", "\tchat:"),
    ("[a/m]", '"a/m'),
    ("ann-key}", "ann-key"),
    ("  ann:", "   ann:"),
    ("  ann:", "ann:"),
    ("{key: ann", "{kye: ann"),
    ("routes:\n", "routes:\n  chat: a/n\n"),
]


@pytest.fixture
def locked_out(tmp_path):
    def judge(good, rejected):
        source = Source(tmp_path / "gateway.yaml", {}, {})
        config = source.load(source.document({source.path: good.encode()}))
        drafts = [Draft(text.encode(), source.document()) for text in (good, rejected)]
        return revocations(config, *drafts, Revocations()).locked_out(config)

    return judge


@pytest.mark.parametrize("good", LAYOUTS)
@pytest.mark.parametrize("mistake", MISTAKES)
def test_whatever_else_is_wrong_only_the_revoked_client_is_locked_out(locked_out, good, mistake):
    broken = good.replace(*mistake)
    assert locked_out(good, broken) == []
    assert locked_out(good, broken.replace(CY, "")) == ["cy"]
    for edit in ((BOB, ""), ("bob-key", "new-key"), ("bob-key\n", "bob-key\n    Enabled: 'No'\n")):
        assert locked_out(good, broken.replace(*edit)) == ["bob"], edit


@pytest.mark.parametrize("good", [*LAYOUTS, json.dumps(yaml.safe_load(TOP + CLIENTS))])
def test_a_rejected_part_of_the_file_locks_nobody_out(locked_out, good, tmp_path):
    source = Source(tmp_path / "gateway.yaml", {}, {})
    for length in range(len(good)):
        part = good[:length]
        try:
            is_applied = source.load(source.document({source.path: part.encode()})).access.is_locked
        except ConfigError:
            is_applied = False
        if not (is_applied and part.endswith("\n")):
            assert locked_out(good, part) == [], part


@pytest.mark.parametrize("good", LAYOUTS)
def test_a_slip_in_the_section_itself(locked_out, good):
    assert locked_out(good, good.replace("clients:", "clents:")) == []
    assert locked_out(good, good.replace("clients:", "clients")) == []
    assert locked_out(good, good + "clients:\n  di: di-key\n") == []
    assert locked_out(good, good.replace("ann-key}", '"ann-key" enabled: false}')) == ["ann"]
    assert locked_out(good, good.replace(CLIENTS, "clients: {}\n")) == ["ann", "bob", "cy"]


def test_a_broken_line_below_the_clients_shows_that_their_list_is_whole(locked_out):
    good = TOP + CLIENTS + "server: {max_requests: 5}\n"
    for last_line in ("server: {max_requests: 5\n", "server: ["):
        assert locked_out(good, TOP + CLIENTS.replace(CY, "") + last_line) == ["cy"]


async def refused_everywhere(gateway, key):
    async def is_refused():
        return {(await post(gateway, key)).status for _ in range(12)} == {401}

    await eventually(is_refused)


@pytest.mark.parametrize("workers", ["1", "2"])
async def test_revocations_apply_while_the_file_is_rejected(launch, a, b, tmp_path, workers):
    for name in ("ann", "di"):
        (tmp_path / name).write_text(f"{name}-key")
    clients = {"ann": f"${{file:{tmp_path}/ann}}", "bob": "bob-key", "cy": "cy-key", "di": f"${{file:{tmp_path}/di}}"}
    gateway = launch(file_for(a, b, clients=clients), args=["--workers", workers])
    assert await ask(gateway, api_key="ann-key") == "from a"

    verdict = await save(gateway, None, lambda *_: (tmp_path / "ann").unlink())
    assert verdict["event"] == "ConfigReloaded"
    assert verdict["locked_out"][0].startswith("ann: ")
    await refused_everywhere(gateway, "ann-key")

    good = file_for(a, b, clients=clients)
    bad = "oops: [\n" + good.replace("  bob: bob-key\n", "").replace("  a:\n", "  a:\n    enabled: false\n")
    verdict = await save(gateway, bad)
    assert (verdict["event"], verdict["locked_out"], verdict["disabled_providers"]) == (
        "ConfigRejected",
        ["bob"],
        ["a"],
    )
    await refused_everywhere(gateway, "bob-key")

    assert (await save(gateway, ""))["locked_out"] == ["bob"]
    assert (await save(gateway, None, lambda *_: (tmp_path / "di").unlink()))["locked_out"] == ["bob", "di"]
    await refused_everywhere(gateway, "di-key")
    assert {await ask(gateway, api_key="cy-key") for _ in range(6)} == {"from b"}

    await save(gateway, good)

    async def is_back():
        return (await post(gateway, "bob-key")).status == 200

    await eventually(is_back)


@pytest.mark.parametrize("rest", [{}, {"clients": {}}, {"clients": {"ann": {"key": "ann-key", "enabled": False}}}])
async def test_losing_the_last_client_opens_nothing(launch, a, rest):
    gateway = launch(file_for(a, clients={"ann": "ann-key"}))
    await save(gateway, file_for(a, **rest))
    assert [(await post(gateway, key)).status for key in ("ann-key", "", "any")] == [401] * 3
