// What the two forms that make a call share: whom it is made as, and params typed as JSON.

import { parseJson } from "./api.js";
import { field, h, show } from "./dom.js";

export function callerFields() {
  const [agent, user] = [h("select"), h("input")];
  const element = h("div", { class: "pair" }, field("As agent", agent), field("For user", user));
  return {
    element,
    offer: (agents) => offer(agent, agents.length ? agents : [""], "local"),
    value: () => ({ agent: agent.value || null, user: user.value.trim() || null }),
  };
}

// Keeps the choice if it is still on offer.
export function offer(select, values, nameOfNone) {
  const chosen = select.value;
  show(select, values.map((value) => h("option", { value }, value || nameOfNone)));
  if (values.includes(chosen)) select.value = chosen;
}

export function typedJson(text, what) {
  try {
    return parseJson(text.trim() || "{}");
  } catch (error) {
    throw new Error(`${what} must be JSON: ${error.message}`);
  }
}
