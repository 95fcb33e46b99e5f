// Signs in, shows the view that the address names, and keeps it fresh.

import { token } from "./api.js";
import { approvalsView, whatWaits } from "./approvals.js";
import { callsView } from "./calls.js";
import { field, h, show } from "./dom.js";
import { editorView } from "./editor.js";
import { targetsView } from "./targets.js";
import { tryView } from "./try.js";

const VIEWS = { calls: callsView, approvals: approvalsView, targets: targetsView, try: tryView, editor: editorView };
const REFRESH_MS = 1000;
const REFRESHES_PER_COUNT = 3;

const [main, nav, notice, waiting] = ["main", "nav", "#notice", "#waiting"].map((each) => document.querySelector(each));
const made = new Map();
let current = null;

function tell(message) {
  notice.textContent = message ?? "";
  notice.hidden = !message;
}

async function guarded(work) {
  try {
    await work();
    tell(null);
  } catch (error) {
    if (error.status === 401) signOut("That is not the admin token.");
    else tell(error.message);
  }
}

function signOut(message) {
  token.forget();
  made.clear();
  current = null;
  nav.hidden = true;
  tell(message);
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    navigate();
  };
  const hint = "The value of admin.token. It is kept only while this tab is open.";
  const button = h("button", { class: "primary" }, "Open the console");
  show(main, h("form", { class: "card sign-in", onsubmit }, field("Admin token", input, hint), button));
  input.focus();
}

function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  // In a query "+" would be a space, and tokens in base64 have it.
  token.set(new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token"));
  history.replaceState(null, "", location.pathname);
}

async function navigate() {
  takeTokenFromAddress();
  if (!token.get()) return signOut();
  const [asked, argument] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(VIEWS, asked) ? asked : "calls";
  if (!made.has(name)) made.set(name, VIEWS[name]());
  if (current !== made.get(name)) show(main, (current = made.get(name)).element);
  nav.hidden = false;
  for (const link of nav.querySelectorAll("a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  await guarded(() => Promise.all([current.open?.(argument), current.refresh?.(), countWaiting()]));
}

async function countWaiting() {
  const count = Object.values(await whatWaits()).flat().length;
  waiting.textContent = count;
  waiting.hidden = !count;
}

async function keepFresh(round = 1) {
  if (current && !document.hidden) {
    await guarded(() => Promise.all([current.refresh?.(), round % REFRESHES_PER_COUNT === 0 && countWaiting()]));
  }
  setTimeout(keepFresh, REFRESH_MS, round + 1);
}

document.querySelector("#sign-out").addEventListener("click", () => signOut());
addEventListener("hashchange", navigate);
await navigate();
setTimeout(keepFresh, REFRESH_MS);
