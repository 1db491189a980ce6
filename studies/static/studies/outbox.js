// Answers wait in localStorage until the server has them, and are sent in order.
// Each has its own key, so that tabs do not overwrite each other, and a request id, so that a repeat is harmless.

import { call, loggedOut, reason, unreachable } from "./api.js";

const RETRY_MS = 1500;

const requestId = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((n) => n.toString(16).padStart(2, "0")).join("");

export class Outbox {
  problem = "";
  refusals = [];
  #setAside = new Set();
  #sending = null;
  #lastStamp = 0;

  constructor(prefix, onChange, onRefusal) {
    Object.assign(this, { prefix, onChange, onRefusal });
  }

  get keys() {
    return Object.keys(localStorage)
      .filter((key) => key.startsWith(this.prefix) && !this.#setAside.has(key))
      .sort();
  }

  add(url, body) {
    for (const key of this.#setAside) {
      if (JSON.parse(localStorage.getItem(key))?.url === url) localStorage.removeItem(key); // this answer replaces it
    }
    const request_id = requestId();
    this.#lastStamp = Math.max(Date.now(), this.#lastStamp + 1);
    localStorage.setItem(
      `${this.prefix}${this.#lastStamp}:${request_id}`,
      JSON.stringify({ url, body: { ...body, request_id } }),
    );
    this.flush();
    this.onChange();
  }

  /** Resolves when nothing is left to send. */
  flush() {
    return (this.#sending ??= this.#sendAll().finally(() => (this.#sending = null)));
  }

  async #sendAll() {
    for (let key; (key = this.keys[0]);) {
      const entry = JSON.parse(localStorage.getItem(key));
      if (!entry) continue; // another tab has sent it
      const reply = await call(entry.url, entry.body);
      this.problem = unreachable(reply) || loggedOut(reply) ? reason(reply) : "";
      if (reply.ok || (!this.problem && (entry.refused || reply.status === 409))) {
        localStorage.removeItem(key);
      } else if (!this.problem) {
        // Perhaps someone else is logged in just now, so it gets one more try when the page is next opened.
        localStorage.setItem(key, JSON.stringify({ ...entry, refused: true }));
        this.#setAside.add(key);
      }
      if (!reply.ok && !this.problem) {
        this.refusals.push(reply.status === 404 ? "The item is no longer assigned to you." : reason(reply));
        this.onRefusal();
      }
      this.onChange();
      if (this.problem) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    this.problem = "";
  }
}
