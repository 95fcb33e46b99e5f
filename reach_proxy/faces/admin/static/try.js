// A form, made from a tool's schema, that calls it and shows the trace.

import { get, post } from "./api.js";
import { action, field, h, options, show, status } from "./dom.js";
import { probeReport } from "./timeline.js";
import { callerFields, offer, typedJson } from "./trial.js";

export function tryView() {
  const report = h("section", { class: "card" }, h("p", { class: "empty" }, "The trace of the call appears here."));
  const tools = h("select", { onchange: action(report, choose) });
  const [about, params] = [h("p", { class: "about" }), h("div")];
  const caller = callerFields();
  const send = h("button", { class: "primary", type: "button", onclick: action(report, () => call(true)) }, "Send");
  let route = null;
  let readParams = null;

  async function choose() {
    route = await get(`routes/${encodeURIComponent(tools.value)}`);
    show(about, status(route.effect), " ", route.tool.description);
    send.textContent = route.effect === "read" ? "Send" : "Send this write";
    send.className = route.effect === "read" ? "primary" : "danger";
    readParams = paramFields(params, route.tool.inputSchema);
  }

  async function call(sends) {
    const request = { tool: route.id, params: readParams(), ...caller.value() };
    const allowed = route.effect === "read" ? "reads" : "anything";
    show(report, probeReport(await post("probe", { request, send: sends ? allowed : "nothing" })));
  }

  async function open() {
    const { routes, agents } = await get("routes");
    offer(tools, routes.map(({ id }) => id));
    caller.offer(agents);
    if (tools.value && tools.value !== route?.id) await choose();
  }

  // Enter in a field rehearses; only a click sends.
  const form = h("form", { class: "card", onsubmit: action(report, () => call(false)) },
    field("Tool", tools), about, params, caller.element,
    h("div", { class: "actions" }, h("button", {}, "Dry run"), send),
  );
  return { element: h("div", { class: "split narrow" }, form, report), open };
}

// Scalars go as the text that was typed: the gateway converts them by the schema, without loss.
function paramFields(place, { properties = {}, required = [], additionalProperties }) {
  const controls = Object.entries(properties).map(([name, schema]) => [name, schema, controlFor(schema)]);
  const others = (!controls.length || additionalProperties === true) && h("textarea", { rows: 3, placeholder: "{}" });
  show(place,
    controls.map(([name, schema, control]) => field(required.includes(name) ? `${name} *` : name, control, schema.description)),
    others && field("Other params, as JSON", others),
  );
  return () => {
    const filled = controls.filter(([, , control]) => control.value !== "");
    const read = ([name, , control]) => [name, control.matches("textarea") ? typedJson(control.value, name) : control.value];
    return { ...(others && typedJson(others.value, "The other params")), ...Object.fromEntries(filled.map(read)) };
  };
}

function controlFor(schema) {
  const types = [schema.type].flat();
  const choices = schema.enum ?? (types.includes("boolean") ? [true, false] : null);
  if (choices) return h("select", {}, options(["", ...choices.map(String)]));
  if (schema.$ref || types.includes("object") || types.includes("array")) {
    return h("textarea", { rows: 3, placeholder: types.includes("array") ? "[]" : "{}" });
  }
  return h("input", { placeholder: schema.default ?? schema.pattern ?? types.join(" or ") });
}
