// Builds elements. A string only ever becomes a text node, so nothing that an agent or target wrote can be markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return show(element, children);
}

export function show(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Keeps the elements of items that stay, so that a refresh takes away no focus, selection or half-typed text.
export function showKeyed(container, items, keyOf, render) {
  const present = new Map([...container.children].map((child) => [child.dataset.key, child]));
  const wanted = new Set(items.map((item) => String(keyOf(item))));
  for (const [key, child] of present) if (!wanted.has(key)) child.remove();
  items.forEach((item, position) => {
    const key = String(keyOf(item));
    const element = present.get(key) ?? render(item);
    element.dataset.key = key;
    if (container.children[position] !== element) container.insertBefore(element, container.children[position] ?? null);
  });
}

export const field = (label, control, hint) => h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));

export const options = (values) => values.map((value) => h("option", { value }, value));

export const pill = (text, tone) => h("span", { class: `pill ${tone}` }, text);

export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value != null && value !== "");
  return h("dl", {}, given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

// Invisible characters, such as those that reverse the text after them, are spelled out.
export function json(value) {
  const spelled = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  return h("pre", {}, JSON.stringify(value, null, 2).replace(/\p{Cf}/gu, spelled));
}

export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");

export const date = (seconds) => new Date(seconds * 1000).toLocaleString("sv");

export function duration(ms) {
  if (ms == null) return "–";
  if (ms >= 1000) return `${(ms / 1000).toFixed(ms < 10_000 ? 2 : 0)} s`;
  return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}

const TONES = {
  good: ["ok", "first try", "approved", "closed", "read", "settled", "unblocked"],
  warn: ["fallback", "retried", "stale", "approval_required", "confirm_required", "overtaken", "half_open", "held", "write"],
  info: ["cached", "replayed", "not sent", "cancelled", "received", "routed", "invoking", "running"],
};

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "bad";

export const status = (word) => pill(word, toneOf(word));

// Runs what a button starts, once at a time, and shows a refusal in `place`.
export function action(place, work) {
  return async (event) => {
    event.preventDefault();
    // The second half of a double click could land on the approval that has moved up in place of the first.
    if (event.detail > 1) return;
    const button = event.submitter ?? event.currentTarget;
    button.disabled = true;
    try {
      await work(button);
    } catch (error) {
      show(place, h("p", { class: "problem", role: "alert" }, error.message));
    } finally {
      button.disabled = false;
    }
  };
}
