// One call's stages and attempts against its own time, for a record and for a probe alike.

import { duration, h, json, status, toneOf } from "./dom.js";

export function timeline(trace, totalMs) {
  const percent = (ms) => `${Math.min((100 * ms) / Math.max(totalMs, 0.001), 100)}%`;
  return h("ol", { class: "timeline" }, trace.map((event) => {
    const isAttempt = event.stage === "attempt";
    const place = { left: `min(${percent(event.at_ms)}, 100% - 6px)`, width: isAttempt ? percent(event.ms) : "" };
    return h("li", {},
      h("b", {}, event.stage),
      h("span", { class: "track" }, h("i", { class: isAttempt ? toneOf(event.outcome) : "", style: place })),
      h("time", {}, duration(event.at_ms)),
      h("span", { class: "reason" }, event.reason),
      event.request && h("pre", { class: "sent", title: "Sent" }, event.request),
      event.reply && h("pre", { class: "received", title: "Received" }, event.reply),
    );
  }));
}

export const probeReport = (probed) => [
  h("h2", {}, "Trace", status(probed.result.error?.code ?? probed.verdict), h("small", {}, duration(probed.ms))),
  timeline(probed.trace, probed.ms),
  h("h3", {}, "Result"),
  json(probed.result),
];
