"""Token buckets in shared memory, when the other process misbehaves or is another replica."""

import os
import subprocess
import sys

import pytest

from gateway.state.ttl_table import RATES, Fact
from gateway.workers.rate_buckets import WorkerRateBuckets, new_buckets_file

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows runs one worker")

HOLD_LOCK = "import os, sys; os.lockf(int(sys.argv[1]), os.F_LOCK, 0); print(flush=True); sys.stdin.read()"


@pytest.fixture
def file():
    yield (descriptor := new_buckets_file())
    os.close(descriptor)


def test_worker_frozen_with_the_lock_stops_nobody_and_the_limit_holds(file):
    buckets = WorkerRateBuckets(file, lambda facts: None)
    command = [sys.executable, "-c", HOLD_LOCK, str(file)]
    with subprocess.Popen(command, pass_fds=[file], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as frozen:
        frozen.stdout.readline()
        assert [buckets.take({"key": 30}, 100) for _ in range(3)] == [0, 0, 30]
        frozen.kill()
    assert buckets.take({"key": 30}, 130) == 0


def test_another_replicas_use_counts_once_and_is_not_sent_back(file):
    sent = []
    supervisor, worker = WorkerRateBuckets(file, sent.extend), WorkerRateBuckets(file, sent.extend)
    supervisor.apply(Fact(RATES, "key", "", 40, "add"), 100)
    supervisor.apply(Fact(RATES, "key", "", 40, "later"), 100)
    assert [worker.take({"key": 20}, 100), worker.take({"key": 20}, 100)] == [0, 20]
    assert sent == [Fact(RATES, "key", "", 20, "add")]
