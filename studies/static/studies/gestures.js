// What a pointer does in the workbench's photo: it marks or taps, and it zooms and pans.

const TAP_SLACK = 5; // screen pixels

/** A drag marks while a marking question is in hand, and otherwise pans. Shift or a second finger always pans. */
export function listenForGestures(canvas, view, marker, onTap) {
  const pointers = new Map();
  let gesture = null; // {start, moved, marks}
  const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    const pans = pointers.size > 1 || event.shiftKey || event.button !== 0;
    if (pointers.size > 1 && gesture.marks) marker.cancel();
    marker.end();
    if (!pans) marker.begin(view.placeOf(event));
    gesture = { start: event, moved: pans, marks: marker.isDrawing };
  });

  canvas.addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    if (gesture.marks) return marker.extend(view.placeOf(event));
    gesture.moved ||= apart(event, gesture.start) > TAP_SLACK;
    if (!gesture.moved) return;
    pointers.set(event.pointerId, event);
    const other = [...pointers.values()].find(({ pointerId }) => pointerId !== event.pointerId);
    if (other) view.zoomBy(apart(event, other) / Math.max(apart(before, other), 1));
    view.pan((event.clientX - before.clientX) / pointers.size, (event.clientY - before.clientY) / pointers.size);
  });

  for (const type of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(type, (event) => pointers.delete(event.pointerId) && marker.end());
  }
  canvas.addEventListener("click", (event) => gesture?.moved || event.detail > 1 || onTap(view.placeOf(event)));
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      view.zoomBy(Math.exp(-Math.max(-100, Math.min(event.deltaY, 100)) / 400), view.placeOf(event));
    },
    { passive: false },
  );
}
