"""A busy worker is not a frozen one."""

import itertools
import os
import sys
from types import SimpleNamespace

import pytest

from gateway.workers import supervisor
from gateway.workers.progress import cpu_ticks


@pytest.mark.parametrize(
    ("ticks", "beats"),
    [
        (lambda: itertools.repeat(7), 11),
        (lambda: itertools.chain(range(20), itertools.repeat(19)), 30),
        (itertools.count, 61),
    ],
    ids=["frozen", "busy and then frozen", "endless loop"],
)
def test_silent_worker_is_given_longer_while_it_computes(monkeypatch, ticks, beats):
    readings = ticks()
    monkeypatch.setattr(supervisor, "cpu_ticks", lambda pid: next(readings))
    worker = supervisor._Worker(SimpleNamespace(pid=1), channel=None)
    while not worker.has_stopped():
        worker.miss_beat()
    assert worker.missed_beats == beats


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_cpu_time_is_the_systems_own_count():
    seconds = cpu_ticks(os.getpid()) / os.sysconf("SC_CLK_TCK")
    assert seconds == pytest.approx(sum(os.times()[:2]), abs=0.2)
