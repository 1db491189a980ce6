// Writes a rule from three controls into the rules box, whose text is all that is sent.

const [variable, operator, value, add] = ["variable", "operator", "value", "add"].map((name) =>
  document.getElementById(`rule-${name}`),
);

function offer() {
  const ordered = ["number", "date"].includes(variable.selectedOptions[0].dataset.type);
  for (const option of operator.options) option.disabled = !ordered && /[<>]/.test(option.value);
  if (operator.selectedOptions[0].disabled) operator.value = "=";
  value.disabled = operator.value.startsWith("is ");
  value.setAttribute("list", variable.value === "diagnosis" ? "diagnoses" : `options-${variable.value}`);
}

function addRule() {
  if (!value.disabled && !value.value.trim()) return value.focus();
  const box = document.getElementById("id_where");
  const rule = `${variable.value} ${operator.value} ${value.disabled ? "" : value.value}`.trim();
  box.value = `${box.value.trim()}\n${rule}`.trim();
  box.rows = Math.max(box.rows, box.value.split("\n").length);
  box.dispatchEvent(new Event("input", { bubbles: true }));
  value.value = "";
}

variable.addEventListener("change", offer);
operator.addEventListener("change", offer);
add.addEventListener("click", addRule);
value.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  addRule();
});
offer();
