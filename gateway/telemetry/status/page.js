
const REFRESH_MS = 1000;
const TIMEOUT_MS = 8000;
const ROUTES_AT_FIRST = 12;
const REQUESTS_AT_FIRST = 8;
const CHANGES_AT_FIRST = 5;
const SPENDERS_AT_FIRST = 5;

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
  invalid: { level: "idle", text: "Bad request" },
  refused: { level: "idle", text: "Refused" },
};
const WORDS = {
  auth: "key rejected", billing: "out of credit", rate_limit: "rate limited", connection: "could not connect",
  timeout: "timed out", context_overflow: "too long", stopped: "closed before it finished",
  stream_error: "the stream broke", circuit_open: "down", degraded: "too slow", probing: "being retested",
};
const BUDGET_LEVELS = [{ from: 1, level: "hurt" }, { from: 0.8, level: "warning" }, { from: 0, level: "well" }];
const PURPOSES = {
  backup: "backups", failed: "failed calls", lost_race: "hedging", test_call: "test calls", rehearsal: "rehearsals",
};
const CHANGES = {
  CircuitChanged: e => `${e.provider}/${e.model} is ${e.state === "healthy" ? "back" : words(e.state)}: ${e.reason}`,
  ConfigReloaded: () => "The priority file was applied",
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
const money = amount => amount.toLocaleString([], amount < 1
  ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const compact = count => count.toLocaleString([], { notation: "compact" });
const percent = share => share.toLocaleString([], { style: "percent" });
const ago = time => `${span(Math.max(view.time - time, 1))} ago`;
const faint = text => text && node("p", "faint", text);
const heading = text => node("div", "heading", node("h2", "", text));
const labelled = ({ level, text }) => node("span", `toned ${level}`, icon(level), text);

let view = JSON.parse(byId("first-view").textContent);
let outage = null;
let searched = ""; // what `view.troubled_requests` was asked for
const expandedLists = new Set();
const openRoutes = new Set(view.routes.length <= 3 ? view.routes.map(route => route.name) : []);
const openRequests = new Map(); // one that is being read stays, when newer ones push it off the list

function span(seconds) {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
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
  const label = expandedLists.has(list) ? "Show fewer" : `Show all ${items.length}`;
  return [...shown.map(draw), items.length > limit && node("button", { "data-key": "more", "data-list": list }, label)];
}

// Each section below is the content of the element with its id in SECTIONS.

function headline() {
  const { level, text } = outage ? { level: "hurt", text: outage.text } : view.verdict;
  document.title = `${text} · llm-gateway`;
  return [node("h1", level, icon(level), node("span", "", text)),
    outage && faint(`${outage.advice} What follows is from ${timeOfDay(view.time)}.`)];
}

function summary() {
  return [node("span", "", outage ? "Not live" : `${timeOfDay(view.time)} · ${view.requests_in_flight} in flight`)];
}

function notices() {
  const { reload_error, restart_needed, locked_out } = view.config;
  return [
    reload_error && `The last good priority file is still in use. ${reload_error}`,
    locked_out.length && `Locked out: ${locked_out.slice(0, 10).join(", ")}${locked_out.length > 10 ? ", and more" : ""}`,
    restart_needed.length && `Restart to apply: ${restart_needed.join(", ")}`,
    view.shared_state_up === 0 && "The shared store is out of reach, so this replica carries on alone",
    view.draining && "Shutting down",
  ].filter(Boolean).map(text => node("p", "card pad notice warning", node("span", "", icon("warning"), text)));
}

function problem(one) {
  const facts = {
    "Why": one.why,
    "Serving instead": one.serving_instead.length && node("strong", "", some(one.serving_instead)),
    "Routes": some(one.routes),
    "Last failed": one.last_failed && ago(one.last_failed),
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
    return [heading("What is wrong"), node("div", "card", shortened("problems", view.problems, 3, problem))];
  }
  const targets = view.routes.flatMap(route => route.targets);
  const providers = [...new Set(targets.map(target => target.provider))];
  const backedUp = view.routes.filter(route => route.targets.filter(one => one.state !== "disabled").length > 1);
  const rehearsed = targets.filter(one => one.is_backup && one.coverage);
  const complete = rehearsed.filter(one => one.coverage.share === 1);
  return [heading("Providers"), node("div", "card", node("div", "pad",
    node("h3", "", icon("well"), "No provider is in trouble"),
    node("p", "chain spaced", providers.map(name => node("span", "chip", name))),
    faint(`Routes with a backup: ${backedUp.length} of ${view.routes.length}`),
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
  const refused = Object.entries(view.refused_last_minute).map(([code, count]) => `${count} ${words(code)}`);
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
  ];
  const calls = sum(Object.values(one.last_minute));
  const failed = calls - one.last_minute.answered;
  return node("div", "target",
    node("div", "", node("strong", "", `${one.place}. ${one.provider} `),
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
  const { level, text } = one.verdict;
  const isOpen = openRoutes.has(one.name);
  return node("details", { class: "route", "data-key": `route ${one.name}`, "data-route": one.name, ...isOpen && { open: "" } },
    node("summary", "", node("strong", "", icon(level), one.name),
      node("span", level === "well" ? "faint" : `toned ${level}`, text),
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

const requestKey = one => `${one.time} ${one.id}`;

function request(one) {
  const outcome = one.result === "rescued" ? `answered by ${one.served_by}` : words(one.reason);
  const caller = [`HTTP ${one.status}`, one.client && `client ${one.client}`, one.agent && `agent ${one.agent}`];
  const isOpen = openRequests.has(requestKey(one)) || one.id === searched;
  return node("details", { class: "request", "data-key": requestKey(one), ...isOpen && { open: "" } },
    node("summary", "", node("span", "faint", timeOfDay(one.time)), labelled(RESULTS[one.result]),
      node("span", "", [one.route, outcome].filter(Boolean).join(" · ")), node("code", "faint", one.id)),
    node("div", "inside", one.attempts.map(attempt), faint(caller.filter(Boolean).join(" · "))));
}

function requests() {
  const listed = new Map(view.troubled_requests.map(one => [requestKey(one), one]));
  const all = [...new Map([...listed, ...searched ? [] : openRequests]).values()];
  if (!all.length) {
    const missing = "Not found. Requests that went well are not kept here, and a flood is sampled. The log has them all.";
    return [node("p", "pad faint", searched ? missing : "None so far")];
  }
  all.sort((a, b) => (a.result === "rescued") - (b.result === "rescued") || b.time - a.time);
  return shortened("requests", all, REQUESTS_AT_FIRST, request, one => openRequests.has(requestKey(one)));
}

function budget(one) {
  const share = one.used >= one.amount ? 1 : one.used / one.amount;
  const { level } = BUDGET_LEVELS.find(({ from }) => share >= from);
  return node("p", { class: `budget ${level}`, "data-key": `${one.kind} ${one.name}` },
    node("strong", "", icon(level), one.name, node("span", "faint", ` ${one.kind}`)),
    node("progress", { value: share, "aria-label": "Share used" }),
    node("span", "", `${money(one.used)} of ${money(one.amount)} per ${one.per}`),
    node("span", "faint", `resets in ${span(one.seconds_left)}`));
}

function budgets() {
  if (!view.budgets.length) return [];
  const fullestFirst = [...view.budgets].sort((a, b) => b.used / b.amount - a.used / a.amount);
  return [heading("Budgets"), node("div", "card", shortened("budgets", fullestFirst, SPENDERS_AT_FIRST, budget))];
}

function spender(one) {
  return node("p", { class: "spent", "data-key": `spent ${one.name}` }, node("span", "", one.name || "No client"),
    node("span", "faint", `${compact(one.input_tokens)} in, ${compact(one.output_tokens)} out`),
    one.cost ? node("strong", "", money(one.cost)) : node("span", "faint", "no price"));
}

function spenders(title, all) {
  return node("div", "", node("p", "spent faint", title), shortened(title, all, SPENDERS_AT_FIRST, spender));
}

function spend() {
  const { cost, estimated_cost, failover_cost, clients, targets } = view.spend;
  if (!targets.length) return [node("p", "pad faint", "None so far")];
  const withShare = part => part ? `${money(part)} (${percent(part / cost)})` : "0";
  const figures = {
    "Cost": money(cost), "Due to failover": withShare(sum(Object.values(failover_cost))), "Estimated": withShare(estimated_cost),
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
      node("span", "faint", timeOfDay(one.time)), node("span", "", CHANGES[one.event](one))));
}

const SECTIONS = { headline, summary, notices, problems, clients, routes, requests, budgets, spend, changes };

function show() {
  document.body.classList.toggle("stale", Boolean(outage));
  for (const [id, section] of Object.entries(SECTIONS)) update(byId(id), section());
}

async function refresh() {
  const search = byId("search").value.trim();
  const query = search ? `?${new URLSearchParams({ request: search })}` : "";
  const headers = { "Accept": "application/json", "X-Requested-With": "status-page" };
  try {
    const reply = await fetch(location.origin + location.pathname + query, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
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

show();
keepRefreshing();
