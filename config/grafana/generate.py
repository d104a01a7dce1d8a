"""Writes dashboards/gateway.json. To add a panel, add a line to ROWS and run this file."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, statetimeline, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

OUTPUT = Path(__file__).parent / "dashboards" / "gateway.json"
SOURCE = model.DataSourceRef("prometheus", "${datasource}")
ROUTE = 'route=~"$route"'
HEIGHT = 8
STATES = {
    0: ("healthy", "green"),
    1: ("being retested", "blue"),
    2: ("rate limited", "yellow"),
    3: ("circuit open", "red"),
    4: ("out of credit", "purple"),
    5: ("key rejected", "orange"),
    6: ("disabled", "#808080"),
    7: ("degraded", "orange"),
    8: ("over budget", "purple"),
    9: ("drained", "#808080"),
}


def _growth(function, series, window, divisor=""):
    """Like PromQL's own function, but it also sees the first count of a series that did not start at zero.

    A series that some scrapes in the window lack was born in it, so all of its value is growth. After a restart the
    usual figure may be the greater, and then it stands.
    """
    usual, whole = f"{function}({series}[{window}])", f"{series}{divisor}"
    scrapes = f"max by (job, instance) (count_over_time(gateway_requests_in_flight[{window}]))"
    newborn = f"count_over_time({series}[{window}]) < on (job, instance) group_left () {scrapes}"
    return f"{usual} > {whole} or ({whole} and {newborn}) or {usual}"


def _series(name, where=""):
    return f"gateway_{name}{{{', '.join(filter(None, (ROUTE, where)))}}}"


def _rate(series, by, window="$__rate_interval"):
    seconds = f"scalar(10 * count_over_time(vector(1)[{window}:10s]))"  # PromQL cannot divide by a duration
    return f"sum by ({by}) ({_growth('rate', series, window, f' / {seconds}')})"


def rate(counter, by="", where="", *, window="$__rate_interval"):
    """Summed over the replicas. An empty `by` gives one series."""
    return _rate(_series(counter, where), by, window)


def total(counter, by="", where=""):
    return f"sum by ({by}) ({_growth('increase', _series(counter, where), '$__range')})"


def quantiles(histogram, by):
    buckets = f"sum by (le, {by}) (rate({_series(f'{histogram}_bucket')}[$__rate_interval]))"
    return {f"{{{{{by}}}}} p{rank}": f"histogram_quantile({rank / 100}, {buckets})" for rank in (50, 95, 99)}


def _panel(kind, title, queries, unit, empty, *, instant):
    """`queries` maps each legend to its PromQL. `empty` is shown when they return nothing."""
    panel = kind.Panel().title(title).datasource(SOURCE).unit(unit).no_value(empty)
    for letter, (legend, expression) in zip("ABCDEFGH", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        panel.with_target(query.instant() if instant else query.range())
    return panel


def _latest():
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _colours(panel, first, steps=None):
    thresholds = [model.Threshold(None, first), *(model.Threshold(*step) for step in (steps or {}).items())]
    panel.color_scheme(dashboard.FieldColor().mode("thresholds"))
    return panel.thresholds(dashboard.ThresholdsConfig().mode("absolute").steps(thresholds))


def _words(panel, words):
    results = {str(value): model.ValueMappingResult(text, colour) for value, (text, colour) in words.items()}
    # With colours by threshold, a state timeline would show the thresholds in place of the words.
    return panel.mappings([model.ValueMap(results)]).color_scheme(dashboard.FieldColor().mode("fixed"))


def _stat(title, queries, unit, empty):
    panel = _panel(stat, title, queries, unit, empty, instant=True)
    return panel.reduce_options(_latest()).graph_mode("none")


def number(title, expression, colour, steps=None, unit="short", empty="no data"):
    return _colours(_stat(title, {title: expression}, unit, empty).color_mode("value"), colour, steps)


def tiles(title, queries, words):
    panel = _stat(title, queries, "none", "no data").color_mode("background").text_mode("value_and_name")
    return _words(panel, words)


def bars(title, queries, colour, unit="short", empty="none"):
    panel = _panel(bargauge, title, queries, unit, empty, instant=True).reduce_options(_latest())
    # A lone bar is nameless unless the name is set outright.
    (legend,) = queries
    panel.display_name(legend.replace("{{", "${__field.labels.").replace("}}", "}"))
    return _colours(panel.orientation("horizontal").display_mode("basic").min(0), colour)


def coverage(title, queries):
    panel = bars(title, queries, "red", "percentunit", "no backup was rehearsed").max(1)
    return _colours(panel, "red", {0.95: "yellow", 0.99: "green"})


def graph(title, queries, unit, *, stacked=False, empty="none"):
    panel = _panel(timeseries, title, queries, unit, empty, instant=False).min(0).fill_opacity(40 if stacked else 5)
    panel.legend(common.VizLegendOptions().show_legend(True).display_mode("list").placement("bottom"))
    return panel.stacking(common.StackingConfig().mode("normal" if stacked else "none"))


def timeline(title, queries, words, empty="no data"):
    panel = _panel(statetimeline, title, queries, "none", empty, instant=False)
    panel.legend(common.VizLegendOptions().show_legend(True).display_mode("list").placement("bottom"))
    return _words(panel.merge_values(True).show_value("auto").fill_opacity(80), words)


def _recent(outcomes):
    return rate("requests_total", where=f'outcome=~"{outcomes}"', window="5m")


ANSWERED = f"{_recent('answered|rescued')} / ({_recent('answered|rescued|failed')} > 0)"
RESCUED = "round({})".format(total("requests_total", where='outcome="rescued"'))
FAILED = "round({})".format(total("requests_total", where='outcome="failed"'))
# The worst that any replica sees. The state has no route label, so the attempts say which targets a route has:
# each target's count of successes starts at zero, however large the file.
STATE = f"max by (provider, model) (gateway_target_state) and on (provider, model) gateway_attempts_total{{{ROUTE}}}"
TARGETS = {"{{provider}}/{{model}}": STATE}
CAUSES = total("attempts_total", "provider, outcome", 'outcome!~"success|stopped|busy"')
HOP, HOP_LABELS = "{{provider}} → {{to_provider}}: {{category}}", "provider, to_provider, category"
SERVED = rate("attempts_total", "provider", 'outcome="success"')
SHARE = f"{SERVED} / scalar(sum({SERVED}))"
SKIPPED = rate("targets_skipped_total", "provider, reason")
ERRORS = rate("agent_failed_total", "agent, category")
WAITS = "retry_after_waits_total", "retry_after_wait_seconds_total"
COST = f'{total("cost_total", "provider")} or on () label_replace(vector(0), "provider", "no prices given", "", "")'
NAMED = 'client!=""'
CLIENT_TOKENS = rate("client_tokens_total", "client", f'{NAMED}, kind=~"input|output"')
REFUSED = _rate("gateway_requests_refused_total", "code")
FILE = "max(2 * (1 - gateway_config_last_reload_successful) > 0 or gateway_config_restart_needed)"
FILE_STATES = {0: ("applied", "green"), 1: ("restart needed", "yellow"), 2: ("rejected", "red")}
FILES_IN_USE = "count by (config_hash) (gateway_config_info)"
LOCKED_OUT = "max(gateway_config_clients_locked_out)"
BUDGETS = "max by (kind, name, per) (gateway_budget_used / (gateway_budget_amount > 0))"
TEAM_COST = f"sum by (team) ({_growth('increase', 'gateway_team_cost_total', '$__range')})"
INCIDENTS = "max by (provider, model, category) (gateway_incident_ongoing)"
INCIDENT = "{{provider}}/{{model}}: {{category}}"
DRAINED = rate("targets_skipped_total", "provider, model", 'reason="drained"')
# A gateway with no store has no such series. One that is not scraped has neither, and shows "no data".
STORE = "min(gateway_shared_state_up) or 2 * group(gateway_requests_in_flight)"
STORE_STATES = {0: ("out of reach", "red"), 1: ("connected", "green"), 2: ("not configured", "#808080")}
STATE_COUNTS = {name: f"count(({STATE}) == {value}) or vector(0)" for value, (name, _) in STATES.items() if value}
USUAL = f"max by (provider, model, mode) ({_series('target_usual_seconds')})"
OVERTAKEN = rate("hedges_total", "provider", 'outcome="won"')
LATE = f"{OVERTAKEN} / ({rate('attempts_total', 'provider')} > 0)"
DRY = "expressible|unsupported"
EXTRA_CALLS = {
    "hedges": rate("hedges_total"),
    "test calls": rate("test_calls_total"),
    "rehearsals": rate("rehearsals_total", where=f'outcome!~"{DRY}"'),
}
ON_BACKUP = "{} / ({} > 0)".format(
    rate("requests_on_backup_total", "route"), rate("requests_total", "route", 'outcome=~"answered|rescued"')
)
BACKUP = "route, provider, model"
PASSING = "rate_limit|overloaded|busy|stopped"  # these say nothing of what a backup can take


def _rehearsed_share(good, among):
    everything = total("rehearsals_total", BACKUP, among)
    passed = total("rehearsals_total", BACKUP, f'outcome="{good}"')
    return f"({passed} or 0 * {everything}) / ({everything} > 0)"


EXPRESSIBLE = _rehearsed_share("expressible", f'outcome=~"{DRY}"')
ACCEPTED = _rehearsed_share("answered", f'outcome!~"{DRY}|{PASSING}"')
COVERAGE = f"({EXPRESSIBLE}) * ({ACCEPTED}) or ({EXPRESSIBLE})"  # only what is expressible is really sent
GAPS = total("rehearsals_total", "route, provider, outcome", f'outcome!~"expressible|answered|{PASSING}"')
TURNED_AWAY = {
    "{{route}}": rate("low_priority_turned_away_total", "route"),
    "the gateway is full": _rate('gateway_requests_refused_total{code="low_priority"}', "") + " or vector(0)",
}
CANARIES = _series("canary_share")
CANARY = "{{route}}: {{provider}}/{{model}}"
CALLS = rate("attempts_total", BACKUP, 'outcome!~"stopped|busy"')
FAILED_CALLS = rate("attempts_total", BACKUP, 'outcome!~"success|stopped|busy"')
FAILING = f"({FAILED_CALLS} or 0 * {CALLS}) / ({CALLS} > 0) and on (route) {CANARIES}"
CANARY_ANSWERS = f"""{rate("attempts_total", BACKUP, 'outcome="success"')} and on ({BACKUP}) {CANARIES}"""
CANARY_TRAFFIC = f"({CANARY_ANSWERS}) / on (route) group_left () ({rate('requests_total', 'route')} > 0)"

# Each panel has a width out of 24, and a full line wraps.
ROWS = {
    "Are clients getting answers?": [
        (4, number("Answered, last 5 min", ANSWERED, "red", {0.95: "yellow", 0.99: "green"}, "percentunit", "idle")),
        (3, number("Rescued by failover", RESCUED, "blue")),
        (3, number("Failed", FAILED, "green", {1: "red"})),
        (8, tiles("Who is down", TARGETS, STATES)),
        (6, bars("Why calls failed", {"{{provider}}: {{outcome}}": f"round({CAUSES}) > 0"}, "red")),
    ],
    "Failover": [
        (24, timeline("Target state", TARGETS, STATES)),
        (24, timeline("Incidents, all routes", {INCIDENT: INCIDENTS}, {1: ("going on", "red")}, "none")),
        (12, graph("Hops", {HOP: rate("provider_failed_over_total", HOP_LABELS) + " > 0"}, "ops", stacked=True)),
        (12, graph("Traffic share", {"{{provider}}": SHARE}, "percentunit", stacked=True)),
        (8, graph("Requests", {"{{outcome}}": rate("requests_total", "outcome")}, "reqps", stacked=True)),
        (8, graph("Errors that clients saw", {"{{agent}}: {{category}}": f"{ERRORS} > 0"}, "reqps")),
        (8, graph("Targets skipped", {"{{provider}}: {{reason}}": f"{SKIPPED} > 0"}, "ops")),
        (
            12,
            graph(
                "Broken streams rescued",
                {"{{provider}}: {{mode}}": rate("streams_rescued_total", "provider, mode")},
                "ops",
            ),
        ),
        (12, graph("Hedges", {"{{provider}}: {{outcome}}": rate("hedges_total", "provider, outcome")}, "ops")),
        (8, graph("Targets that are not healthy", STATE_COUNTS, "short", stacked=True)),
        (8, graph("Answered by a backup", {"{{route}}": ON_BACKUP}, "percentunit")),
        (8, graph("Clients that left", {"{{stage}}": rate("requests_abandoned_total", "stage")}, "reqps")),
    ],
    "Drains, low priority and canaries": [
        (12, graph("Requests that passed a drained target", {"{{provider}}/{{model}}": f"{DRAINED} > 0"}, "reqps")),
        (12, graph("Low-priority requests turned away", TURNED_AWAY, "reqps")),
        (12, graph("Requests that a canary answered", {CANARY: CANARY_TRAFFIC}, "percentunit")),
        (12, graph("Calls that fail, on routes with a canary", {CANARY: FAILING}, "percentunit")),
    ],
    "Will the backups hold?": [
        (8, coverage("Share that each backup could take", {"{{route}}: {{provider}}/{{model}}": COVERAGE})),
        (8, bars("Why a backup could not", {"{{route}}: {{provider}}: {{outcome}}": f"round({GAPS}) > 0"}, "red")),
        (8, graph("Extra calls", EXTRA_CALLS, "ops", stacked=True)),
    ],
    "Time": [
        (12, graph("Usual time to an answer or first output", {"{{provider}}/{{model}} {{mode}}": USUAL}, "s")),
        (12, graph("Calls so late that a hedge won", {"{{provider}}": LATE}, "percentunit")),
        (12, graph("Latency", quantiles("request_duration_seconds", "route"), "s")),
        (12, graph("Time to first output", quantiles("first_output_seconds", "provider"), "s")),
        (12, graph("Retry-After waits", {"{{provider}}": rate(WAITS[0], "provider")}, "ops")),
        (12, bars("Time spent waiting", {"{{provider}}": total(WAITS[1], "provider")}, "yellow", "s")),
    ],
    "Usage": [
        (12, graph("Tokens a second", {"{{provider}} {{kind}}": rate("tokens_total", "provider, kind")}, "short")),
        (12, bars("Cost, in the currency of the prices", {"{{provider}}": COST}, "blue")),
        (8, bars("Cost by client", {"{{client}}": total("client_cost_total", "client", NAMED)}, "blue")),
        (8, graph("Tokens a second by client", {"{{client}}": CLIENT_TOKENS}, "short")),
        (8, bars("What failover cost", {"{{purpose}}": total("failover_cost_total", "purpose")}, "orange")),
    ],
    "Teams and budgets, all routes": [
        (8, bars("Cost by team", {"{{team}}": TEAM_COST}, "blue")),
        (16, graph("Share of each budget that is spent", {"{{kind}} {{name}}, this {{per}}": BUDGETS}, "percentunit")),
    ],
    "The gateway, all routes": [
        (3, tiles("Priority file", {"on disk": FILE}, FILE_STATES)),
        (3, tiles("Shared state", {"store": STORE}, STORE_STATES)),
        (6, graph("Requests in flight", {"{{instance}}": "gateway_requests_in_flight"}, "short")),
        (6, graph("Buffered bytes", {"{{instance}}": "gateway_buffered_bytes"}, "bytes")),
        (6, graph("Refused before routing", {"{{code}}": REFUSED}, "reqps")),
        (18, graph("Replicas on each priority file", {"{{config_hash}}": FILES_IN_USE}, "short", stacked=True)),
        (6, number("Clients locked out", LOCKED_OUT, "green", {1: "red"})),
    ],
}


def render():
    routes = dashboard.QueryVariable("route").id("route").label("Route").datasource(SOURCE)
    routes.query("label_values(gateway_requests_total, route)").refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    routes.multi(True).include_all(True).all_value(".*").current(model.VariableOption(True, "All", "$__all"))
    table = dashboard.Dashboard("LLM failover gateway").uid("llm-gateway").refresh("10s").time("now-1h", "now")
    table.with_variable(dashboard.DatasourceVariable("datasource").id("datasource").type("prometheus"))
    table.with_variable(routes).tooltip(model.DashboardCursorSync.CROSSHAIR)
    for title, panels in ROWS.items():
        table.with_row(dashboard.Row(title))
        for width, panel in panels:
            table.with_panel(panel.span(width).height(HEIGHT))
    built = table.build()
    for position, panel in enumerate(built.panels, 1):
        panel.id_val = position
    return json.dumps(built, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(render())
