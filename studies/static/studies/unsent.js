// On every page: sends the answers that wait in this browser, and says so for as long as any do.

import { byId } from "./api.js";
import { element } from "./elements.js";
import { Outbox } from "./outbox.js";

const RETRY_REFUSED_MS = 20000;
const notice = byId("unsent");

export const outbox = new Outbox(`outbox:${notice.dataset.user}:`);

function answers(entries) {
  const undone = entries.filter(({ body }) => body.answers === null || body.undo).length;
  const counted = (count, thing) => count && `${count} ${thing}${count > 1 ? "s" : ""}`;
  return [counted(entries.length - undone, "answer"), counted(undone, "undo")].filter(Boolean).join(" and ");
}

const button = (textContent, onclick) => element("button", { type: "button", className: "link", textContent, onclick });

function discardRefused() {
  const { refused } = outbox;
  if (confirm(`Discard ${answers(refused)} for good? What the study has now stays as it is.`)) outbox.discard(refused);
}

function refusedParts(refused) {
  const { round, refusal } = refused.at(-1);
  const where = round ? ` in the round ${round}` : "";
  const text = `${answers(refused)} could not be saved${where}. ${refusal} Your work is kept in this browser.`;
  return [text, " ", button("Try again", () => outbox.retry()), " ", button("Discard", discardRefused)];
}

function show() {
  const { pending, refused, problem } = outbox;
  const parts = refused.length ? refusedParts(refused) : [];
  if (pending.length && problem) {
    const unsaved = `${answers(pending)} ${pending.length > 1 ? "are" : "is"} not saved yet.`;
    parts.unshift(`${unsaved} ${problem} Your work is kept in this browser and sent when possible. `);
  }
  notice.replaceChildren(...parts);
  notice.hidden = !parts.length;
}

outbox.addEventListener("change", show);
addEventListener("storage", show);
setInterval(() => document.hidden || outbox.retry(), RETRY_REFUSED_MS);
show();
outbox.retry();
