// What waits for a person: held calls, writes of unknown outcome and blocked callers.

import { get, post } from "./api.js";
import { action, date, facts, h, json, showKeyed } from "./dom.js";

export async function whatWaits() {
  const [{ approvals }, { calls }, { blocks }] = await Promise.all(["approvals", "unknown", "blocks"].map((path) => get(path)));
  return { approvals, unknown: calls, blocks };
}

const QUEUES = {
  approvals: {
    title: "Waiting for approval",
    about: "Nothing has been sent. An approval serves once, for this agent and these params.",
    paths: (id) => ({ Approve: `approvals/${id}/approve`, Deny: `approvals/${id}/deny` }),
  },
  unknown: {
    title: "Writes of unknown outcome",
    about: "These were sent, and no answer came. Find out what happened; settling lets the call be sent again.",
    paths: (id) => ({ Settle: `calls/${id}/settle` }),
  },
  blocks: {
    title: "Blocked callers",
    about: "An alert has shut these out.",
    paths: (id) => ({ "Lift the block": `blocks/${id}/lift` }),
  },
};

export function approvalsView() {
  const name = h("input", { value: localStorage.getItem("reach-name") ?? "", maxlength: 200, placeholder: "admin" });
  name.addEventListener("input", () => localStorage.setItem("reach-name", name.value));
  const lists = Object.fromEntries(Object.keys(QUEUES).map((kind) => [kind, h("div", { class: "queue" })]));

  async function refresh() {
    for (const [kind, items] of Object.entries(await whatWaits())) {
      showKeyed(lists[kind], items, (item) => item.id, (item) => card(item, QUEUES[kind].paths(item.id)));
    }
  }

  function card(item, paths) {
    const reason = h("input", { placeholder: "Reason", "aria-label": "Reason", maxlength: 2000 });
    const refusal = h("div");
    const buttons = Object.entries(paths).map(([label, path], position) => {
      const decide = async () => {
        await post(path, { by: name.value.trim() || null, reason: reason.value.trim() || null });
        await refresh();
      };
      return h("button", { class: position ? "danger" : "primary", onclick: action(refusal, decide) }, label);
    });
    const ends = item.expires_at ?? item.until;
    return h("article", { class: "card" },
      h("h2", {}, item.route ?? item.alert, h("small", {}, date(item.at))),
      facts({ Agent: item.agent, User: item.user, Id: h("code", {}, item.id), Expires: ends && date(ends) }),
      item.params && json(item.params),
      h("div", { class: "actions" }, reason, buttons),
      refusal,
    );
  }

  const sections = Object.entries(QUEUES).map(([kind, { title, about }]) =>
    h("section", {}, h("h1", {}, title), h("p", { class: "about" }, about), lists[kind]),
  );
  return { element: h("div", { class: "queues" }, h("label", { class: "signer" }, "Decide as", name), sections), refresh };
}
