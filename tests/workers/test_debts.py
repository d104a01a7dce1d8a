"""Debts in shared memory, when the other process misbehaves or is another replica."""

import os
import subprocess
import sys

import pytest

from gateway.state.ttl_table import RATES, Fact
from gateway.workers.debts import WorkerDebts, new_debts_file

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows runs one worker")

HOLD_LOCK = "import os, sys; os.lockf(int(sys.argv[1]), os.F_LOCK, 0); print(flush=True); sys.stdin.read()"


@pytest.fixture
def file():
    yield (descriptor := new_debts_file())
    os.close(descriptor)


def test_worker_frozen_with_the_lock_stops_nobody_and_the_limit_holds(file):
    debts = WorkerDebts(file, lambda facts: None)
    command = [sys.executable, "-c", HOLD_LOCK, str(file)]
    with subprocess.Popen(command, pass_fds=[file], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as frozen:
        frozen.stdout.readline()
        assert [debts.take({"key": 30}, 100) for _ in range(3)] == [0, 0, 30]
        frozen.kill()
    assert debts.take({"key": 30}, 130) == 0


def test_another_replicas_use_counts_once_and_is_not_sent_back(file):
    sent = []
    supervisor, worker = WorkerDebts(file, sent.extend), WorkerDebts(file, sent.extend)
    supervisor.apply(Fact(RATES, "key", "", 40, "add"), 100)
    supervisor.apply(Fact(RATES, "key", "", 40, "later"), 100)
    assert [worker.take({"key": 20}, 100), worker.take({"key": 20}, 100)] == [0, 20]
    assert sent == [Fact(RATES, "key", "", 20, "add")]
