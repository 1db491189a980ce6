// The page on which readers answer: what is shown, and what keys and taps do.

import { byId } from "./api.js";
import { element } from "./elements.js";
import { ItemView } from "./item-view.js";
import { listenForMarks } from "./marking.js";
import { Outbox } from "./outbox.js";
import { Questions } from "./questions.js";
import { WorkQueue } from "./work-queue.js";

const RETRY_MS = 2000;
const setup = JSON.parse(byId("setup").textContent);
const view = new ItemView(byId("photo"), byId("detail"));
const outbox = new Outbox(setup.outboxKey, showSaving, () => work.settle());
const work = new WorkQueue(setup, outbox, show);
const questions = new Questions(byId("questions"), (isWhole) => (isWhole ? submit() : noteChange()));
const photos = new Map();
const state = { shown: null, shownAt: 0, withLines: true, practiced: null };

// What has been entered for a case stays through a reload, and through going back to the case before.
const draftKey = ({ token }) => `draft:${token}`;
const draftOf = (item) => JSON.parse(sessionStorage.getItem(draftKey(item))) ?? item.answers;
const keepDraft = (item, answers) =>
  item && !state.practiced && sessionStorage.setItem(draftKey(item), JSON.stringify(answers));

function photoAt(url) {
  if (!photos.has(url)) {
    const entry = { image: Object.assign(new Image(), { src: url }), ready: false };
    photos.set(url, entry);
    const retry = () => setTimeout(() => photos.delete(url) && work.refill(), RETRY_MS);
    entry.image.decode().then(() => (entry.ready = true) && (state.shown || show()), retry);
  }
  return photos.get(url);
}

function keepPhotos() {
  const urls = (items) => items.flatMap(({ photo, beside }) => (beside ? [photo, beside] : [photo]));
  const wanted = new Set(urls([...work.items, ...work.history.slice(-20).map(({ item }) => item)]));
  for (const url of photos.keys()) if (!wanted.has(url)) photos.delete(url);
  urls(work.items).forEach(photoAt);
}

function timeLeft() {
  const minutes = Math.ceil(((work.state.total - work.state.done) * work.state.seconds_per_item) / 60);
  return minutes ? ` · about ${minutes < 90 ? `${minutes} min` : `${Math.round(minutes / 60)} h`} left` : "";
}

function whyNothing() {
  const { finished, closed, opens_at: opensAt, problem } = work.state;
  if (!finished) return problem || outbox.problem || "Loading…";
  if (closed) return "This round is closed.";
  if (opensAt) return `All done for now. The next part opens on ${new Date(opensAt).toLocaleString()}.`;
  return "All done. Thank you.";
}

function show() {
  keepPhotos();
  const next = state.practiced ?? work.items[0];
  const item = next && photoAt(next.photo).ready ? next : null;
  if (item !== state.shown) present(item);
  draw();
  const { done, total } = work.state;
  Object.assign(byId("waiting"), { hidden: Boolean(item), textContent: whyNothing() });
  byId("onward").hidden = Boolean(item) || !work.state.finished;
  byId("tally").textContent = `${done.toLocaleString()} of ${total.toLocaleString()}${timeLeft()}`;
  Object.assign(byId("progress"), { max: total || 1, value: done });
}

function present(item) {
  Object.assign(state, { shown: item, shownAt: performance.now() });
  questions.show(
    setup.form.questions.filter(({ name }) => item?.questions.includes(name)),
    item ? draftOf(item) : {},
  );
  byId("photo").dataset.token = item?.token ?? "";
  byId("aids").replaceChildren(
    ...(item?.aids ?? []).flatMap(([title, text]) => [element("dt", {}, title), element("dd", {}, text)]),
  );
  byId("beside").replaceChildren(
    ...(item?.beside ? [Object.assign(photoAt(item.beside).image, { alt: "The clinical photo" })] : []),
  );
  byId("next").hidden = !item || questions.needsNoButton;
  byId("practice").hidden = !item?.practice;
  byId("adjudication").hidden = !item?.adjudication;
  if (byId("adding")) byId("adding").hidden = !item || item.adjudication;
  say("");
}

/** The server's, and those that it may not have yet. */
function answeredPlaces(item) {
  const own = work.history.filter((step) => step.item.photo === item.photo && (step.place || step.item.x !== null));
  const recent = own.map(({ item, place }) =>
    place ? { ...place, value: "starry" } : { x: item.x, y: item.y, value: item.answers.cyst },
  );
  const isOpen = ({ x, y }) => work.items.some((other) => other.photo === item.photo && other.x === x && other.y === y);
  return [...item.answered_places, ...recent].filter((place) => place.value && !isOpen(place));
}

