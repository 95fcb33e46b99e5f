// Checks and probes a draft of a route, and gives back the YAML to commit. The running table never changes.

import { get, post } from "./api.js";
import { action, field, h, show, status } from "./dom.js";
import { probeReport } from "./timeline.js";
import { callerFields, offer, typedJson } from "./trial.js";

const template = (target) => `id: new_route
description: What a model reads when it chooses a tool.
params:
  required: [id]
  properties:
    id: {type: string}
target: ${target}
request:
  method: GET
  path: /things/{id}
`;

export function editorView() {
  const report = h("section", { class: "card" }, h("p", { class: "empty" }, "A draft runs beside the gateway's routes and changes none of them."));
  const start = h("select", { onchange: action(report, startFrom) });
  const draft = h("textarea", { rows: 20, spellcheck: "false", wrap: "off" });
  const params = h("textarea", { rows: 2, spellcheck: "false", placeholder: '{"id": "42"}' });
  const caller = callerFields();

  async function startFrom() {
    if (!start.value) {
      draft.value = template((await get("targets")).targets[0]?.name ?? "my_target");
      return;
    }
    const { yaml } = await get(`routes/${encodeURIComponent(start.value)}`);
    if (!yaml) throw new Error(`No file spells ${start.value} out. Change an exposed operation under its target's overrides.`);
    draft.value = yaml;
  }

  const button = (label, send, kind) => {
    const run = async () => {
      const request = send && { params: typedJson(params.value, "The params"), ...caller.value() };
      show(report, verdict(await post("drafts", { yaml: draft.value, request, send })));
    };
    return h("button", { class: kind, onclick: action(report, run) }, label);
  };

  async function open() {
    const { routes, agents } = await get("routes");
    offer(start, ["", ...routes.map(({ id }) => id)], "a new route");
    caller.offer(agents);
    if (!draft.value) await startFrom();
  }

  const form = h("section", { class: "card" },
    field("Start from", start), field("Draft", draft), field("Params to probe with, as JSON", params), caller.element,
    h("div", { class: "actions" }, button("Check", null, "primary"), button("Dry run", "nothing"), button("Send, if it is a read", "reads")),
  );
  return { element: h("div", { class: "split even" }, form, report), open };
}

function verdict({ ok, errors, warnings, routes, yaml, probe }) {
  if (!ok) return [h("h2", {}, "The draft has mistakes"), errors.map((error) => h("p", { class: "problem" }, error))];
  const file = `data:application/yaml;charset=utf-8,${encodeURIComponent(yaml)}`;
  return [
    h("h2", {}, "The draft is sound"),
    routes.map(({ id, effect, plan }) => h("p", { class: "about" }, status(effect), ` ${id}: ${plan}`)),
    warnings.map((warning) => h("p", { class: "message" }, warning)),
    probe && probeReport(probe),
    h("h3", {}, "YAML to commit", h("a", { href: file, download: `${routes[0].id}.yaml` }, "Download")),
    h("pre", { class: "yaml" }, yaml),
  ];
}
