// Calls as they run and end, their sums by agent, and one call in detail.

import { get } from "./api.js";
import { clock, date, duration, facts, h, json, show, showKeyed, status } from "./dom.js";
import { timeline } from "./timeline.js";

const FILTERS = { agent: "Agent", user: "User", route: "Route", session_id: "Session", code: "Code" };
const COLUMNS = ["Time", "Agent", "Route", "Target", "Outcome", "Took"];
const USAGE_EVERY_MS = 5000;
const MOST_TILES = 4;

export function callsView() {
  const [running, ended] = [h("tbody"), h("tbody")];
  const usage = h("div", { class: "tiles" });
  const remark = h("p", { class: "empty" });
  const trouble = h("p", { class: "problem", hidden: true });
  const detail = h("aside", { class: "card detail" }, h("p", { class: "empty" }, "Choose a call to see its timeline."));
  const live = h("input", { type: "checkbox", checked: true });
  const inputs = Object.entries(FILTERS).map(([name, label]) => h("input", { name, placeholder: label, "aria-label": label }));
  const filters = h("form", { class: "filters", oninput: () => load().catch(reportError) }, inputs, h("label", {}, live, "Live"));
  const table = h("table", {}, h("thead", {}, h("tr", {}, COLUMNS.map((name) => h("th", {}, name)))), running, ended);
  let chosen = null;
  let loads = 0;
  let usageDue = 0;

  async function load() {
    const wanted = Object.fromEntries(inputs.map((input) => [input.name, input.value.trim()]));
    const turn = ++loads;
    const [record, now] = await Promise.all([get("calls", wanted), get("running")]);
    if (turn !== loads) return;
    const onRecord = new Set(record.calls.map((call) => call.id));
    const matches = (call) => Object.entries(wanted).every(([name, value]) => !value || call[name] === value);
    show(running, now.calls.filter((call) => matches(call) && !onRecord.has(call.id)).slice(0, 10).map(runningRow));
    showKeyed(ended, record.calls, (call) => call.id, endedRow);
    remark.textContent = record.before ? "The latest 100. Narrow the filters, or use reach calls, for more." : "No such calls yet.";
    remark.hidden = record.calls.length > 0 && !record.before;
    const { problem, lost } = record.trail;
    trouble.textContent = `${problem ? `The record cannot be written: ${problem}. ` : ""}${lost} records have been lost.`;
    trouble.hidden = !problem && !lost;
    if (!chosen && record.calls.length) choose(record.calls.find((call) => call.attempts.length > 1) ?? record.calls[0]);
    markChosen();
  }

  async function loadUsage() {
    const began = Date.now();
    if (began < usageDue && usage.children.length) return;
    show(usage, (await get("usage", { since: "1h" })).agents.slice(0, MOST_TILES).map(tile));
    // On a busy gateway the sums take long, and an open console must not cost it much.
    usageDue = Date.now() + Math.max(USAGE_EVERY_MS, 50 * (Date.now() - began));
  }

  function choose(call) {
    chosen = call.id;
    show(detail, callDetail(call));
    markChosen();
  }

  function markChosen() {
    for (const row of ended.children) row.classList.toggle("chosen", row.dataset.key === chosen);
  }

  const list = h("section", { class: "card list" }, filters, trouble, table, remark);
  return {
    element: h("div", {}, usage, h("div", { class: "split" }, list, detail)),
    open: async (id) => id && choose(await get(`calls/${encodeURIComponent(id)}`)),
    refresh: () => live.checked && Promise.all([load(), loadUsage()]),
  };
}

function tile({ agent, calls, failed, ms, cost }) {
  const parts = [`${failed} failed`, `${duration(ms / calls)} each`, cost > 0 && `cost ${JSON.stringify(cost)}`];
  return h("div", { class: "card tile" },
    h("span", {}, agent ?? "not identified"),
    h("strong", {}, calls.toLocaleString("en"), h("small", {}, calls === 1 ? " call" : " calls", " in the last hour")),
    h("small", {}, parts.filter(Boolean).join(" · ")),
  );
}

const outcomeOf = (call) => (call.code === "ok" && call.verdict !== "first try" ? call.verdict : call.code);

function cells(call, time, outcome) {
  const who = [call.agent ?? "–", call.user && h("small", {}, ` ${call.user}`)];
  const took = call.face === "admin" ? "" : duration(call.ms);
  return [time, who, call.route ?? "–", call.target ?? "–", status(outcome), took].map((cell) => h("td", {}, cell));
}

const runningRow = (call) => h("tr", { class: "running" }, cells(call, clock(call.at), call.state));

function endedRow(call) {
  const link = h("a", { href: `#calls/${call.id}`, title: date(call.at) }, clock(call.at));
  return h("tr", { onclick: () => (location.hash = link.hash) }, cells(call, link, outcomeOf(call)));
}

function callDetail(call) {
  const states = call.states.map(({ state, at_ms }) => h("li", {}, state, h("small", {}, duration(at_ms))));
  return [
    h("h2", {}, call.route ?? "No route", status(outcomeOf(call)), h("small", {}, date(call.at))),
    call.message && h("p", { class: "message" }, call.message),
    facts({
      Call: h("code", {}, call.id),
      Caller: [call.agent ?? "not identified", call.user && ` for ${call.user}`, ` through ${call.face}`],
      Session: call.session_id,
      Asked: call.text,
      Routed: call.why,
      Dropped: call.dropped.join(", "),
      Cost: call.cost && JSON.stringify(call.cost),
    }),
    !call.detailed && h("p", { class: "empty" }, "Only the summary of this call is still kept."),
    call.trace.length > 0 && [h("ol", { class: "states" }, states), timeline(call.trace, call.ms)],
    call.params && [h("h3", {}, "Params"), json(call.params)],
  ];
}
