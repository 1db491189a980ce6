// Some forms hold what a fresh page would lose: a chosen file, ticks, or fields that the server does not fill in again.
// Those are sent in the background. If the server refuses, only its errors come into the page, and the rest stays.

import { element } from "./elements.js";

const ERRORS = ".errorlist, .notice.error";
const UNREACHABLE = "The server cannot be reached. What you entered is still here, so try again.";
const UNSENT_FILE = `If the file has changed since you chose it, choose it again. If not: ${UNREACHABLE}`;
const hasFiles = (form) => [...form.querySelectorAll("[type=file]")].some((field) => field.files.length);
const staysInPlace = (form) => form.matches("[method=post]:is([data-in-place], [data-creates], :has([type=file]))");
const notice = (textContent) => element("p", { className: "notice error errornote wide", role: "alert", textContent });

function showErrors(form, page) {
  for (const old of form.querySelectorAll(ERRORS)) old.remove();
  const errors = [...page.querySelectorAll(ERRORS)];
  if (!errors.length) errors.push(notice((page.querySelector("main") ?? page.body).textContent.trim().slice(0, 300)));
  for (const error of errors.toReversed()) {
    const field = error.id && form.querySelector(`#${CSS.escape(error.id.replace(/_error$/, ""))}`);
    if (field) field.after(error);
    else form.prepend(notice(error.textContent));
    field?.closest?.("details")?.setAttribute("open", "");
  }
  form.querySelector(ERRORS).scrollIntoView({ block: "center" });
}

async function send(form, submitter) {
  const request = { method: "POST", body: new FormData(form, submitter), headers: { "X-In-Place": "1" } };
  form.ariaBusy = "true";
  const reply = await fetch(form.getAttribute("action") || location.href, request).catch(() => null);
  if (reply?.headers.has("X-Go-To")) {
    if (form.matches("[data-creates]")) history.replaceState({ ...history.state, created: true }, "");
    form.dispatchEvent(new Event("saved"));
    return location.assign(reply.headers.get("X-Go-To"));
  }
  sessionStorage.removeItem("form-sent-at");
  const text = reply ? await reply.text() : hasFiles(form) ? UNSENT_FILE : UNREACHABLE;
  showErrors(form, new DOMParser().parseFromString(text, "text/html"));
  form.ariaBusy = null;
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || !staysInPlace(form)) return;
  event.preventDefault();
  if (!form.ariaBusy) send(form, event.submitter);
});

// After going back to a form that has made a cohort, a round or a run, sending it again would make a second one.
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) form.ariaBusy = null;
  const form = history.state?.created && document.querySelector("form[data-creates]");
  if (!form) return;
  const again = element("a", { href: location.href, textContent: "Make another" });
  again.onclick = () => history.replaceState(null, "");
  form.replaceWith(element("p", { className: "notice" }, "You have sent this form already, and it was saved. ", again));
});

// A button with `data-after` gives way to that other form while it has changes that were not sent.
const isChanged = (field) =>
  field.matches("select")
    ? field.selectedIndex !== Math.max([...field.options].findIndex((option) => option.defaultSelected), 0)
    : field.checked !== field.defaultChecked || (field.type !== "checkbox" && field.value !== field.defaultValue);
addEventListener("click", (event) => {
  const other = document.getElementById(event.target.dataset?.after);
  if (!other || ![...other.querySelectorAll("input, select")].some(isChanged)) return;
  event.preventDefault();
  other.requestSubmit(other.querySelector("button[name]"));
});
