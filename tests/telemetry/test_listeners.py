"""No value and no listener's fault silences the log, the metrics, the status page or a worker."""

import asyncio
import contextlib
import json
import logging
import os
import socket
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway.events import ConfigRejected
from gateway.state.ttl_table import Fact
from gateway.telemetry.exposition import render
from gateway.telemetry.listeners import tell
from gateway.telemetry.logs import MAX_QUEUED, PROBLEM_REPEATS, Log
from gateway.telemetry.report import Report
from gateway.telemetry.samples import Sample, Series
from gateway.telemetry.status import page
from gateway.telemetry.window import Activity
from gateway.workers.channel import Channel, Facts, ReportReply
from tests.rig import fails
from tests.rig.fleet import ask

LOOP = []
LOOP.append(LOOP)
ODD = {"surrogate": "a\ud800", "object": object(), "huge": 10**5000, "key": {(1, "\udc00"): 2}, "loop": LOOP}
ODD |= {"bytes": b"\xff", "not a number": float("nan")}
odd_values = pytest.mark.parametrize("odd", ODD.values(), ids=ODD)


def logged(tmp_path, write):
    with (tmp_path / "log").open("wb") as file, contextlib.closing(Log(file.fileno(), time.time)) as log:
        write(log)
    return [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]


@odd_values
def test_odd_line_is_logged_and_so_is_the_next(tmp_path, odd):
    def write(log):
        log.write("Odd", value=odd, run_id="kept")
        log.write("Next")

    first, second = logged(tmp_path, write)
    assert (first["event"], first["run_id"], second["event"]) == ("Odd", "kept", "Next")


def test_repeated_problem_is_counted_and_hides_no_other(tmp_path):
    def write(log):
        logger = logging.Logger("test")
        logger.addHandler(log)
        for number in range(1000):
            logger.error("again %d", number)
        logger.error("wrong format %d", "text")

    *_, other, summary = lines = logged(tmp_path, write)
    assert len(lines) == PROBLEM_REPEATS + 2
    assert "unreadable" in other["message"]
    assert summary["repeats"] == 1000 - PROBLEM_REPEATS


def test_log_that_nobody_reads_drops_lines_and_holds_nobody_up():
    reading, writing = os.pipe()
    with open(writing, "wb"), contextlib.closing(Log(writing, time.time)) as log, open(reading, "rb"):
        for _ in range(2 * MAX_QUEUED):
            log.write("Line")
        assert log.dropped > 0


def test_failing_listener_costs_the_others_nothing(caplog):
    heard, event = [], ConfigRejected("why")
    tell([lambda *_: 1 / 0, lambda event, _: heard.append(event)], event, 0)
    assert heard == [event]
    assert "a listener failed on ConfigRejected" in caplog.text


@odd_values
async def test_odd_event_reaches_the_supervisor_and_the_status_page(odd):
    worker, supervisor = [await Channel.over(end) for end in socket.socketpair()]
    count = Sample(Series("requests", ("\ud800", "failed")), 1.0)
    worker.send(ReportReply(Report(counts=[count], activity=Activity(events=[{"value": odd, "time": 1}]))))
    worker.send(Facts([Fact("agents", "\ud800", "", 1.0, "replace")]))
    messages = supervisor.messages()
    report = (await anext(messages)).report
    assert report.counts == [Sample(Series("requests", ("\\ud800", "failed")), 1)]
    assert report.activity.events[0]["time"] == 1
    assert (await anext(messages)).facts[0].key == "\\ud800"
    assert json.loads(page.as_json({"events": [odd], "tasks": 1}).body)["tasks"] == 1
    assert page.as_html({"events": [odd]}).status == 200


async def test_labels_stay_text_and_histograms_add_up():
    label = 'a"\\\n%s{é}'
    samples = [
        Sample(Series("requests_refused", (label + "\ud800",)), 2.0),
        Sample(Series("request_duration_seconds", (label,)), 7.5, buckets=(1,) * 15),
    ]
    families = text_string_to_metric_families((await render(samples)).decode())
    counter, *buckets, count, total = [sample for family in families for sample in family.samples]
    assert (counter.labels, counter.value) == ({"code": label + "\\ud800"}, 2)
    assert [bucket.value for bucket in buckets] == list(range(1, 16))
    assert (buckets[-1].labels, count.value, total.value) == ({"route": label, "le": "+Inf"}, 15, 7.5)


async def test_large_file_has_few_series_and_one_scrape_shows_a_failover(launch, a, b):
    a.will(fails(503))
    routes = {f"r{n}": [a.target, b.target, f"a/m{n}", f"b/m{n}"] for n in range(500)}
    gateway = await asyncio.to_thread(launch, {"providers": {"a": a.config, "b": b.config}, "routes": routes})
    assert await ask(gateway, model="r7") == "from b"
    [hop] = await gateway.samples("gateway_provider_failed_over_total")
    assert (hop.labels["route"], hop.value) == ("r7", 1)
    assert (await (await gateway.request("GET", "/metrics")).text()).count("\n") < 8000
