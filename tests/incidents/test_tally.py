"""Which traffic makes which incidents, on a fake clock, for processes that share their tables and a store."""

import itertools
import json
from dataclasses import replace as replace_fields
from datetime import datetime

import pytest
from msgspec.structs import replace

from gateway import events
from gateway.clock import Clock
from gateway.config.load import Source
from gateway.incidents import keeper
from gateway.incidents.incident import join
from gateway.incidents.keeper import IncidentKeeper
from gateway.incidents.parts import KIND, decode_all
from gateway.incidents.tally import Tally
from gateway.incidents.text import as_text
from gateway.state.store import StoreError
from gateway.state.ttl_table import TtlTable
from gateway.telemetry.notify.backups import BackupWatch
from gateway.telemetry.notify.outages import OutageWatch
from providers.errors import BadRequestException, LostRaceException, ProviderOverloadedException, StoppedException
from providers.neutral.types import Usage
from tests.telemetry.test_outages import DIVERTED, DOWN, FAILED, STEP, WELL, finished

START = 1_800_000_000
FILE = """
providers:
  a: {type: openai, base_url: "http://127.0.0.1:1"}
  b: {type: openai, base_url: "http://127.0.0.1:2"}
routes:
  "any-*": [a, b]
  trial: [a/m, {provider: b, model: new, canary: 0.5}]
  r0:
    - {provider: a, model: m, price: {input: 1, output: 0}}
    - {provider: b, model: m, price: {input: 3, output: 0}}
"""
LEFT = StoppedException("left")
UNCLEAR = {"by": 1, "errors": [ProviderOverloadedException("HTTP 500", is_unclear=True)]}


class MemoryStore:
    def __init__(self):
        self.entries, self.is_down, self.writes = {}, False, 0

    def _of(self, kind):
        if self.is_down:
            raise StoreError("down")
        return self.entries.setdefault(kind, {})

    async def set_default(self, kind, name, value):
        return self._of(kind).setdefault(name, value)

    async def put(self, kind, name, value):
        self._of(kind)[name] = value
        self.writes += 1

    async def get(self, kind, name):
        return self._of(kind).get(name)

    async def remove(self, kind, names):
        for name in names:
            self._of(kind).pop(name, None)

    async def read_all(self, kind):
        return dict(self._of(kind))

    async def close(self):
        pass


class Process:
    def __init__(self, fleet, table):
        self.watches = {name: OutageWatch(route, table) for name, route in fleet.router.routes.items()}
        self.tally = Tally(lambda route: self.watches[route].is_in_outage(fleet.now))
        self.keeper = IncidentKeeper(self.tally, fleet.store, Clock(lambda: fleet.now, lambda: fleet.now))


class Fleet:
    def __init__(self, router, size):
        self.router, self.size, self.now, self.store = router, size, START, MemoryStore()
        self.route = router.find("r0")
        self.restart()

    def restart(self):
        table = TtlTable("outages")
        self.processes = [Process(self, table) for _ in range(self.size)]
        self.turn = itertools.cycle(self.processes)

    def send(self, request):
        process = next(self.turn)
        if not request.run.is_game_day:
            process.watches[request.run.route].count(request)
        process.tally.listen(request, self.now)

    async def run(self, seconds, *requests, model="r0", **run):
        for _ in range(int(seconds / STEP)):
            for fields in requests:
                request = finished(self.router.find(model), **fields, model=model)
                self.send(replace(request, run=replace(request.run, **run)))
            self.now += STEP
            for process in self.processes:
                for watch in process.watches.values():
                    watch.review(self.now)
                await process.keeper.sync()

    @property
    def stored(self):
        return [one.describe(self.now) for one in join(decode_all(self.store.entries.get(KIND, {}))) if one.is_news]

    @property
    def counts(self):
        return [(one["rescued"], one["failed"], one["state"]) for one in self.stored]


def offset(text):
    return pytest.approx(datetime.fromisoformat(text).timestamp() - START, abs=0.01)


@pytest.fixture(params=[1, 4], ids=["alone", "four processes"])
def fleet(request, tmp_path):
    path = tmp_path / "gateway.yaml"
    path.write_text(FILE)
    return Fleet(Source(path, {}, {}).load().router, request.param)


async def test_the_start_the_end_and_the_counts_are_true_and_an_earlier_blip_is_left_out(fleet):
    await fleet.run(STEP, DIVERTED)
    await fleet.run(4.5, *[WELL] * 8)
    await fleet.run(10, *[DIVERTED] * 4)
    await fleet.run(5, FAILED, FAILED)
    assert fleet.counts == [(80, 20, "ongoing")]
    await fleet.run(15, *[WELL] * 4)
    [incident] = fleet.stored
    assert fleet.counts == [(80, 20, "ended")]
    assert (offset(incident["began"]), offset(incident["ended"])) == (4.9, 20)


