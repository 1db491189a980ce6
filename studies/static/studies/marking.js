// Marking a structure in the photo. By pointer, a tap is a point and a drag is an outline or a stroke.

import { distance } from "./spline.js";

const SPACING = 1 / 120; // of the photo's long side, between a line's points
const [MOST_POINTS, MOST_LINES] = [500, 200];

export class Marker {
  #line = null; // that is being drawn

  /** `shownItem` gives the item that can be marked now, if any. */
  constructor(questions, shownItem) {
    Object.assign(this, { questions, shownItem });
  }

  get isDrawing() {
    return this.#line?.item === this.shownItem() && this.#line.question === this.questions.active;
  }

  begin({ x, y }) {
    const [item, { lines, active }] = [this.shownItem(), this.questions];
    if (!item || !lines || lines.length >= MOST_LINES) return;
    if (x < 0 || y < 0 || x >= item.width || y >= item.height) return;
    this.#line = { points: [[x, y]], item, question: active };
    this.questions.lines = [...lines, this.#line.points];
  }

  extend({ x, y }) {
    if (!this.isDrawing) return;
    const { points, item, question } = this.#line;
    const isFarEnough = distance(points.at(-1), [x, y]) >= Math.max(SPACING * Math.max(item.width, item.height), 2);
    if (question.tool === "point" || points.length >= MOST_POINTS || !isFarEnough) return;
    points.push([x, y]);
    this.#replaceLast(points);
  }

  /** By keyboard: each press is a point of its own, or the next point of the open line. */
  add(place) {
    if (this.isDrawing && this.#line.question.tool !== "point") this.extend(place);
    else this.begin(place);
  }

  end() {
    if (this.isDrawing && this.#line.question.tool === "outline" && this.#line.points.length < 3) this.#replaceLast();
    this.#line = null;
  }

  /** Takes the open line back. */
  cancel() {
    if (this.isDrawing) this.#replaceLast();
    this.#line = null;
  }

  #replaceLast(...lines) {
    this.questions.lines = [...this.questions.lines.slice(0, -1), ...lines];
  }
}
