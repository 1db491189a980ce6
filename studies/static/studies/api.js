// Calls to the API with the browser's session.

export const byId = (id) => document.getElementById(id);

// Read anew for each request, since logging in again changes it.
export const csrfToken = () => document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";

/** Resolves to {ok, status, data}. Status 0 means that the server did not answer. */
export async function call(url, body) {
  const headers = { "Content-Type": "application/json", "X-CSRFToken": csrfToken() };
  const request = body === undefined ? {} : { method: "POST", headers, body: JSON.stringify(body) };
  try {
    const response = await fetch(url, { ...request, signal: AbortSignal.timeout(30000) });
    const data = response.headers.get("Content-Type")?.includes("json") ? await response.json() : {};
    return { ok: response.ok, status: response.status, data };
  } catch {
    return { ok: false, status: 0, data: {} };
  }
}

export const loggedOut = ({ status, data }) => status === 401 || (status === 403 && /^CSRF/.test(data.detail));
export const unreachable = ({ status }) => status === 0 || status >= 500;

export function reason(reply) {
  if (loggedOut(reply)) return "Your login has expired. Log in again in another tab.";
  return unreachable(reply) ? "The server cannot be reached." : (reply.data.detail ?? "The server refused this.");
}
