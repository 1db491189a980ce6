// The editor's two tools. Each changes `editor.shapes` on press, drag and release, and renders them.

import { byId } from "./api.js";
import { closedSpline, distance } from "./spline.js";

const REACH = { mouse: 10, pen: 12, touch: 22 }; // screen pixels

function element(name, attributes, children = []) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

const pathOf = (points) =>
  points.length ? `M${points.map(([x, y]) => `${x.toFixed(3)},${y.toFixed(3)}`).join(" ")}` : "";
const least = (items, cost) => items.reduce((best, item) => (best && cost(best) <= cost(item) ? best : item), null);

export class OutlineTool {
  outline = 0;
  index = -1;
  appending = false; // while a new outline is being clicked out, points go at its end

  constructor(editor) {
    this.editor = editor;
  }

  get points() {
    return this.editor.shapes[this.outline] ?? [];
  }

  /** True if it takes the drag; otherwise dragging pans. */
  press(point, pointerType) {
    const all = this.editor.shapes.flatMap((points, outline) => points.map((at, index) => ({ outline, index, at })));
    const nearest = least(all, ({ at }) => distance(at, point));
    if (!nearest || distance(nearest.at, point) > REACH[pointerType] * this.editor.viewport.unit) return false;
    this.appending &&= nearest.outline === this.outline;
    ({ outline: this.outline, index: this.index } = nearest);
    return true;
  }

  drag(point) {
    this.points[this.index] = point;
  }

  click(point, pointerType) {
    const { shapes, viewport } = this.editor;
    if (this.points.length < 3) this.appending = true;
    if (!shapes[this.outline]) this.outline = shapes.push([]) - 1;
    const gap = (points) => Math.min(...closedSpline(points).map((sample) => distance(sample, point)));
    if (!this.appending) this.outline = shapes.indexOf(least(shapes, gap));
    const { points } = this;
    const detour = (i) =>
      distance(points.at(i - 1), point) +
      distance(point, points[i % points.length]) -
      distance(points.at(i - 1), points[i % points.length]);
    const inserting = !this.appending || (points.length > 2 && gap(points) < REACH[pointerType] * viewport.unit);
    this.index = inserting
      ? least(
          points.map((_, i) => i + 1),
          detour,
        )
      : points.length;
    points.splice(this.index, 0, point);
  }

  step(by) {
    const all = this.editor.shapes.flatMap((points, outline) => points.map((_, index) => ({ outline, index })));
    const here = all.findIndex(({ outline, index }) => outline === this.outline && index === this.index);
    if (all.length) Object.assign(this, all.at((here + by) % all.length));
  }

  nudge(x, y) {
    const at = this.points[this.index];
    if (at) this.drag([at[0] + x, at[1] + y]);
  }

  /** After the selected point; in an empty outline, a ring of points to move from. */
  insert() {
    const { points, editor } = this;
    if (!points.length) {
      const [x, y, width, height] = editor.viewport.box;
      const ring = Array.from({ length: 8 }, (_, i) => [
        x + width / 2 + (height / 4) * Math.cos((i * Math.PI) / 4),
        y + height / 2 + (height / 4) * Math.sin((i * Math.PI) / 4),
      ]);
      Object.assign(this, { outline: editor.shapes.push(ring) - 1, index: 0, appending: false });
    } else {
      const [a, b] = [points.at(this.index), points[(this.index + 1) % points.length]];
      if (a) points.splice(++this.index, 0, [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2]);
    }
  }

  remove() {
    if (!this.points[this.index]) return;
    this.points.splice(this.index, 1);
    this.index = Math.min(this.index, this.points.length - 1);
    this.editor.shapes = this.editor.shapes.filter((points) => points.length);
  }

  begin() {
    Object.assign(this, { outline: this.editor.shapes.length, index: -1 });
  }

  /** `maskPath` is drawn in place of the curves. */
  render(maskPath) {
    const { shapes, viewport } = this.editor;
    const curves = maskPath ? [maskPath] : shapes.map((points) => points.length && `${pathOf(closedSpline(points))}Z`);
    const line = (d) =>
      element("g", { class: "solid" }, [element("path", { class: "edge", d }), element("path", { class: "curve", d })]);
    const handles = (points, outline) =>
      points.map(([cx, cy], index) => {
        const selected = outline === this.outline && index === this.index ? " selected" : "";
        return element("circle", { class: `point${selected}`, cx, cy, r: 4.5 * viewport.unit });
      });
    return [...curves.filter(Boolean).map(line), ...shapes.flatMap(handles)];
  }
}

export class BrushTool {
  constructor(editor) {
    this.editor = editor;
  }

  press(point) {
    this.editor.shapes.push({ points: [point], width: byId("width").valueAsNumber, erase: byId("erase").checked });
    return true;
  }

  drag(point) {
    const { points } = this.editor.shapes.at(-1);
    if (distance(points.at(-1), point) >= 1) points.push(point);
  }

  click() {}

  render() {
    const { width, height } = this.editor.viewport;
    const pen = { fill: "none", "stroke-linecap": "round", "stroke-linejoin": "round" };
    const strokes = this.editor.shapes.map((stroke) =>
      element("path", {
        ...pen,
        d: pathOf([stroke.points[0], ...stroke.points]),
        stroke: stroke.erase ? "black" : "white",
        "stroke-width": stroke.width,
      }),
    );
    return [
      element("mask", { id: "hair" }, strokes),
      element("rect", { width, height, fill: "#5ae6ff", opacity: 0.55, mask: "url(#hair)" }),
    ];
  }
}
