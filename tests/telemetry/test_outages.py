"""Which traffic is news, on a fake clock, for a fleet of processes that share their tables."""

import itertools

import pytest

from gateway.clock import Clock
from gateway.config.load import Source
from gateway.events import Outcome, RequestFinished, Run
from gateway.failover import verdict
from gateway.failover.call import Call
from gateway.proxy import request_verdict
from gateway.state.gossip import Gossip
from gateway.state.ttl_table import SharedTables
from gateway.telemetry.notify.notice import Notice, message
from gateway.telemetry.notify.outages import OutageWatch
from gateway.telemetry.notify.outbox import Outbox
from providers.errors import (
    BY_CATEGORY,
    BadRequestException,
    ProviderOverloadedException,
    StoppedException,
)

STEP = 0.5
DOWN = ProviderOverloadedException("HTTP 503")
FILE = """
providers:
  a: {type: openai, base_url: "http://127.0.0.1:1"}
  b: {type: openai, base_url: "http://127.0.0.1:2"}
routes:
  "any-*": [a, b]
  trial: [a/m, b/m, {provider: b, model: new, canary: 0.5}]
""" + "".join(f"  r{number}: [a/m, b/m]\n" for number in range(40))


def finished(route, *, by=None, errors=(), error=None, seconds=0.1, model="r0", leads=False):
    """A request as the gateway would judge it."""
    served_by = None if by is None else route.targets[by]
    outcomes = []
    for target, one in zip(route.targets, errors, strict=False):
        call = Call(deployment=target.deployments[0], kind=None, client="", began=0, waiting_since=0)
        outcomes.append(Outcome(target, one, verdict=verdict.judge_call(call, one, seconds)))
    result = request_verdict.judge_request(error, route, model, detoured=bool(errors))
    faults = request_verdict.find_faults(outcomes, {}, model)
    return RequestFinished(
        Run("id", "agent", route.name),
        endpoint="chat",
        status=200,
        error=error,
        served_by=served_by,
        result=result,
        gave_up=request_verdict.gave_up(result, seconds, was_flowing=by is not None),
        attempts=1,
        stream=False,
        seconds=seconds,
        first_output_seconds=None,
        usage=None,
        outcomes=outcomes,
        faults=faults,
        diverted_from=request_verdict.diverted_from(route, result, served_by, faults),
        on_first_choice=by == 0 or leads,
    )


WELL = {"by": 0}
DIVERTED = {"by": 1, "errors": [DOWN]}
FAILED = {"errors": [DOWN, DOWN], "error": DOWN}


class Fleet:
    """Requests go to its processes in turn. A fact reaches the others after all have had their turn."""

    def __init__(self, router, size):
        self.now = 0.0
        self.messages = []
        self.outboxes = []
        self._router = router
        self._watches = []
        self._gossips = []
        self._in_transit = []
        self._turn = itertools.cycle(range(size))
        for number in range(size):
            tables = SharedTables()
            gossip = Gossip(tables, Clock(now=lambda: self.now))
            gossip.links.append(lambda facts, sender=gossip: self._in_transit.append((sender, facts)))
            self._gossips.append(gossip)
            self._watches.append({name: OutageWatch(route, tables.outages) for name, route in router.routes.items()})
            self.outboxes.append(Outbox(tables, str(number)))

    def run(self, seconds, *requests, models=("r0",)):
        for _ in range(int(seconds / STEP)):
            for model, request in itertools.product(models, requests):
                route = self._router.find(model)
                self._watches[next(self._turn)][route.name].count(finished(route, **request, model=model))
            self._step()

    def _step(self):
        self.now += STEP
        for watches, outbox in zip(self._watches, self.outboxes, strict=True):
            for notice in filter(None, [watch.review(self.now) for watch in watches.values()]):
                outbox.add(notice, self.now)
            if notices := outbox.take(self.now):
                self.messages.append(message(notices))
        for sender, facts in self._in_transit:
            for gossip in self._gossips:
                if gossip is not sender:
                    gossip.receive(facts, gossip.links[0])
        self._in_transit.clear()

    @property
    def told(self):
        return [notice["event"] for one in self.messages for notice in one["notices"]]


@pytest.fixture(params=[1, 4], ids=["alone", "four processes"])
def fleet(request, tmp_path):
    path = tmp_path / "gateway.yaml"
    path.write_text(FILE)
    return Fleet(Source(path, {}, {}).load().router, request.param)


def test_an_outage_is_three_messages(fleet):
    fleet.run(60, *[DIVERTED] * 8)
    fleet.run(60, *[FAILED] * 8)
    fleet.run(60, *[DIVERTED] * 8)
    fleet.run(13, *[WELL] * 8)
    assert [one["text"] for one in fleet.messages] == [
        "Route r0 left a/m (overloaded, HTTP 503). b/m is serving it.",
        "Route r0 is failing: clients are not getting answers (a: overloaded, HTTP 503; b: overloaded, HTTP 503).",
        "Route r0 is back on a/m.",
    ]


