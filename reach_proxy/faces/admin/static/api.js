// The admin API, and the token that it needs. The token lives only as long as the tab.

const TOKEN = "reach-admin-token";

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// An approver must see the amount that will be sent, and a double cannot hold every one.
class ExactNumber extends Number {
  #source;
  constructor(source) {
    super(source);
    this.#source = source;
  }
  toJSON() {
    return JSON.rawJSON(this.#source);
  }
}

export function parseJson(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && context.source !== String(value) ? new ExactNumber(context.source) : value,
  );
}

async function request(path, options) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(token.get()));
  const headers = { Authorization: `Bearer ${bytes}`, "Content-Type": "application/json" };
  const reply = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
    throw new ApiError(0, "The gateway does not answer.");
  });
  const text = await reply.text();
  if (reply.ok) return parseJson(text);
  const isJson = reply.headers.get("Content-Type")?.includes("json");
  throw new ApiError(reply.status, isJson ? JSON.parse(text).error.message : text);
}

export function get(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return request(given.size ? `${path}?${given}` : path);
}

export const post = (path, body) => request(path, { method: "POST", body: JSON.stringify(body) });
