
const REFRESH_MS = 1000;
const TIMEOUT_MS = 8000;
const ROUTES_AT_FIRST = 12;
const REQUESTS_AT_FIRST = 8;
const CHANGES_AT_FIRST = 5;
const SPENDERS_AT_FIRST = 5;
const INCIDENTS_AT_FIRST = 5;

const CIRCLE = "M8 0a8 8 0 100 16A8 8 0 008 0";
const CROSS = { shape: "M5 0h6l5 5v6l-5 5H5l-5-5V5z", mark: "M5.5 5.5l5 5m0-5l-5 5" };
const DASH = { shape: CIRCLE, mark: "M5 8h6" };
const ICONS = {
  well: { shape: CIRCLE, mark: "M4.8 8.2L7 10.4l4.2-4.6" },
  warning: { shape: "M7 1q1-1.5 2 0l6.8 12.5q.6 1.5-1 1.5H1.2q-1.6 0-1-1.5z", mark: "M8 5.5V9m0 3v.1" },
  hurt: CROSS, down: CROSS, idle: DASH, off: DASH,
};
const REQUEST_SERIES = { first_choice: "First choice", backup: "Backup", failed: "Failed", gave_up: "Gave up" };
const CALL_SERIES = ["answered", "failed", "unanswered"];
const RESULTS = {
  failed: { level: "hurt", text: "Failed" },
  gave_up: { level: "warning", text: "Client gave up" },
  rescued: { level: "well", text: "Rescued" },
  slow: { level: "idle", text: "Slow" },
  invalid: { level: "idle", text: "Refused" },
  refused: { level: "idle", text: "Refused" },
};
const WORDS = {
  auth: "key rejected", billing: "out of credit", rate_limit: "rate limited", connection: "could not connect",
  timeout: "timed out", context_overflow: "too long", stopped: "closed before it finished",
  stream_error: "the stream broke", circuit_open: "down", degraded: "too slow", probing: "being retested",
  insufficient_quota: "over budget", overloaded: "overloaded or failing",
};
const WAITS = {
  body: "for the client's body", history: "for stored history", preparing: "to be prepared", budget: "for its budget",
  retry_after: "as Retry-After asked", at_rate: "at a rate", full: "for room", back_off: "before a retry",
  low_priority: "behind other requests",
};
const BUDGET_LEVELS = [{ from: 1, level: "hurt" }, { from: 0.8, level: "warning" }, { from: 0, level: "well" }];
const PURPOSES = {
  backup: "backups", failed: "failed calls", lost_race: "hedging", test_call: "test calls", rehearsal: "rehearsals",
};
const CHANGES = {
  CircuitChanged: e => `${e.provider}/${e.model} is ${e.state === "healthy" ? "back" : words(e.state)}: ${e.reason}`,
  ConfigReloaded: e => `The priority file was applied${e.changes?.length ? `: ${e.changes.join("; ")}` : ""}`,
  ConfigRejected: e => `The priority file was rejected: ${e.reason}`,
  SharedStateChanged: e => e.up ? "Connected to the shared store" : `The shared store is out of reach: ${e.reason}`,
  WorkerReplaced: e => `A worker ended with code ${e.exit_code} and was replaced`,
};
const OUTAGES = {
  gone: { text: "The gateway does not answer", advice: "This page keeps trying." },
  key: { text: "The admin key is no longer accepted", advice: "The gateway is running. Reload to sign in again." },
  error: { text: "The gateway answers, but not with its status", advice: "This page keeps trying." },
};

