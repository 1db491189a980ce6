// Zoom and pan of an SVG, by its viewBox.

const CLOSEST = 30;

export class Viewport {
  constructor(svg, width, height, onChange) {
    Object.assign(this, { svg, width, height, onChange, box: [0, 0, width, height] });
  }

  /** The size of a screen pixel, in the image's. */
  get unit() {
    return 1 / this.svg.getScreenCTM().a;
  }

  pointOf({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    return [Math.round(x * 100) / 100, Math.round(y * 100) / 100];
  }

  set(box) {
    this.svg.setAttribute("viewBox", (this.box = box).join(" "));
    this.onChange();
  }

  fit() {
    this.set([0, 0, this.width, this.height]);
  }

  pan(screenX, screenY) {
    const [x, y, width, height] = this.box;
    this.set([x - screenX * this.unit, y - screenY * this.unit, width, height]);
  }

  zoom(factor, around) {
    const [x, y, width, height] = this.box;
    const [fixedX, fixedY] = around ?? [x + width / 2, y + height / 2];
    const scale = Math.min(Math.max(width / factor, this.width / CLOSEST), this.width * 2) / width;
    this.set([fixedX - (fixedX - x) * scale, fixedY - (fixedY - y) * scale, width * scale, height * scale]);
  }
}
