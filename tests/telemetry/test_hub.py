"""What reaches the log."""

from types import SimpleNamespace

from gateway import events
from gateway.clock import Clock
from gateway.config.load import Source
from gateway.state.ttl_table import SharedTables
from gateway.telemetry.hub import Telemetry
from tests.telemetry.test_outages import DOWN, FILE


async def test_only_the_first_of_a_run_of_answered_test_calls_is_logged(tmp_path):
    (tmp_path / "gateway.yaml").write_text(FILE)
    target = Source(tmp_path / "gateway.yaml", {}, {}).load().router.find("r0").targets[0]
    logged = []
    log = SimpleNamespace(listen=lambda event, when: logged.append(event))
    telemetry = Telemetry(log, None, SharedTables(), Clock())
    for error in (None, None, None, DOWN, DOWN, None, None):
        telemetry.emit(events.TestCallEnded(target, events.Verdict("failed" if error else "ok"), error, 0.1, None))
    assert [event.error for event in logged if isinstance(event, events.TestCallEnded)] == [None, DOWN, DOWN, None]
