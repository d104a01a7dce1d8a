"""Which file a gateway runs, and what an edit to it did."""

from gateway.config.load import Source
from tests.config.test_reload import file_for, save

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