def test_three_requests_are_enough_and_silence_is_no_return(fleet):
    fleet.run(1.5, DIVERTED)
    fleet.run(5)
    assert fleet.told == ["RouteDiverted"]
    fleet.run(300)
    assert fleet.told == ["RouteDiverted"]


@pytest.mark.parametrize("by", [1, 2], ids=["a client's first labelled target", "a canary"])
def test_another_first_choice_neither_hides_an_outage_nor_ends_it(fleet, by):
    fleet.run(20, DIVERTED, *[{"by": by, "leads": True}] * 2, models=["trial"])
    fleet.run(60, {"by": by, "leads": True}, models=["trial"])
    assert fleet.told == ["RouteDiverted"]


def test_a_failed_canary_is_not_what_a_route_is_diverted_from(tmp_path):
    (tmp_path / "gateway.yaml").write_text(FILE)
    route = Source(tmp_path / "gateway.yaml", {}, {}).load().router.find("trial")
    first, backup, canary = route.targets
    assert request_verdict.diverted_from(route, "rescued", backup, {canary: "down"}) is None
    assert request_verdict.diverted_from(route, "rescued", backup, {canary: "down", first: "down"}) is first


def test_blips_are_no_news(fleet):
    for _ in range(10):
        fleet.run(1, DIVERTED)
        fleet.run(5, WELL)
        fleet.run(STEP, *[DIVERTED] * 50)
        fleet.run(5, *[WELL] * 40, DIVERTED, FAILED)
    assert fleet.told == []


def test_a_flapping_provider_soon_stops_making_news(fleet):
    for _ in range(15):
        fleet.run(20, DIVERTED)
        fleet.run(20, WELL)
    assert fleet.told == ["RouteDiverted", "RouteReturned", "RouteDiverted"]
    fleet.run(60, WELL)
    assert fleet.told[3:] == ["RouteReturned"]


def test_one_provider_in_forty_routes_is_one_message(fleet):
    fleet.run(20, DIVERTED, models=[f"r{number}" for number in range(40)])
    (only,) = fleet.messages
    assert len(only["notices"]) == 40
    assert len(only["text"]) <= 2000


def test_routes_that_notice_one_by_one_are_saved_up(fleet):
    for number in range(40):
        fleet.run(STEP, *[DIVERTED] * 3, models=[f"r{number}"])
    fleet.run(40)
    assert (len(fleet.messages), len(fleet.told)) == (2, 40)


@pytest.mark.parametrize(
    "harmless",
    [
        {"by": 1},
        {"errors": [BadRequestException("bad")], "error": BadRequestException("bad")},
        {"by": 1, "errors": [BY_CATEGORY["context_overflow"]("too long")]},
        {"error": StoppedException("left"), "seconds": 1},
        {"error": StoppedException("left"), "seconds": 60, "by": 0},
    ],
    ids=["a session on the backup", "bad", "too long", "left at once", "left mid-answer"],
)
def test_requests_that_say_nothing_of_the_route_are_no_news(fleet, harmless):
    fleet.run(30, harmless)
    assert fleet.told == []


def test_sessions_on_the_backup_do_not_hold_up_the_return(fleet):
    fleet.run(10, DIVERTED)
    fleet.run(15, WELL, {"by": 1}, {"by": 1})
    assert fleet.told == ["RouteDiverted", "RouteReturned"]


def test_clients_that_give_up_are_a_failing_route(fleet):
    fleet.run(10, {"error": StoppedException("left"), "seconds": 30})
    assert fleet.told == ["RouteFailing"]


def test_a_model_name_that_a_client_chose_is_neither_news_nor_quoted(fleet):
    missing = BY_CATEGORY["model_unavailable"]("HTTP 404")
    fleet.run(10, {"errors": [missing, missing], "error": missing}, models=["any-typo"])
    fleet.run(10, {"errors": [missing], "by": 1}, models=["any-only-at-b"])
    assert fleet.told == []
    fleet.run(10, DIVERTED, models=["any-@here"])
    assert fleet.told == ["RouteDiverted"]
    assert "here" not in str(fleet.messages)


def test_a_key_is_sent_once_until_it_is_forgotten(fleet):
    for expected in (1, 1, 2):
        for outbox in fleet.outboxes:
            outbox.add(Notice(key="budget", remember_seconds=30, event="Budget", text="80%"), fleet.now)
        fleet.run(20)
        assert len(fleet.messages) == expected


def test_text_mentions_nobody_and_links_nowhere():
    text = "<!channel> @here @everyone <@U1> [pay](https://x.example) www.x.example &lt;\nfake line"
    shown = message([Notice(key="k", remember_seconds=1, event="E", text=text)])["text"]
    assert not any(sign in shown for sign in ("<", "@", "](", "://", ".example", "&", "\n"))
