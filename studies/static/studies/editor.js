// The drawing page: pointer and key handling, undo, the draft, and saving.

import { byId, call, reason } from "./api.js";
import { BrushTool, OutlineTool } from "./tools.js";
import { Viewport } from "./viewport.js";

const CLICK_SLACK = 5; // screen pixels
const KEPT_STEPS = 30;
const setup = JSON.parse(byId("setup").textContent);
const svg = byId("canvas");
const editor = {
  shapes: setup.shapes,
  fromAuto: setup.fromAuto,
  viewport: new Viewport(svg, setup.width, setup.height, render),
};
const { viewport } = editor;
const tool = setup.kind === "hair" ? new BrushTool(editor) : new OutlineTool(editor);

const snapshot = () => JSON.stringify({ shapes: editor.shapes, fromAuto: editor.fromAuto });
const history = [snapshot()];

/** An untouched mask is stored as it is, so that is shown in place of the curve through its points. */
function render() {
  const mask = setup.masks.find(({ shapes }) => JSON.stringify(shapes) === JSON.stringify(editor.shapes));
  byId("shapes").replaceChildren(...tool.render(mask?.path));
}

function say(text) {
  Object.assign(byId("status"), { hidden: !text, textContent: text });
}

/** After any change: make it a step to undo, and keep the draft. */
function commit() {
  editor.fromAuto &&= editor.shapes.length > 0;
  if (snapshot() !== history.at(-1)) {
    history.push(snapshot());
    keepDraft();
  }
  render();
}

function keepDraft() {
  localStorage.setItem(setup.draftKey, JSON.stringify({ base: setup.base, steps: history.slice(-KEPT_STEPS) }));
}

function restoreDraft() {
  const draft = JSON.parse(localStorage.getItem(setup.draftKey));
  if (!draft || draft.steps.at(-1) === snapshot()) return;
  Object.assign(editor, JSON.parse(draft.steps.at(-1)));
  history.splice(0, 1, ...draft.steps);
  const outdated = draft.base !== setup.base;
  if (outdated) byId("saved").setAttribute("visibility", "visible");
  say(
    outdated
      ? "This is your unsaved draft. The dashed line has been saved since, and saving replaces it."
      : "Your unsaved draft is back.",
  );
}

async function save() {
  if (document.readyState !== "complete") return; // the photo has not been seen yet
  keepDraft();
  const drawing =
    setup.kind === "hair" ? { strokes: editor.shapes } : { outlines: editor.shapes, from_auto: editor.fromAuto };
  const reply = await call(setup.saveUrl, { base: setup.base, ...drawing });
  if (!reply.ok) return say(`Not saved. ${reason(reply)} Your draft is kept.`);
  localStorage.removeItem(setup.draftKey);
  location.assign(setup.nextUrl);
}

const commands = {
  automatic: () =>
    Object.assign(editor, { shapes: structuredClone(setup.automatic), fromAuto: true }) &&
    Object.assign(tool, { outline: 0, appending: false }),
  outline: () => tool.begin(),
  insert: () => tool.insert(),
  remove: () => tool.remove(),
  clear: () => Object.assign(editor, { shapes: [], fromAuto: false }),
  undo() {
    if (history.length > 1) history.pop();
    Object.assign(editor, JSON.parse(history.at(-1)));
    keepDraft();
  },
  zoomIn: () => viewport.zoom(1.4),
  zoomOut: () => viewport.zoom(1 / 1.4),
  fit: () => viewport.fit(),
  save,
};
const buttons = [...document.querySelectorAll("[data-command]")];
for (const button of buttons) {
  button.addEventListener("click", () => {
    commands[button.dataset.command]();
    commit();
  });
}

const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
document.addEventListener("keydown", (event) => {
  const key = { Backspace: "delete", "=": "+" }[event.key] ?? event.key.toLowerCase();
  if (event.target.matches("input[type=range]") || ((event.ctrlKey || event.metaKey) && !"zs".includes(key))) return;
  const button = buttons.find((button) => button.dataset.key === key);
  if (button && event.repeat && key === "s") event.preventDefault(); // a held key would accept the next border unseen
  else if (button) button.click();
  else if (key in ARROWS && tool.nudge) tool.nudge(...ARROWS[key].map((step) => step * (event.shiftKey ? 10 : 1)));
  else if ("[]".includes(key) && tool.step) tool.step(key === "]" ? 1 : -1);
  else return;
  event.preventDefault();
  commit();
});

const pointers = new Map();
let gesture = null; // {mode: "tool", "pan" or "pinch", start, moved}

svg.addEventListener("pointerdown", (event) => {
  svg.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
  if (pointers.size > 1) {
    Object.assign(editor, JSON.parse(history.at(-1))); // the first finger was not drawing after all
    gesture = { mode: "pinch", start: event, moved: true };
  } else {
    const pans = event.button !== 0 || event.shiftKey;
    gesture = {
      mode: !pans && tool.press(viewport.pointOf(event), event.pointerType) ? "tool" : "pan",
      start: event,
      moved: pans,
    };
  }
  render();
});

svg.addEventListener("pointermove", (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  if (!(gesture.moved ||= apart(event, gesture.start) > CLICK_SLACK)) return;
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find(({ pointerId }) => pointerId !== event.pointerId);
  if (other) {
    viewport.zoom(apart(event, other) / Math.max(apart(before, other), 1), viewport.pointOf(other));
    viewport.pan((event.clientX - before.clientX) / 2, (event.clientY - before.clientY) / 2);
  } else if (gesture.mode === "tool") {
    tool.drag(viewport.pointOf(event));
    render();
  } else {
    viewport.pan(event.clientX - before.clientX, event.clientY - before.clientY);
  }
});

for (const type of ["pointerup", "pointercancel"]) {
  svg.addEventListener(type, (event) => {
    if (!pointers.delete(event.pointerId)) return;
    if (type === "pointerup" && gesture.mode === "pan" && !gesture.moved)
      tool.click(viewport.pointOf(event), event.pointerType);
    commit();
  });
}

svg.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    viewport.zoom(Math.exp(-Math.max(-100, Math.min(event.deltaY, 100)) / 400), viewport.pointOf(event));
  },
  { passive: false },
);
new ResizeObserver(render).observe(svg.parentElement);
restoreDraft();