const byId = id => document.getElementById(id);
const words = name => WORDS[name] ?? name.replaceAll("_", " ");
const sum = numbers => numbers.reduce((total, number) => total + number, 0);
const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
const timeOfDay = time => new Date(time * 1000).toLocaleTimeString([], { hourCycle: "h23" });
const duration = ms => ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
const some = names => names.length > 3 ? `${names.slice(0, 2).join(", ")} and ${names.length - 2} more` : names.join(", ");
const dateAndTime = time => new Date(time * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });
const moment = time => view.time - time < 12 * 3600 ? timeOfDay(time) : dateAndTime(time);
const toneOf = verdict => verdict.is_quiet ? "idle" : verdict.level;
const compact = count => count.toLocaleString([], { notation: "compact" });
const percent = share => share.toLocaleString([], { style: "percent", maximumSignificantDigits: share < 0.01 ? 1 : undefined });
const ago = time => `${span(Math.max(view.time - time, 1))} ago`;
const faint = text => text && node("p", "faint", text);
const heading = text => node("div", "heading", node("h2", "", text));
const labelled = verdict => node("span", `toned ${toneOf(verdict)}`, icon(toneOf(verdict)), verdict.text);

let view = JSON.parse(byId("first-view").textContent);
let outage = null;
let searched = new URLSearchParams(location.search).get("request") ?? ""; // what `view.troubled_requests` was asked for
const expandedLists = new Set();
const openRoutes = new Set(view.routes.length <= 3 ? view.routes.map(route => route.name) : []);
const openRequests = new Map(); // one that is being read stays, when newer ones push it off the list