async def test_a_second_outage_is_a_second_incident_even_for_processes_that_saw_nothing_of_the_first(fleet):
    everyone, fleet.turn = fleet.turn, itertools.repeat(fleet.processes[0])
    await fleet.run(5, DIVERTED)
    await fleet.run(60, WELL)
    fleet.turn = everyone
    await fleet.run(10, DIVERTED)
    assert fleet.counts == [(20, 0, "ongoing"), (10, 0, "ended")]


async def test_a_partial_outage_is_one_incident(fleet):
    await fleet.run(5, DIVERTED)
    await fleet.run(60, DIVERTED, DIVERTED, DIVERTED, DIVERTED, WELL)
    assert fleet.counts == [(490, 0, "ongoing")]
    await fleet.run(30, *[WELL] * 49, DIVERTED)
    assert [state for *_, state in fleet.counts] == ["ended"]


async def test_a_long_request_counts_in_the_outage_that_it_met(fleet):
    await fleet.run(10, DIVERTED)
    await fleet.run(30, WELL)
    await fleet.run(STEP, DIVERTED | {"seconds": 35})
    await fleet.run(30, WELL)
    assert fleet.counts == [(21, 0, "ended")]


async def test_clients_that_gave_up_on_a_hang_are_counted_from_when_they_called(fleet):
    await fleet.run(5, {"errors": [LEFT], "error": LEFT, "seconds": 10})
    await fleet.run(1, {"errors": [LostRaceException(head_start=1)], "by": 1})
    [incident] = fleet.stored
    assert (incident["category"], incident["rescued"], incident["failed"], incident["gave_up"]) == (
        "timeout",
        2,
        10,
        10,
    )
    assert offset(incident["began"]) == -10


async def test_a_hang_is_an_ongoing_incident_however_patient_its_clients(fleet):
    await fleet.run(5, {"errors": [LEFT], "error": LEFT, "seconds": 900})
    assert fleet.counts == [(0, 10, "ongoing")]


async def test_when_traffic_stops_the_end_is_unknown_and_stays_so(fleet):
    await fleet.run(5, DIVERTED)
    await fleet.run(70)
    assert fleet.counts == [(10, 0, "unknown")]
    fleet.now += 86_400
    await fleet.run(STEP)
    await fleet.run(STEP, DIVERTED)
    await fleet.run(15, WELL)
    [incident] = fleet.stored
    assert (incident["state"], incident["ended"], offset(incident["last_seen"])) == ("unknown", None, 4.4)


async def test_test_calls_can_see_the_end(fleet):
    await fleet.run(5, DIVERTED)
    fleet.processes[-1].tally.listen(events.CircuitChanged(fleet.route.targets[0], "model", "healthy", ""), fleet.now)
    await fleet.run(15)
    assert offset(fleet.stored[0]["ended"]) == 5


async def test_requests_from_before_a_crash_count_though_nothing_was_confirmed(fleet):
    await fleet.run(1, DIVERTED)
    fleet.restart()
    await fleet.run(5, DIVERTED)
    assert fleet.counts == [(12, 0, "ongoing")]


async def test_one_lucky_answer_before_a_restart_does_not_split_an_outage(fleet):
    await fleet.run(5, DIVERTED)
    await fleet.run(STEP, WELL)
    for process in fleet.processes:
        process.tally.stop()
    await fleet.run(STEP)
    fleet.restart()
    await fleet.run(5, DIVERTED)
    assert fleet.counts == [(20, 0, "ongoing")]


async def test_clients_that_give_up_on_a_canary_make_no_incident(fleet):
    route = fleet.router.find("trial")
    request = finished(replace_fields(route, targets=route.targets[1:]), errors=[LEFT], error=LEFT, seconds=10)
    for _ in range(8):
        fleet.send(request)
    await fleet.run(5)
    assert fleet.stored == []


async def test_game_days_bad_requests_and_blips_leave_nothing(fleet):
    bad = BadRequestException("bad")
    await fleet.run(10, WELL, {"by": 1}, {"errors": [bad], "error": bad})
    await fleet.run(10, DIVERTED, is_game_day=True)
    assert fleet.store.writes == 0
    await fleet.run(STEP, DIVERTED)
    await fleet.run(15, WELL)
    assert fleet.store.entries[KIND] == {}


