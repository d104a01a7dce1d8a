"""What a reload leaves behind in the metrics."""

from gateway.clock import Clock
from gateway.config.load import Source
from gateway.state.ttl_table import SharedTables
from gateway.telemetry.metrics import Metrics

FILE = "providers: {a: {type: openai, base_url: 'http://127.0.0.1:9'}}\nroutes: {chat: [a/m]}"


def test_reloads_that_nobody_reads_do_not_pile_up(tmp_path):
    (tmp_path / "gateway.yaml").write_text(FILE)
    config = Source(tmp_path / "gateway.yaml", {}, {}).load()
    once, often = Metrics(SharedTables(), Clock()), Metrics(SharedTables(), Clock())
    once.configure(config)
    for _ in range(5):
        often.configure(config)
    assert len(often.take_samples()) == len(once.take_samples()) > 0
