// Draws an item: the photo with its lines and marks, and for a cyst, the enlarged candidate.

import { closedSpline } from "./spline.js";

const DETAIL_SHARE = 1 / 14; // of the photo's long side
const MARK_WIDTH = 0.03; // of it too, as in studies/grading/forms/values.py
const MOST_ZOOM = 12;
const CROSS_STEP = 10; // screen pixels
export const candidateRadius = (item) => (Math.max(item.width, item.height) * DETAIL_SHARE) / 4;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const crossAt = ({ x, y }, arm) => new Path2D(`M${x + 0.5 - arm} ${y + 0.5}h${2 * arm}m${-arm} ${-arm}v${2 * arm}`);
const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

function stroke(context, path, unit, dashed) {
  context.lineJoin = "round";
  context.setLineDash(dashed ? [9 * unit, 7 * unit] : []);
  for (const [style, width] of [
    ["#141414c0", 4.5],
    [color(dashed ? "--dashed" : "--solid"), 2.5],
  ]) {
    Object.assign(context, { strokeStyle: style, lineWidth: width * unit });
    context.stroke(path);
  }
}

function circle({ x, y }, radius) {
  const path = new Path2D();
  path.arc(x + 0.5, y + 0.5, radius, 0, 2 * Math.PI);
  return path;
}

function drawMarks(context, { lines, tool }, item, unit) {
  for (const line of lines) {
    const [path, points] = [new Path2D(), tool === "outline" ? closedSpline(line) : line];
    for (const [x, y] of [points[0], ...points]) path.lineTo(x, y);
    if (tool === "outline") {
      path.closePath();
      stroke(context, path, unit, false);
    } else {
      path.lineTo(points.at(-1)[0] + 0.01, points.at(-1)[1]);
      context.setLineDash([]);
      Object.assign(context, {
        lineCap: "round",
        strokeStyle: `${color("--dashed")}80`,
        lineWidth: MARK_WIDTH * Math.max(item.width, item.height),
      });
      context.stroke(path);
    }
  }
}

/** A place that has its answer, with that answer's initial. */
function drawAnswered(context, place, radius, unit) {
  stroke(context, circle(place, radius), unit * (place.value === "starry" ? 1 : 0.4), false);
  Object.assign(context, {
    font: `bold ${12 * unit}px sans-serif`,
    fillStyle: color("--solid"),
    strokeStyle: "#141414",
    lineWidth: 3 * unit,
  });
  for (const how of ["strokeText", "fillText"])
    context[how](place.value[0].toUpperCase(), place.x + radius + 3 * unit, place.y);
}

export class ItemView {
  item = null;
  zoom = 1;
  center = null; // the photo's point that is in the middle
  cross = null; // where the keyboard would mark, once it has been used

  constructor(canvas, detail, onChange) {
    Object.assign(this, { canvas, detail, onChange });
  }

  /** Screen pixels for each of the photo's. */
  get scale() {
    return this.zoom * Math.min(this.canvas.clientWidth / this.item.width, this.canvas.clientHeight / this.item.height);
  }

  zoomBy(factor, around = this.cross ?? this.center) {
    if (!this.item) return;
    const zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    const kept = (axis) => around[axis] + ((this.center[axis] - around[axis]) * this.zoom) / zoom;
    const [x, y] = [kept("x"), kept("y")];
    this.zoom = zoom;
    this.#centerOn(x, y);
  }

  pan(right, down) {
    if (this.item) this.#centerOn(this.center.x - right / this.scale, this.center.y - down / this.scale);
  }

  moveCross(right, down) {
    const { x, y } = this.cross ?? this.center;
    const step = Math.max(CROSS_STEP / this.scale, 1);
    this.cross = {
      x: clamp(Math.round(x + right * step), 0, this.item.width - 1),
      y: clamp(Math.round(y + down * step), 0, this.item.height - 1),
    };
    this.#centerOn(this.cross.x, this.cross.y);
  }

  /** As near as it goes while the photo still fills the view. */
  #centerOn(x, y) {
    const within = (value, size, screen) => {
      const half = Math.min(screen / this.scale, size) / 2;
      return clamp(value, half, size - half);
    };
    const { canvas, item } = this;
    this.center = { x: within(x, item.width, canvas.clientWidth), y: within(y, item.height, canvas.clientHeight) };
    this.onChange();
  }

  draw(item, photo, { answered, marks, withLines }) {
    const { canvas } = this;
    if (item && item.photo !== this.item?.photo) {
      Object.assign(this, { zoom: 1, center: { x: item.width / 2, y: item.height / 2 }, cross: null });
    }
    this.item = item;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    this.detail?.getContext("2d").reset();
    if (!item) return;
    const context = canvas.getContext("2d");
    const scale = this.scale * devicePixelRatio;
    const [left, top] = [canvas.width / 2 - scale * this.center.x, canvas.height / 2 - scale * this.center.y];
    context.setTransform(scale, 0, 0, scale, left, top);
    context.drawImage(photo, 0, 0);
    const [unit, side] = [devicePixelRatio / scale, Math.max(item.width, item.height) * DETAIL_SHARE];
    if (withLines) {
      stroke(context, new Path2D(item.reference), unit, false);
      stroke(context, item.x === null ? new Path2D(item.candidate) : circle(item, candidateRadius(item)), unit, true);
      for (const place of answered) drawAnswered(context, place, side / 5, unit);
      if (marks) drawMarks(context, marks, item, unit);
      if (this.cross) stroke(context, crossAt(this.cross, 8 * unit), unit * 0.6, false);
    }
    if (this.detail) this.detail.hidden = item.x === null;
    if (this.detail && item.x !== null) this.drawDetail(item, photo, side, withLines);
  }

  drawDetail(item, photo, side, withLines) {
    const context = this.detail.getContext("2d");
    const scale = this.detail.width / side;
    context.setTransform(scale, 0, 0, scale, scale * (side / 2 - item.x - 0.5), scale * (side / 2 - item.y - 0.5));
    context.imageSmoothingQuality = "high";
    context.drawImage(photo, 0, 0);
    if (withLines) stroke(context, circle(item, candidateRadius(item)), 1.5 / scale, true);
  }

  /** The photo's pixel under a pointer event. */
  placeOf({ offsetX, offsetY }) {
    const inverse = this.canvas.getContext("2d").getTransform().inverse();
    const { x, y } = inverse.transformPoint({ x: offsetX * devicePixelRatio, y: offsetY * devicePixelRatio });
    return { x: Math.floor(x), y: Math.floor(y) };
  }
}
