import pytest

from gateway.clock import Clock
from gateway.config.load import Source
from gateway.state.ttl_table import SharedTables
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.samples import Series
from providers.errors import StoppedException
from tests.telemetry.test_outages import FILE, finished


@pytest.mark.parametrize(
    ("by", "seconds", "stage"), [(None, 0.2, "at_once"), (None, 9, "unanswered"), (0, 9, "mid_answer")]
)
def test_clients_that_give_up_are_told_from_those_that_choose_to_leave(tmp_path, by, seconds, stage):
    path = tmp_path / "gateway.yaml"
    path.write_text(FILE)
    route = Source(path, {}, {}).load().router.find("r0")
    metrics = Metrics(SharedTables(), Clock())
    metrics.listen(finished(route, by=by, seconds=seconds, error=StoppedException("left")), 0)
    assert Series("requests_abandoned", ("r0", stage)) in [sample.series for sample in metrics.take_samples()]
