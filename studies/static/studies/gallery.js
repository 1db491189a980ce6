// Ticking images, to set one value for them all.

const variable = document.getElementById("set-variable");

function offer() {
  const list = variable.value === "diagnosis" ? "diagnoses" : `options-${variable.value}`;
  document.getElementById("set-text").setAttribute("list", list);
}

if (variable) {
  variable.addEventListener("change", offer);
  offer();
  document.getElementById("tick-all").addEventListener("click", () => {
    const boxes = [...document.querySelectorAll("input[name=image]")];
    const ticked = !boxes.every((box) => box.checked);
    for (const box of boxes) box.checked = ticked;
  });
}
