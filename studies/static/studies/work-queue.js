// A reader's items. They are fetched ahead and answers are sent behind, so a key press waits for nothing.

import { call, reason } from "./api.js";

const REFILL_BELOW = 16;
const RETRY_MS = 2000;
const NOTHING = { items: [], previous: [], done: 0, total: 0, closed: true, can_finish: false };

export class WorkQueue {
  items = []; // the first is on the screen
  history = []; // {item} for an answer, {item, place} for an added cyst
  state = { done: 0, total: 0, problem: "", finished: false };
  #known = new Set(); // the tokens of all items that have been fetched
  #steps = 0; // counts what the reader does, to tell a list that is out of date
  #refilling = null;

  constructor(setup, outbox, onChange, send = call) {
    Object.assign(this, { setup, outbox, onChange, send });
  }

  answer(answers, seconds) {
    const item = Object.assign(this.items.shift(), { answers });
    this.#post(this.setup.answerUrl, item, { answers, seconds, given_at: new Date() });
    this.history.push({ item });
    this.state.done += 1;
    if (this.items.length < REFILL_BELOW) this.refill();
  }

  addCyst(item, place) {
    this.#post(this.setup.cystUrl, item, place);
    this.history.push({ item, place });
    this.settle();
  }

  undo() {
    const { item, place } = this.history.pop() ?? {};
    if (!item) return;
    if (place) this.#post(this.setup.cystUrl, item, { ...place, undo: true });
    else this.#post(this.setup.answerUrl, item, { answers: null, given_at: new Date() });
    if (place || item.clicked) {
      this.settle();
    } else {
      item.isUndone = true;
      this.items = [item, ...this.items.filter(({ token }) => token !== item.token)];
      Object.assign(this.state, { done: this.state.done - 1, finished: false, can_finish: false });
    }
  }

  /** Ends the part of a round with several arms. Resolves to why that failed, or to nothing. */
  async finishPart() {
    const reply = await this.send(this.setup.finishUrl, { part: this.state.part });
    await this.settle();
    return reply.ok ? "" : reason(reply);
  }

  /** Resolves to the server's queue, as it is once all is sent. */
  async settle() {
    await this.outbox.flush();
    await this.#refilling;
    return this.refill();
  }

  refill() {
    this.#refilling ??= this.#fetch().then((data) => {
      this.#refilling = null;
      this.onChange();
      if (!this.items.length && !this.state.finished) setTimeout(() => this.refill(), data ? 0 : RETRY_MS);
      return data;
    });
    return this.#refilling;
  }

  #post(url, item, body) {
    this.#steps += 1;
    this.outbox.add(url.replace("TOKEN", item.token), body, this.setup.round);
  }

  async #fetch() {
    if (!this.items.length) await this.outbox.flush();
    const stepsBefore = this.#steps;
    const wasAllSent = !this.outbox.pending.length;
    const reply = await this.send(this.setup.queueUrl);
    this.state.problem = reply.ok ? "" : reason(reply);
    if (reply.status === 404) this.#replaceWith(NOTHING);
    if (!reply.ok) return null;
    if (reply.data.form_revision !== this.setup.revision) location.reload();
    if (wasAllSent && stepsBefore === this.#steps) this.#replaceWith(reply.data);
    else this.items.push(...reply.data.items.filter(({ token }) => !this.#known.has(token)));
    for (const { token } of [...reply.data.items, ...reply.data.previous]) this.#known.add(token);
    return reply.data;
  }

  /** With nothing in flight the server's list is the truth: what it lacks is gone, and what it has is open. */
  #replaceWith({ items, previous, ...state }) {
    const listed = new Map(items.map((item) => [item.token, item]));
    const held = this.items.filter(({ token }) => listed.has(token));
    for (const item of held) {
      item.answered_places = listed.get(item.token).answered_places;
      listed.delete(item.token);
    }
    this.items = [...held, ...listed.values()];
    const isAnotherSitting = state.part !== this.state.part || state.closed !== this.state.closed;
    if (isAnotherSitting) this.history = previous.map((item) => ({ item }));
    Object.assign(this.state, state, { finished: !this.items.length });
  }
}