function draw() {
  const item = state.shown;
  const marks = item && questions.lines && { lines: questions.lines, tool: questions.active.tool };
  byId("photo").classList.toggle("marking", Boolean(marks));
  byId("hide").hidden = setup.kind === "form" && !marks && !item?.reference;
  view.draw(item, item && photoAt(item.photo).image, {
    answered: item ? answeredPlaces(item) : [],
    marks,
    withLines: state.withLines,
  });
}

const say = (text) => Object.assign(byId("remark"), { hidden: !text, textContent: text });

function showSaving() {
  const count = outbox.keys.length;
  const unsaved = `${count} answer${count > 1 ? "s are" : " is"} not saved yet.`;
  let text = count ? "Saving…" : "All answers are saved.";
  if (outbox.refusals.length) text = `${outbox.refusals.length} could not be saved. ${outbox.refusals.at(-1)}`;
  if (count && outbox.problem)
    text = `${unsaved} ${outbox.problem} They are kept in this browser and sent when possible.`;
  byId("saving").textContent = text;
  byId("saving").className = (count && outbox.problem) || outbox.refusals.length ? "notice warning" : "hint";
}

function noteChange() {
  keepDraft(state.shown, questions.answers);
  if (!state.practiced) say("");
  draw();
}

function submit() {
  const item = state.shown;
  if (!item) return;
  if (state.practiced) {
    state.practiced = null;
  } else if (questions.problem()) {
    return void say(questions.problem());
  } else {
    sessionStorage.removeItem(draftKey(item));
    work.answer(questions.given, (performance.now() - state.shownAt) / 1000);
    if (item.practice) giveFeedback(item);
  }
  show();
}

/** The server tells the truth about a practice case only once it has the answer. */
async function giveFeedback(item) {
  state.practiced = item;
  byId("next").hidden = false;
  say("Checking…");
  const feedback = (await work.settle())?.previous.find(({ token }) => token === item.token)?.feedback;
  if (state.practiced === item) say(feedback ? `The diagnosis is: ${feedback}.` : "No feedback could be fetched.");
}

function undo() {
  if (!state.practiced && questions.lines?.length) return void (questions.lines = questions.lines.slice(0, -1));
  state.practiced = null;
  work.undo();
  keepDraft(work.items[0], work.items[0] && draftOf(work.items[0]));
  show();
}

function addCyst(event) {
  const [item, place] = [state.shown, view.placeOf(event)];
  if (!item || item.adjudication || event.detail > 1) return;
  if (!(place.x >= 0 && place.x < item.width && place.y >= 0 && place.y < item.height)) return;
  const reach = setup.sameCyst * Math.max(item.width, item.height);
  if (answeredPlaces(item).some(({ x, y }) => Math.hypot(x - place.x, y - place.y) <= reach)) {
    return void say("You have answered for that place already. Undo goes back to it.");
  }
  say("");
  work.addCyst(item, place);
  show();
}

function showLines(withLines) {
  state.withLines = withLines;
  draw();
}

// A held key would otherwise answer for an item that nobody has looked at.
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.repeat || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  if (key === "enter" && !event.shiftKey && !event.target.matches("a, button:focus-visible")) {
    if (state.practiced || !questions.step(1)) submit();
  } else if (event.target.matches("input, textarea")) return;
  else if (key === "arrowdown" || key === "arrowup") questions.step(key === "arrowup" ? -1 : 1);
  else if (key === "z" || (key === "backspace" && setup.kind !== "form")) undo();
  else if (key === "h") showLines(false);
  else if (state.practiced || !questions.press(key)) return;
  event.preventDefault();
});
document.addEventListener("keyup", (event) => event.key.toLowerCase() === "h" && showLines(true));
byId("next").addEventListener("click", (event) => event.detail > 1 || submit());
byId("undo").addEventListener("click", undo);
for (const button of [byId("next"), byId("undo")]) button.addEventListener("pointerup", () => button.blur());
byId("hide").addEventListener("pointerdown", () => showLines(false));
for (const type of ["pointerup", "pointerleave"]) byId("hide").addEventListener(type, () => showLines(true));
if (setup.kind === "cysts") byId("photo").addEventListener("click", addCyst);
listenForMarks(byId("photo"), view, questions, () => (state.practiced ? null : state.shown));
addEventListener("blur", () => showLines(true));
addEventListener("beforeunload", (event) => outbox.keys.length && outbox.problem && event.preventDefault());
new ResizeObserver(draw).observe(byId("photo"));
work.refill();
