// Marking a structure in the photo, by pointer: a tap is a point, and a drag is an outline or a stroke.

import { distance } from "./spline.js";

const SPACING = 1 / 120; // of the photo's long side, between a line's points
const [MOST_POINTS, MOST_LINES] = [500, 200];

export function listenForMarks(canvas, view, questions, shownItem) {
  let line = null;
  const pointOf = (event) => Object.values(view.placeOf(event));
  const replaceLast = (...lines) => (questions.lines = [...questions.lines.slice(0, -1), ...lines]);

  canvas.addEventListener("pointerdown", (event) => {
    const [item, [x, y]] = [shownItem(), pointOf(event)];
    if (!item || !questions.lines || !event.isPrimary || questions.lines.length >= MOST_LINES) return;
    if (x < 0 || y < 0 || x >= item.width || y >= item.height) return;
    canvas.setPointerCapture(event.pointerId);
    line = { points: [[x, y]], item, question: questions.active };
    questions.lines = [...questions.lines, line.points];
  });

  const isDrawing = (event) => event.isPrimary && line?.item === shownItem() && line.question === questions.active;
  canvas.addEventListener("pointermove", (event) => {
    if (!isDrawing(event) || line.question.tool === "point" || line.points.length >= MOST_POINTS) return;
    if (
      distance(line.points.at(-1), pointOf(event)) < Math.max(SPACING * Math.max(line.item.width, line.item.height), 2)
    )
      return;
    line.points.push(pointOf(event));
    replaceLast(line.points);
  });

  for (const type of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(type, (event) => {
      if (isDrawing(event) && line.question.tool === "outline" && line.points.length < 3) replaceLast();
      line = null;
    });
  }
}
