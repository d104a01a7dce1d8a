"""Which file a gateway runs, and what an edit to it did."""

import pytest

from gateway.config.changes import describe_changes
from gateway.config.load import Source
from tests.config.test_reload import file_for, save
from tests.rig import run_cli

FILE = """\
providers:
  a: {type: openai, base_url: "http://127.0.0.1:1/v1", api_key: "${KEY}"}
  b: {type: openai, base_url: "http://127.0.0.1:2/v1"}
routes:
  chat: [a/one, b/two]
"""


def load(folder, text, key="sk-first"):
    folder.mkdir(exist_ok=True)
    (folder / "gateway.yaml").write_bytes(text.encode())
    return Source(folder / "gateway.yaml", {"KEY": key}, {}).load()


def test_hash_follows_what_the_file_says_and_not_where_or_how_it_is_saved(tmp_path):
    first = load(tmp_path, FILE).config_hash
    resaved = "\ufeff# a comment\r\n" + FILE.replace("\n", "  \r\n").replace("a/one", "'a/one'")
    assert load(tmp_path / "replica", resaved, key="sk-other").config_hash == first
    assert load(tmp_path, FILE.replace("a/one, b/two", "b/two, a/one")).config_hash != first


async def test_hash_is_in_the_log_and_the_metric_has_only_the_current_one(launch, upstream):
    a, b = upstream.provider("a"), upstream.provider("b")
    gateway = launch(file_for(a, b))

    async def shown():
        text = await (await gateway.request("GET", "/metrics")).text()
        return [line for line in text.splitlines() if line.startswith("gateway_config_info")]

    before = await shown()
    line = await save(gateway, file_for(b, a))
    assert await shown() == [f'gateway_config_info{{config_hash="{line["config_hash"]}"}} 1.0'] != before


async def test_a_reload_says_what_it_did(launch, upstream):
    a, b = upstream.provider("a"), upstream.provider("b")
    line = await save(launch(file_for(a, b)), file_for(b, a))
    assert line["changes"] == [f"route chat: the order is now {b.target} -> {a.target}"]


def test_a_change_shows_on_each_route_that_it_reaches(tmp_path):
    old = FILE + "  outer: ['route:chat']\n"
    new = old.replace("b/two]", "{provider: b, model: two, timeout: 2m}, b/three]").replace(
        '2/v1"', '2/v1", labels: EU'
    )
    assert describe_changes(load(tmp_path, old), load(tmp_path, new)) == [
        "provider b: labels was [], and is now [eu]",
        "routes chat, outer: target b/three added",
        "routes chat, outer: the order is now a/one -> b/two -> b/three",
        "route chat: target b/two: timeout was unset, and is now 120",
    ]


WITH_SECRETS = """\
providers:
  a: {type: openai, base_url: "http://127.0.0.1:1/SECRET/v1", api_key: sk-SECRET, headers: {x-SECRET: SECRET}}
routes:
  chat: [{provider: a, override: {token: SECRET}}]
clients: {app: gw-SECRET}
server: {admin_key: admin-SECRET, response_id_secret: SECRET-of-sixteen-letters}
shared_state: {url: "redis://:SECRET@127.0.0.1:1"}
notify: ["http://127.0.0.1:1/SECRET"]
"""


@pytest.mark.parametrize(("old", "count"), [(WITH_SECRETS.replace("SECRET", "hush1"), 9), (FILE, 13)])
def test_check_against_names_each_change_and_no_secret(tmp_path, old, count):
    (tmp_path / "old.yaml").write_text(old)
    (tmp_path / "gateway.yaml").write_text(WITH_SECRETS.replace("SECRET", "hush2"))
    output = run_cli("check", "--against", "old.yaml", cwd=tmp_path, env={"KEY": "sk-hush3"}).stdout
    changes, _, rest = output.partition("Changes from old.yaml")[2].partition("warning: ")
    assert len(changes.splitlines()[1:]) == count, output
    assert "provider a: api_key changed" in changes
    assert rest.startswith("only a restart applies shared_state")
    assert "hush" not in output


def test_thousands_of_changed_clients_take_few_lines(tmp_path):
    def with_clients(key, rate):
        clients = (f"  c{n}: {{key: {key}-{n}, requests_per_minute: {rate + n}}}\n" for n in range(2000))
        return load(tmp_path, f"{FILE}clients:\n{''.join(clients)}")

    changes = describe_changes(with_clients("old", 1), with_clients("new", 2))
    assert changes[0] == "clients c0, c1, c2, c3, c4 and 1,995 more: key changed"
    assert (len(changes), changes[-1]) == (50, "and 1,952 more changes")
