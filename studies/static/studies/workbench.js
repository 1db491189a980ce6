// The grading queue. Items and photos are fetched ahead and answers are sent behind, so a key press waits for nothing.

import { byId, call, reason } from "./api.js";
import { ItemView } from "./item-view.js";
import { Outbox } from "./outbox.js";

const REFILL_BELOW = 16;
const RETRY_MS = 2000;
const setup = JSON.parse(byId("setup").textContent);
const view = new ItemView(byId("photo"), byId("detail"));
const outbox = new Outbox(setup.outboxKey, showSaving);
const buttons = [...document.querySelectorAll("[data-value]")];

const queue = [];
const history = []; // {item} for an answer, {item, place} for an added cyst
const known = new Set();
const photos = new Map();
const state = { done: 0, total: 0, pace: null, shown: null, shownAt: 0, withLines: true, problem: "", finished: false };
let refilling = false;

function photoOf(item) {
  if (!photos.has(item.photo)) {
    const entry = { image: Object.assign(new Image(), { src: item.photo }), ready: false };
    photos.set(item.photo, entry);
    const retry = () => setTimeout(() => photos.delete(item.photo) && show(), RETRY_MS);
    entry.image.decode().then(() => (entry.ready = true) && queue[0]?.photo === item.photo && show(), retry);
  }
  return photos.get(item.photo);
}

function forgetOldPhotos() {
  const wanted = new Set([...queue, ...history.slice(-20).map(({ item }) => item)].map(({ photo }) => photo));
  for (const url of photos.keys()) if (!wanted.has(url)) photos.delete(url);
}

async function refill() {
  if (refilling) return;
  refilling = true;
  const [first, steps] = [!known.size, history.length];
  if (first || !queue.length) await outbox.flush();
  const settled = !outbox.keys.length;
  const reply = await call(setup.queueUrl);
  state.problem = reply.ok ? "" : reason(reply);
  if (reply.ok) {
    const { items, previous, done, total, seconds_per_item } = reply.data;
    const current = settled && steps === history.length && !outbox.keys.length;
    if (first) history.push(...previous.map((item) => ({ item })));
    // With nothing in flight and nothing in hand, whatever the server still lists is open, even if seen before.
    const fresh = items.filter(({ token }) => !known.has(token) || (current && !queue.length));
    for (const item of [...fresh, ...(first ? previous : [])]) known.add(item.token);
    queue.push(...fresh);
    fresh.forEach(photoOf);
    forgetOldPhotos();
    Object.assign(state, { total, pace: seconds_per_item, finished: current && !queue.length }, current && { done });
  }
  refilling = false;
  show();
  if (!queue.length && !state.finished) setTimeout(refill, reply.ok ? 0 : RETRY_MS);
}

function timeLeft() {
  const minutes = Math.ceil(((state.total - state.done) * state.pace) / 60);
  if (!minutes) return "";
  return ` · about ${minutes < 90 ? `${minutes} min` : `${Math.round(minutes / 60)} h`} left`;
}

function show() {
  const photo = queue.length ? photoOf(queue[0]) : null;
  const item = photo?.ready ? queue[0] : null;
  if (item !== state.shown) Object.assign(state, { shown: item, shownAt: performance.now() });
  const added = setup.kind === "cysts" ? history.filter((step) => step.place && step.item.photo === item?.photo) : [];
  view.draw(item, photo?.image, added.map(({ place }) => place), state.withLines);
  byId("photo").dataset.token = item?.token ?? "";
  byId("waiting").hidden = Boolean(item);
  byId("waiting").textContent = state.finished ? "All done. Thank you." : state.problem || outbox.problem || "Loading…";
  byId("tally").textContent = `${state.done.toLocaleString()} of ${state.total.toLocaleString()}${timeLeft()}`;
  Object.assign(byId("progress"), { max: state.total || 1, value: state.done });
}

function showSaving() {
  const count = outbox.keys.length;
  const unsaved = `${count} answer${count > 1 ? "s are" : " is"} not saved yet.`;
  let text = count ? "Saving…" : "All answers are saved.";
  if (outbox.refusals.length) text = `${outbox.refusals.length} could not be saved. ${outbox.refusals.at(-1)}`;
  if (count && outbox.problem) text = `${unsaved} ${outbox.problem} They are kept in this browser and sent when possible.`;
  byId("saving").textContent = text;
  byId("saving").className = (count && outbox.problem) || outbox.refusals.length ? "notice warning" : "hint";
}

const send = (url, item, body) => outbox.add(url.replace("TOKEN", item.token), body);
const highlight = (value) => buttons.forEach((button) => button.classList.toggle("given", button.dataset.value === value));

function answer(value) {
  if (!state.shown) return;
  send(setup.gradeUrl, state.shown, { value, seconds: (performance.now() - state.shownAt) / 1000 });
  history.push({ item: queue.shift() });
  state.done += 1;
  highlight(value);
  show();
  if (queue.length < REFILL_BELOW) refill();
}

function undo() {
  const { item, place } = history.pop() ?? {};
  if (!item) return;
  if (place) {
    send(setup.cystUrl, item, { ...place, undo: true });
  } else {
    send(setup.gradeUrl, item, { value: "" });
    queue.unshift(item);
    Object.assign(state, { done: state.done - 1, finished: false });
  }
  highlight(null);
  show();
}

function addCyst(event) {
  const [item, place] = [state.shown, view.placeOf(event)];
  if (!item || event.detail > 1 || !(place.x >= 0 && place.x < item.width && place.y >= 0 && place.y < item.height)) return;
  send(setup.cystUrl, item, place);
  history.push({ item, place });
  show();
}

function showLines(withLines) {
  state.withLines = withLines;
  show();
}

// A held key or a double click would otherwise answer for an item that nobody has looked at.
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.repeat || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  const button = buttons.find((button) => button.dataset.key === key);
  if (button) answer(button.dataset.value);
  else if (key === "z" || key === "backspace") undo();
  else if (key === "h") showLines(false);
});
document.addEventListener("keyup", (event) => event.key.toLowerCase() === "h" && showLines(true));
for (const button of buttons) button.addEventListener("click", (event) => event.detail > 1 || answer(button.dataset.value));
byId("undo").addEventListener("click", undo);
byId("hide").addEventListener("pointerdown", () => showLines(false));
for (const type of ["pointerup", "pointerleave"]) byId("hide").addEventListener(type, () => showLines(true));
if (setup.kind === "cysts") byId("photo").addEventListener("click", addCyst);
addEventListener("blur", () => showLines(true));
addEventListener("beforeunload", (event) => outbox.keys.length && outbox.problem && event.preventDefault());
new ResizeObserver(show).observe(byId("photo"));
refill();