@pytest.mark.parametrize("witness", ["another client", "a test call"])
async def test_errors_that_one_client_may_have_caused_need_a_witness(fleet, witness):
    await fleet.run(10, UNCLEAR, client="one")
    assert fleet.stored == []
    if witness == "a test call":
        fleet.processes[0].tally.listen(failed_test_call(fleet.route.targets[0]), fleet.now)
    await fleet.run(1, UNCLEAR, client="one" if witness == "a test call" else "two")
    assert fleet.counts == [(22, 0, "ongoing")]


async def test_extra_cost_is_the_wasted_call_and_the_backups_surcharge(fleet):
    request = finished(fleet.route, **DIVERTED)
    million = Usage(input=1_000_000)
    wasted = replace(request.outcomes[0], bill=events.Bill("lost_race", million, is_estimate=False))
    backup = events.Outcome(fleet.route.targets[1], None, bill=events.Bill("backup", million, is_estimate=False))
    for _ in range(4):
        fleet.send(replace(request, outcomes=[wasted, backup]))
    await fleet.run(5)
    assert (fleet.stored[0]["extra_cost"], fleet.stored[0]["cost_is_estimate"]) == (4 * (1 + 3 - 1), False)


async def test_a_store_that_fails_or_is_emptied_loses_nothing(fleet):
    fleet.store.is_down = True
    await fleet.run(10, *[DIVERTED] * 4)
    await fleet.run(15, *[WELL] * 4)
    assert fleet.processes[0].keeper.recent()[0]["state"] == "ended"
    fleet.store.is_down = False
    await fleet.run(3)
    assert fleet.counts == [(80, 0, "ended")]
    fleet.store.entries.clear()
    await fleet.run(3)
    assert fleet.counts == [(80, 0, "ended")]


@pytest.mark.parametrize(("bound", "kept"), [({"MAX_INCIDENTS": 2}, [2, 1]), ({"MAX_CHARACTERS": 100}, [2])])
async def test_the_oldest_go_and_a_later_version_is_left_alone(fleet, monkeypatch, bound, kept):
    monkeypatch.setattr(keeper, *next(iter(bound.items())))
    fleet.store.entries[KIND] = {"later": '{"version": 2}'}
    for number in range(3):
        await fleet.run(5, DIVERTED, model=f"any-{number}")
    await fleet.run(3)
    assert [one["model"] for one in fleet.stored] == [f"any-{number}" for number in kept]
    assert "later" in fleet.store.entries[KIND]


def test_version_1_opens():
    text = """{"version": 1, "provider": "a", "model": "m", "began": 1800000000.0, "last_seen": 1800000050.0,
        "back_at": 1800000060.0, "is_confirmed": true, "is_closed": true, "was_stopped": false,
        "counted_at": 1800000051.0,
        "categories": {"auth": 2},
        "skip_reason": "auth", "routes": ["r"], "clients": ["c"], "failed_backups": ["b/m"], "rescued": 80,
        "failed": 20, "gave_up": 1, "extra_cost": 0.5, "cost_is_estimate": true}"""
    [incident] = join(decode_all({"one": text}))
    assert as_text(incident.describe(START)).splitlines() == [
        "a/m: auth",
        "  Began       2027-01-15 08:00:00 UTC",
        "  Ended       2027-01-15 08:01:00 UTC",
        "  Requests    80 rescued, 20 failed, of which 1 gave up waiting",
        "  Routes      r",
        "  Clients     c",
        "  Also down   b/m",
        "  Extra cost  0.5000 (estimated)",
    ]


async def test_a_name_is_cut_and_stays_text(fleet):
    await fleet.run(5, DIVERTED, client="\x1b[2J\n\u202e" + "x" * 240)
    assert "\\x1b[2J\\n\\u202exxx" in as_text(fleet.stored[0])
    assert "x" * 200 not in json.dumps(fleet.store.entries)


def failed_test_call(target):
    return events.TestCallEnded(target, events.Verdict("failed", "model", "HTTP 503"), DOWN, 0.1, None)


async def test_a_dead_idle_backup_is_announced_unless_its_route_has_other_news(fleet):
    backups, watch = BackupWatch(), fleet.processes[0].watches["r0"]
    first, backup = map(failed_test_call, fleet.route.targets)
    assert [backups.count(call, watch, fleet.now) for call in (first, first, backup)] == [None] * 3
    notice = backups.count(backup, watch, fleet.now)
    assert notice.text == "The backup b/m of route r0 fails its test calls (overloaded, HTTP 503)."
    await fleet.run(5, FAILED)
    assert backups.count(backup, watch, fleet.now) is None