function span(seconds) {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

function money(amount, roundingMode = "halfExpand") {
  const { currency } = view.spend;
  const digits = amount && Math.abs(amount) < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return amount.toLocaleString([], { ...digits, roundingMode, ...currency && { style: "currency", currency } });
}

// While the store fails, the gateway knows only a part of what was spent.
function storedMoney(amount, roundingMode) {
  if (view.spend_store_failing) return amount ? `at least ${money(amount, "trunc")}` : "unknown";
  return money(amount, roundingMode);
}

// Rounded down, so that a budget never looks spent before it is.
const usedMoney = amount => storedMoney(amount, "trunc");

function moneyHeading(text) {
  return node("div", "heading", node("h2", "", text), !view.spend.currency && faint("In the currency of the file's prices"));
}

function icon(level) {
  const { shape, mark } = ICONS[level];
  return node("svg", { class: `icon ${level}`, viewBox: "0 0 16 16", role: "img", "aria-label": level },
    node("path", { d: shape }), node("path", { class: "mark", d: mark }));
}

// Plots. A series begins with its newest slot, which is drawn on the right.

const ages = () => [...Array(view.plots.slots).keys()];
const leftOf = age => view.plots.slots - 1 - age;

function plot(label, paths) {
  const box = `0 0 ${view.plots.slots} 1`;
  return node("svg", { class: "plot", viewBox: box, preserveAspectRatio: "none", role: "img", "aria-label": label }, paths);
}

function bars(recent, names) {
  const count = (name, age) => recent[name]?.[age] ?? 0;
  const peak = Math.max(1, ...ages().map(age => sum(names.map(name => count(name, age)))));
  const tops = ages().fill(1);
  const paths = names.map(name => {
    const shapes = ages().filter(age => count(name, age)).map(age => {
      const height = count(name, age) / peak;
      tops[age] -= height;
      return `M${leftOf(age)} ${tops[age]}h.8v${height}h-.8z`;
    });
    return node("path", { class: name, d: shapes.join("") });
  });
  return plot(`Last 5 minutes: ${names.map(name => `${sum(recent[name] ?? [])} ${words(name)}`).join(", ")}`, paths);
}

function latency({ answered = [], answered_ms = [] }) {
  const points = ages().filter(age => answered[age]).map(age => ({ age, ms: (answered_ms[age] ?? 0) / answered[age] }));
  if (!points.length) return null;
  const peak = Math.max(1, ...points.map(point => point.ms));
  const line = points.map(({ age, ms }) => `${leftOf(age) + 0.4} ${1 - 0.9 * ms / peak}`).join("L");
  return node("figure", "", plot("Mean time to answer", node("path", { class: "line", d: `M${line}h0` })),
    node("figcaption", "", `${duration(points[0].ms)}, peak ${duration(peak)}`));
}

function shortened(list, items, limit, draw, isOpen = () => false) {
  const shown = items.filter((item, index) => expandedLists.has(list) || index < limit || isOpen(item));
  const label = expandedLists.has(list) ? "Show fewer" : `Show ${items.length - shown.length} more`;
  return [...shown.map(draw), (expandedLists.has(list) ? items.length > limit : items.length > shown.length) && node("button", { "data-key": "more", "data-list": list }, label)];
}

// Each section below is the content of the element with its id in SECTIONS.

function headline() {
  const { level, text } = outage ? { level: "hurt", text: outage.text } : { ...view.verdict, level: toneOf(view.verdict) };
  document.title = `${text} · llm-gateway`;
  return [node("h1", level, icon(level), node("span", "", text)),
    outage && faint(`${outage.advice} What follows is from ${timeOfDay(view.time)}.`)];
}

function summary() {
  return [node("span", "", outage ? "Not live" : `${timeOfDay(view.time)} · ${view.requests_in_flight} in flight`),
    view.config.hash && node("span", "", " · file ", node("code", "", view.config.hash))];
}

// What the operator has taken out, which is no trouble but is easily forgotten.
function takenOut() {
  const off = view.routes.flatMap(route => route.targets).filter(one => one.verdict.level === "off");
  return [...Map.groupBy(off, one => one.verdict.text)].map(([text, targets]) => {
    const names = targets.map(one => `${one.provider}/${one.model}${one.seconds_left ? ` (${span(one.seconds_left)} left)` : ""}`);
    return `${text}: ${some([...new Set(names)])}`;
  });
}

function notices() {
  const { reload_error, restart_needed, locked_out } = view.config;
  const notice = (level, text) => node("p", `card pad notice ${level}`, node("span", "", icon(level), text));
  const warnings = [
    ...view.concerns.filter(one => one.text !== view.verdict.text && !one.text.startsWith("The priority file")).map(one => one.text),
    reload_error && `The last good priority file is still in use. ${reload_error}`,
    locked_out.length && `Locked out: ${locked_out.slice(0, 10).join(", ")}${locked_out.length > 10 ? ", and more" : ""}`,
    restart_needed.length && `Restart to apply: ${restart_needed.join(", ")}`,
    view.draining && "Shutting down",
  ];
  return [...warnings.filter(Boolean).map(text => notice("warning", text)), ...takenOut().map(text => notice("off", text))];
}

function nextTry(one) {
  if (one.next_try_seconds) return `in ${span(one.next_try_seconds)}`;
  return (one.verdict.level !== "warning" || one.verdict.text.endsWith("not tried since")) && "when a request needs it";
}

function problem(one) {
  const facts = {
    "Why": one.why,
    "Serving instead": !one.is_over && one.serving_instead.length && node("strong", "", some(one.serving_instead)),
    [one.models.length > 1 ? "Models" : "Model"]: some(one.models),
    "Routes": some(one.routes),
    "Last failed": one.last_failed && ago(one.last_failed),
    "Next try": nextTry(one),
  };
  const { level, text } = one.verdict;
  const known = Object.entries(facts).filter(([, value]) => value);
  return node("article", { class: `problem pad ${level}`, "data-key": one.provider },
    node("h3", "", icon(level), `${one.provider} · `, node("span", "toned", text)),
    node("dl", "", known.flatMap(([name, value]) =>
      [node("dt", { "data-key": name }, name), node("dd", { "data-key": `${name} value` }, value)])));
}

function problems() {
  if (view.problems.length) {
    const title = view.problems.every(one => one.is_over) ? "What went wrong" : "What is wrong";
    return [heading(title), node("div", "card", shortened("problems", view.problems, 3, problem))];
  }
  const targets = view.routes.flatMap(route => route.targets);
  const byProvider = Map.groupBy(targets, target => target.provider);
  const isAnswering = some => some.some(one => toneOf(one.verdict) === "well");
  const providerChip = ([name, own]) => node("span", "chip", icon(isAnswering(own) ? "well" : "idle"), name);
  const backups = route => route.targets.filter(one => one.verdict.level !== "off" && one.canary_share === null).slice(1);
  const bare = view.routes.filter(route => !backups(route).length).map(route => route.name);
  const uncalled = view.routes.flatMap(backups).filter(one => !one.last_answered).map(one => `${one.provider}/${one.model}`);
  const rehearsed = targets.filter(one => one.is_backup && one.coverage && one.last_answered);
  const complete = rehearsed.filter(one => one.coverage.share === 1);
  return [heading("Providers"), node("div", "card", node("div", "pad",
    node("h3", "", icon(isAnswering(targets) ? "well" : "idle"), isAnswering(targets) ? "No provider is in trouble" : "No provider has answered lately"),
    node("p", "chain spaced", [...byProvider].map(providerChip)),
    faint(bare.length ? `No backup on ${some(bare)}. Add a second target.` : "Every route has a backup."),
    uncalled.length && faint(`Never called: ${some([...new Set(uncalled)])}. Set rehearse on a route to try its backups.`),
    rehearsed.length && faint(`Rehearsed backups that could take every request: ${complete.length} of ${rehearsed.length}`)))];
}

function clients() {
  const recent = {};
  const figures = Object.entries(REQUEST_SERIES).map(([name, label]) => {
    recent[name] = ages().map(age => sum(view.routes.map(route => route.recent[name]?.[age] ?? 0)));
    const count = sum(view.routes.map(route => route.last_minute[name]));
    const isHarm = count && ["failed", "gave_up"].includes(name);
    return node("div", name, node("dt", "", label), node("dd", isHarm ? "toned" : "", count.toLocaleString()));
  });
  const refused = Object.entries({ ...view.refused_last_minute, ...view.turned_away_last_minute }).map(([code, count]) => `${count} ${words(code)}`);
  return [heading("Requests in the last minute"), node("div", "card", node("div", "pad",
    node("dl", "figures", figures), bars(recent, Object.keys(REQUEST_SERIES)),
    node("p", "axis faint", node("span", "", "5 min ago"), node("span", "", "now")),
    refused.length && faint(`Refused by the gateway: ${refused.join(", ")}`)))];
}

function target(one) {
  const failure = one.last_failure;
  const notes = [
    one.why,
    ...one.keys_in_cooldown.map(key => `Key ${key.position}: ${words(key.state)}, ${span(key.seconds_left)} left`),
    [
      failure && `Last failed ${ago(failure.time)}: ${words(failure.category)}`,
      one.seconds_left && `Skipped for at least ${span(one.seconds_left)}`,
    ].filter(Boolean).join(" · "),
    one.is_backup && one.coverage && `${one.coverage.text} (${plural(one.coverage.rehearsals, "rehearsal")})`,
    one.is_backup && one.coverage?.remedy,
  ];
  const calls = sum(Object.values(one.last_minute));
  const failed = calls - one.last_minute.answered;
  return node("div", "target",
    node("div", "", node("strong", "", `${one.canary_share === null ? `${one.place}. ` : ""}${one.provider} `),
      one.canary_share !== null && node("span", "chip", `canary, ${percent(one.canary_share)}`),
      one.serving && node("span", `chip serving ${one.is_backup ? "backup" : "well"}`, "serving now"), faint(one.model)),
    node("div", "", labelled(one.verdict), notes.map(faint)),
    Object.keys(one.recent).length && node("figure", "", bars(one.recent, CALL_SERIES),
      node("figcaption", "", `${plural(calls, "call")}/min${failed ? `, ${failed} failed` : ""}`)),
    latency(one.recent));
}

function chip(one) {
  const { level, text } = one.verdict;
  const tone = one.serving && one.is_backup ? "backup" : level;
  return node("span", { class: `chip ${tone} ${one.serving ? "serving" : ""}`, title: `${one.model}: ${text}` },
    level !== "well" && icon(level), one.serving ? `${one.provider} serving` : one.provider);
}

function route(one) {
  const [level, text] = [toneOf(one.verdict), one.verdict.text];
  const isOpen = openRoutes.has(one.name);
  return node("details", { class: "route", "data-key": `route ${one.name}`, "data-route": one.name, ...isOpen && { open: "" } },
    node("summary", "", node("strong", "", icon(level), one.name),
      node("span", one.verdict.level === "well" ? "faint" : `toned ${level}`, text),
      node("span", "chain", one.targets.map(chip)), bars(one.recent, Object.keys(REQUEST_SERIES))),
    isOpen && node("div", "inside", one.targets.map(target)));
}

function routes() {
  const filter = byId("filter").value.trim().toLowerCase();
  const names = one => [one.name, ...one.targets.map(({ provider, model }) => `${provider}/${model}`)];
  const urgency = one => ({ hurt: 4, warning: 2, well: 0 })[one.verdict.level] + Math.sign(one.last_minute.backup);
  const matching = view.routes.filter(one => names(one).some(name => name.toLowerCase().includes(filter)));
  if (!matching.length) return [node("p", "pad faint", "No route matches")];
  matching.sort((a, b) => urgency(b) - urgency(a));
  return shortened("routes", matching, ROUTES_AT_FIRST, route, one => openRoutes.has(one.name));
}

function attempt(one, index) {
  const result = one.error_category ? words(one.error_category) : "answered";
  const facts = {
    "HTTP": one.status, "provider request id": one.provider_request_id, "code": one.code, "param": one.param,
  };
  const known = Object.entries(facts).filter(([, value]) => value).map(([name, value]) => `${name} ${value}`);
  return node("div", "", node("strong", "", `${index + 1}. ${one.provider}/${one.model}`),
    one.skipped ? " · skipped" : ` · ${result} after ${duration(one.duration_ms)}`,
    faint(one.reason), node("p", "", node("code", "", known.join(" · "))));
}

function step(one, total) {
  const where = one.provider && `${one.provider}/${one.model}`;
  const what = one.wait
    ? [`Waited ${WAITS[one.wait] ?? words(one.wait)}`, where].filter(Boolean).join(" · ")
    : `${where}: ${words(one.attempt)}${one.hedge ? " (a hedge)" : ""}`;
  const series = one.wait ? "idle" : { answered: "answered", lost_race: "unanswered", stopped: "unanswered" }[one.attempt] ?? "failed";
  const bar = node("path", { class: series, d: `M${one.at_ms / total} 0h${Math.max(one.duration_ms / total, 0.005)}v1H${one.at_ms / total}z` });
  return node("p", "step", node("svg", { class: "plot", viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" }, bar),
    node("span", "faint", duration(one.duration_ms)), node("span", "", what));
}

function timeline({ timeline: steps, duration_ms }) {
  return steps.length && node("section", "", faint(`Where its ${duration(duration_ms)} went`), steps.map(one => step(one, duration_ms || 1)));
}

const requestKey = one => `${one.time} ${one.id}`;

function request(one) {
  const outcome = {
    rescued: `answered by ${one.served_by}`,
    slow: `answered by ${one.served_by} in ${duration(one.duration_ms)}`,
    gave_up: `left after ${duration(one.duration_ms)}`,
  }[one.result] ?? words(one.reason);
  const caller = [`HTTP ${one.status}`, one.client && `client ${one.client}`, one.agent && `agent ${one.agent}`];
  const isOpen = openRequests.has(requestKey(one)) || one.id === searched;
  return node("details", { class: "request", "data-key": requestKey(one), ...isOpen && { open: "" } },
    node("summary", "", node("span", "faint", moment(one.time)), labelled(RESULTS[one.result]),
      node("span", "", [one.route, outcome].filter(Boolean).join(" · ")), node("code", "faint", one.id)),
    node("div", "inside", one.skipped.map(why => faint(`Skipped ${why}`)), one.attempts.map(attempt), timeline(one), faint(caller.filter(Boolean).join(" · "))));
}

function requests() {
  const listed = new Map(view.troubled_requests.map(one => [requestKey(one), one]));
  const all = [...new Map([...listed, ...searched ? [] : openRequests]).values()];
  if (!all.length) {
    const missing = "Not found. Requests that were answered promptly by their first choice are not kept here, and a flood is sampled. The log has them all.";
    return [node("p", "pad faint", searched ? missing : "None so far")];
  }
  if (!searched) all.sort((a, b) => (a.result === "rescued") - (b.result === "rescued") || b.time - a.time);
  const cut = `Only the newest ${listed.size} of ${view.matching_requests.toLocaleString()} are listed. Search by id for any other.`;
  return [...shortened("requests", all, REQUESTS_AT_FIRST, request, one => openRequests.has(requestKey(one))),
    view.matching_requests > listed.size && node("p", { class: "pad faint", "data-key": "cut" }, cut)];
}

function incident(one) {
  const [began, ended, lastSeen] = [one.began, one.ended, one.last_seen].map(time => time && Date.parse(time) / 1000);
  const level = one.state !== "ongoing" ? "idle" : one.failed ? "hurt" : "warning";
  const length = {
    ended: `lasted ${span(ended - began)}`,
    ongoing: `for ${span(view.time - began)} so far`,
    unknown: `${span(lastSeen - began)} or more; its end was not seen`,
  };
  const counts = [
    `${one.rescued.toLocaleString()} rescued`, `${one.failed.toLocaleString()} failed`,
    one.gave_up && `${one.gave_up.toLocaleString()} gave up`,
    one.extra_cost && `${one.cost_is_estimate ? "about " : ""}${money(one.extra_cost)} extra`,
  ];
  return node("div", { class: `incident ${level}`, "data-key": `${one.began} ${one.provider} ${one.model}` },
    node("div", "", dateAndTime(began), faint(length[one.state])),
    node("div", "", node("strong", "", icon(level), [one.provider, one.model].filter(Boolean).join("/")), ` · ${words(one.category)}`,
      faint([`Routes: ${some(one.routes)}`, one.clients.length && `Clients: ${some(one.clients)}`].filter(Boolean).join(" · "))),
    node("div", "", counts.filter(Boolean).join(" · ")));
}

function incidents() {
  if (!view.incidents?.length) return [node("p", "pad faint", "None so far")];
  const cut = node("p", { class: "pad faint", "data-key": "cut" }, "These are the latest. For all of them, run ", node("code", "", "llm-gateway incidents"));
  return [...shortened("incidents", view.incidents, INCIDENTS_AT_FIRST, incident), view.incidents.length > INCIDENTS_AT_FIRST && cut];
}

function budget(one) {
  const share = one.used >= one.amount ? 1 : one.used / one.amount;
  const { level: known } = BUDGET_LEVELS.find(({ from }) => share >= from);
  const level = view.spend_store_failing && known === "well" ? "idle" : known;
  return node("p", { class: `budget ${level}`, "data-key": `${one.kind} ${one.name}` },
    node("strong", "", icon(level), one.name, node("span", "faint", ` ${one.kind}`)),
    node("progress", { value: share, "aria-label": "Share used" }),
    node("span", "", `${usedMoney(one.used)} of ${money(one.amount)} per ${one.per}`),
    node("span", "faint", `resets in ${span(one.seconds_left)}`));
}

function budgets() {
  if (!view.budgets.length) return [];
  const fullestFirst = [...view.budgets].sort((a, b) => b.used / b.amount - a.used / a.amount);
  return [moneyHeading("Budgets"), node("div", "card", shortened("budgets", fullestFirst, SPENDERS_AT_FIRST, budget))];
}

function month() {
  const teams = Object.entries(view.spend.month_by_team).sort(([, a], [, b]) => b - a);
  if (!teams.length && !view.spend_store_failing) return [];
  const row = ([name, cost]) => node("p", { class: "team", "data-key": `team ${name}` },
    node("span", "", name || "No team"), node("strong", "", storedMoney(cost)));
  const total = node("p", "team", node("strong", "", "In all"), node("strong", "", storedMoney(sum(teams.map(([, cost]) => cost)))));
  return [moneyHeading("Spend this month, by team"), node("div", "card", total, shortened("teams", teams, SPENDERS_AT_FIRST, row))];
}

function spender(one) {
  return node("p", { class: "spent", "data-key": `spent ${one.name}` }, node("span", "", one.name || "No client"),
    node("span", "faint", `${compact(one.input_tokens)} in, ${compact(one.output_tokens)} out`),
    one.cost ? node("strong", "", money(one.cost)) : node("span", "faint", one.is_free ? "free" : "no price"));
}

function spenders(title, all) {
  return node("div", "", node("p", "spent faint", title), shortened(title, all, SPENDERS_AT_FIRST, spender));
}

function spend() {
  const { cost, estimated_cost, failover_cost, clients, targets } = view.spend;
  if (!targets.length) return [node("p", "pad faint", "None so far")];
  const withShare = part => part ? `${money(part)} (${percent(part / cost)})` : "none";
  const figures = {
    "Cost": cost ? money(cost) : targets.every(one => one.is_free) ? "free" : "unknown", "Due to failover": withShare(sum(Object.values(failover_cost))), "Estimated": withShare(estimated_cost),
  };
  const purposes = Object.entries(failover_cost).map(([purpose, part]) => `${PURPOSES[purpose]} ${money(part)}`);
  return [
    node("div", "pad",
      node("dl", "totals", Object.entries(figures).map(([name, value]) => node("div", "", node("dt", "", name), node("dd", "", value)))),
      purposes.length && faint(`Failover: ${purposes.join(", ")}`)),
    node("div", "overview", spenders("By client", clients), spenders("By target", targets)),
  ];
}

function changes() {
  if (!view.changes.length) return [node("p", "pad faint", "None so far")];
  return shortened("changes", view.changes, CHANGES_AT_FIRST, one =>
    node("p", { class: "change", "data-key": `${one.time} ${one.model}` },
      node("span", "faint", moment(one.time)),
      node("span", "", CHANGES[one.event](one), one.times > 1 && node("span", "faint", ` (${one.times} times since ${moment(one.since)})`))));
}

const SECTIONS = { headline, summary, notices, problems, clients, routes, requests, incidents, budgets, month, spend, changes };

function show() {
  document.body.classList.toggle("stale", Boolean(outage));
  for (const [id, section] of Object.entries(SECTIONS)) update(byId(id), section());
}

async function refresh() {
  const search = byId("search").value.trim();
  const query = search ? `?${new URLSearchParams({ request: search })}` : "";
  const address = location.origin + location.pathname + query;
  if (search !== searched) history.replaceState(null, "", address);
  const headers = { "Accept": "application/json", "X-Requested-With": "status-page" };
  try {
    const reply = await fetch(address, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (reply.ok) {
      view = await reply.json();
      searched = search;
      outage = null;
    } else if (reply.status === 401) {
      outage = OUTAGES.key;
    } else {
      outage = OUTAGES.error;
    }
  } catch {
    outage = OUTAGES.gone;
  }
  show();
}

function keepRefreshing() {
  setTimeout(async () => {
    try {
      if (!document.hidden) await refresh();
    } finally {
      keepRefreshing();
    }
  }, REFRESH_MS);
}

byId("filter").addEventListener("input", show);
byId("search").addEventListener("change", refresh);
byId("routes").addEventListener("toggle", ({ target: details }) => {
  if (details.open === openRoutes.has(details.dataset.route)) return;
  if (details.open) openRoutes.add(details.dataset.route);
  else openRoutes.delete(details.dataset.route);
  show();
}, true);
byId("requests").addEventListener("toggle", ({ target: details }) => {
  const opened = view.troubled_requests.find(one => requestKey(one) === details.dataset.key);
  if (!details.open) openRequests.delete(details.dataset.key);
  else if (opened) openRequests.set(details.dataset.key, opened);
}, true);
document.addEventListener("click", ({ target: button }) => {
  const list = button.dataset.list;
  if (!list) return;
  if (!expandedLists.delete(list)) expandedLists.add(list);
  show();
});

byId("search").value = searched;
show();
if (searched) byId("search").scrollIntoView();
keepRefreshing();
