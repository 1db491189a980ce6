// Answers wait in localStorage until the server has stored them, or their reader discards them. They are sent in order.
// Each has its own key, so that tabs do not overwrite each other, and a request id, so that a repeat is harmless.

import { call, loggedOut, reason, unreachable } from "./api.js";

const RETRY_MS = 1500;
const GONE = "The item is no longer assigned to you.";

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const requestId = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((n) => n.toString(16).padStart(2, "0")).join("");
// What an entry is about: an item, or a place in its photo. The last word on it replaces any earlier one.
const subjectOf = ({ url, body }) => `${url} ${body.x} ${body.y}`;
// Two tabs must not send at once. Browsers offer locks only over HTTPS and on this computer.
const alone = (name, work) => (navigator.locks ? navigator.locks.request(name, work) : work());

/** It fires `change` whenever its entries change, and `refusal` when the server turns one down. */
export class Outbox extends EventTarget {
  problem = ""; // why nothing can be sent just now
  #sending = null;

  constructor(prefix, { storage = localStorage, send = call, retryMs = RETRY_MS } = {}) {
    super();
    Object.assign(this, { prefix, storage, send, retryMs });
  }

  /** Oldest first. Each is {key, url, body, round}, with a `refusal` if the server has turned it down. */
  get entries() {
    const keys = Object.keys(this.storage).filter((key) => key.startsWith(this.prefix));
    return keys.sort().map((key) => ({ ...JSON.parse(this.storage.getItem(key)), key }));
  }

  get pending() {
    return this.entries.filter(({ refusal }) => !refusal);
  }

  get refused() {
    return this.entries.filter(({ refusal }) => refusal);
  }

  add(url, body, round) {
    const earlier = this.entries;
    const entry = { url, body: { ...body, request_id: requestId() }, round };
    const stamp = Math.max(Date.now(), ...earlier.map((other) => (other.stamp ?? 0) + 1));
    this.#keep({ ...entry, stamp, key: `${this.prefix}sent:${stamp}:${entry.body.request_id}` });
    this.discard(earlier.filter((other) => subjectOf(other) === subjectOf(entry)));
    this.flush();
  }

  discard(entries) {
    for (const { key } of entries) this.storage.removeItem(key);
    this.dispatchEvent(new Event("change"));
  }

  /** Sends what is pending. Resolves when each entry is stored or refused, however long the server is away. */
  flush() {
    this.#sending ??= this.#sendAll().finally(() => (this.#sending = null));
    return this.#sending;
  }

  /** Tries the refused ones again too, since their round may have been reopened. */
  retry() {
    for (const entry of this.refused) this.#keep({ ...entry, refusal: "" });
    return this.flush();
  }

  #keep({ key, ...entry }) {
    this.storage.setItem(key, JSON.stringify(entry));
  }

  async #sendAll() {
    await null; // so that an entry added right after this call is seen
    while (this.pending.length) {
      await alone(this.prefix, () => this.#sendFirst());
      this.dispatchEvent(new Event("change"));
      if (this.problem) await pause(this.retryMs);
    }
    this.problem = "";
  }

  async #sendFirst() {
    const [entry] = this.pending;
    if (!entry) return; // another tab has sent it
    const reply = await this.send(entry.url, entry.body);
    this.problem = unreachable(reply) || loggedOut(reply) ? reason(reply) : "";
    if (reply.ok) {
      this.storage.removeItem(entry.key);
    } else if (!this.problem && this.storage.getItem(entry.key)) {
      this.#keep({ ...entry, refusal: reply.status === 404 ? GONE : reason(reply) });
      this.dispatchEvent(new Event("refusal"));
    }
  }
}
