// A reader's items. They are fetched ahead and answers are sent behind, so a key press waits for nothing.

import { call, reason } from "./api.js";

const REFILL_BELOW = 16;
const RETRY_MS = 2000;
const CHECK_MS = 20000; // work can be moved away, or its image erased, while the page is open

export class WorkQueue {
  items = [];
  history = []; // {item} for an answer, {item, place} for an added cyst
  state = { done: 0, total: 0, problem: "", finished: false };
  #known = new Set();
  #steps = 0;
  #refilling = null;

  constructor(setup, outbox, onChange) {
    Object.assign(this, { setup, outbox, onChange });
    setInterval(() => document.hidden || this.refill(), CHECK_MS);
  }

  answer(answers, seconds) {
    const item = Object.assign(this.items.shift(), { answers });
    this.#send(this.setup.answerUrl, item, { answers, seconds });
    this.history.push({ item });
    this.state.done += 1;
    if (this.items.length < REFILL_BELOW) this.refill();
  }

  addCyst(item, place) {
    this.#send(this.setup.cystUrl, item, place);
    this.history.push({ item, place });
    this.settle();
  }

  undo() {
    const { item, place } = this.history.pop() ?? {};
    if (!item) return;
    this.#send(
      ...(place
        ? [this.setup.cystUrl, item, { ...place, undo: true }]
        : [this.setup.answerUrl, item, { answers: null }]),
    );
    if (place || item.clicked) return void this.settle();
    this.items.unshift(item);
    Object.assign(this.state, { done: this.state.done - 1, finished: false });
  }

  #send(url, item, body) {
    this.#steps += 1;
    this.outbox.add(url.replace("TOKEN", item.token), body);
  }

  /** Resolves to the server's queue, as it is once all is sent. */
  async settle() {
    await this.outbox.flush();
    await this.#refilling;
    return this.refill();
  }

  refill() {
    return (this.#refilling ??= this.#fetch().then((data) => {
      this.#refilling = null;
      this.onChange();
      if (!this.items.length && !this.state.finished) setTimeout(() => this.refill(), data ? 0 : RETRY_MS);
      return data;
    }));
  }

  async #fetch() {
    const first = !this.#known.size && !this.history.length;
    if (first || !this.items.length) await this.outbox.flush();
    const [steps, settled] = [this.#steps, !this.outbox.keys.length];
    const reply = await call(this.setup.queueUrl);
    this.state.problem = reply.ok ? "" : reason(reply);
    if (reply.status === 404) this.#take({ items: [], previous: [], done: 0, total: 0, closed: true }, true);
    if (!reply.ok) return null;
    if (reply.data.form_revision !== this.setup.revision) location.reload();
    if (first) this.history.push(...reply.data.previous.map((item) => ({ item })));
    this.#take(reply.data, settled && steps === this.#steps);
    return reply.data;
  }

  /** With nothing in flight the server's list is the truth: what it lacks is gone, and what it has is open. */
  #take({ items, previous, done, ...about }, isCurrent) {
    const held = new Map(this.items.map((item) => [item.token, item]));
    if (isCurrent) {
      const listed = new Map(items.map((item) => [item.token, item]));
      this.items = this.items.filter(({ token }) => listed.has(token));
      for (const item of this.items) item.answered_places = listed.get(item.token).answered_places;
      if (!previous.length) this.history = this.history.filter(({ place }) => place && items.length); // a new arm has begun
    }
    this.items.push(...items.filter(({ token }) => (isCurrent ? !held.has(token) : !this.#known.has(token))));
    for (const { token } of [...items, ...previous]) this.#known.add(token);
    Object.assign(this.state, about, { finished: isCurrent && !this.items.length }, isCurrent && { done });
  }
}
