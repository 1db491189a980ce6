// Sends the ticked runs to the comparison in the order of ticking, since the first is the reference.

const form = document.getElementById("runs");
let ticked = [];

function update() {
  const boxes = [...(form?.querySelectorAll("input[name=run]") ?? [])];
  ticked = [...new Set([...ticked, ...boxes])].filter((box) => box.checked);
  for (const box of boxes) box.parentElement.querySelector(".reference").hidden = box !== ticked[0];
}

addEventListener("pageshow", update);
form?.addEventListener("change", update);
form?.addEventListener("formdata", ({ formData }) => {
  update();
  formData.delete("run");
  for (const box of ticked) formData.append("run", box.value);
});
