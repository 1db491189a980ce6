// The closed, least-squares, second-order spline of analysis/drawing.py, step for step: what is seen is what is stored.

const SAME_POINT = 0.5;
const KNOT_SPACING = 8;
const SAMPLES_PER_SPAN = 16;

export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

function distinct(points) {
  const kept = [];
  for (const point of points) if (!kept.length || distance(point, kept.at(-1)) >= SAME_POINT) kept.push(point);
  while (kept.length > 1 && distance(kept.at(-1), kept[0]) < SAME_POINT) kept.pop();
  return kept;
}

/** The three B-splines that are not zero at a parameter, as [index, value]. */
function basis(knots, period, parameter) {
  const count = knots.length;
  const at = parameter < knots[0] ? parameter + period : parameter;
  const span = knots.findLastIndex((knot) => knot <= at);
  const [a, b, c, d] = [-1, 0, 1, 2].map(
    (i) => knots[(span + i + count) % count] + period * Math.floor((span + i) / count),
  );
  const first = (c - at) ** 2 / ((c - a) * (c - b));
  const last = (at - b) ** 2 / ((d - b) * (c - b));
  return [first, 1 - first - last, last].map((value, offset) => [(span + offset) % count, value]);
}

/** Gaussian elimination of [normal equations | x | y]. They are positive definite, so no pivoting is needed. */
function solve(rows) {
  const count = rows.length;
  const eliminate = (row, pivot) => {
    const factor = rows[row][pivot] / rows[pivot][pivot];
    if (factor)
      for (let column = pivot; column < count + 2; column++) rows[row][column] -= factor * rows[pivot][column];
  };
  for (let pivot = 0; pivot < count; pivot++) for (let row = pivot + 1; row < count; row++) eliminate(row, pivot);
  for (let pivot = count - 1; pivot > 0; pivot--) for (let row = 0; row < pivot; row++) eliminate(row, pivot);
  return rows.map((row, index) => [row[count] / row[index], row[count + 1] / row[index]]);
}

/** A fine polygon; with fewer than three points, the points themselves. */
export function closedSpline(clicked) {
  const points = distinct(clicked);
  if (points.length < 3) return points;
  const [starts, middles] = [[], []];
  let period = 0;
  points.forEach((point, index) => {
    const chord = distance(point, points[(index + 1) % points.length]);
    starts.push(period);
    middles.push(period + chord / 2);
    period += chord;
  });
  const spaced = [middles[0]];
  for (const middle of middles.slice(1)) {
    if (Math.min(middle - spaced.at(-1), period + middles[0] - middle) >= KNOT_SPACING) spaced.push(middle);
  }
  const knots = spaced.length >= 3 ? spaced : middles;
  const rows = knots.map(() => new Float64Array(knots.length + 2));
  points.forEach(([x, y], index) => {
    const terms = basis(knots, period, starts[index]);
    for (const [row, weight] of terms) {
      for (const [column, value] of [...terms, [knots.length, x], [knots.length + 1, y]])
        rows[row][column] += weight * value;
    }
  });
  const control = solve(rows);
  return knots.flatMap((knot, index) => {
    const step = ((knots[index + 1] ?? knots[0] + period) - knot) / SAMPLES_PER_SPAN;
    return Array.from({ length: SAMPLES_PER_SPAN }, (_, sample) => {
      const terms = basis(knots, period, knot + step * sample);
      return [0, 1].map((axis) => terms.reduce((sum, [i, weight]) => sum + weight * control[i][axis], 0));
    });
  });
}
