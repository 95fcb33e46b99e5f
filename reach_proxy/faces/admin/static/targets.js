// Each target's endpoints, breakers and latency.

import { get } from "./api.js";
import { clock, duration, h, show, status, svg } from "./dom.js";

const [WIDTH, HEIGHT, TOP, FLOOR] = [560, 120, 16, 96];

export function targetsView() {
  const element = h("div", { class: "targets" });
  const refresh = async () => {
    const { targets } = await get("targets");
    show(element, targets.length ? targets.map(card) : h("p", { class: "empty" }, "No targets are configured."));
  };
  return { element, refresh };
}

function card({ name, protocol, timeout_ms, endpoints, latency }) {
  const head = ["Endpoint", "Breaker", "Failures in a row", "In flight", "Latency"].map((title) => h("th", {}, title));
  return h("article", { class: "card" },
    h("h2", {}, name, h("small", {}, protocol, timeout_ms && `, timeout ${duration(timeout_ms)}`)),
    latency ? [legend(latency), plot(latency)] : h("p", { class: "empty" }, "No recent calls."),
    endpoints.length > 0 && h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, endpoints.map(endpointRow))),
  );
}

function endpointRow({ address, breaker, failures, in_flight, latency_ms }) {
  const cells = [h("code", {}, address || "local"), status(breaker), failures, in_flight, duration(latency_ms > 0 ? latency_ms : null)];
  return h("tr", {}, cells.map((cell) => h("td", {}, cell)));
}

const legend = ({ p50_ms, p95_ms, attempts, failed }) =>
  h("p", { class: "legend" },
    h("span", { class: "median" }, `median ${duration(p50_ms)}`),
    h("span", { class: "slowest" }, `p95 ${duration(p95_ms)}`),
    h("span", { class: "failed" }, `${failed} of ${attempts} attempts failed`),
  );

function plot({ points, since, until }) {
  const highest = Math.max(...points.map((point) => point.p95_ms ?? 0));
  const step = WIDTH / points.length;
  const line = (key, kind) => {
    const places = points.flatMap((point, at) => (point[key] == null ? [] : [[(at + 0.5) * step, FLOOR - (point[key] / (highest || 1)) * (FLOOR - TOP)]]));
    return svg("g", { class: kind }, svg("polyline", { points: places.join(" ") }), places.map(([cx, cy]) => svg("circle", { cx, cy, r: 2 })));
  };
  const failures = points.map(({ failed, attempts }, at) => {
    const height = failed && (failed / attempts) * (FLOOR - TOP);
    return failed > 0 && svg("rect", { class: "failed", x: at * step + 1, y: FLOOR - height, width: step - 2, height });
  });
  return svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Latency over time" },
    [TOP, (TOP + FLOOR) / 2, FLOOR].map((y) => svg("line", { x1: 0, x2: WIDTH, y1: y, y2: y })),
    failures,
    line("p95_ms", "slowest"),
    line("p50_ms", "median"),
    highest > 0 && svg("text", { x: 0, y: TOP - 5 }, duration(highest)),
    svg("text", { x: 0, y: HEIGHT - 8 }, clock(since)),
    svg("text", { x: WIDTH, y: HEIGHT - 8, "text-anchor": "end" }, clock(until)),
  );
}
