// The second click of a double click must not land on the next page, where it could sign off a border unseen.
// So after a form is sent, the next page's forms rest until it has loaded, and for a second since that click.

{
  const REST_MS = 1000;
  const AFTER_LOAD_MS = 250;
  const sentAt = Number(sessionStorage.getItem("form-sent-at"));
  sessionStorage.removeItem("form-sent-at");
  let resting = sentAt > 0;

  addEventListener("submit", (event) => {
    if (event.target.getAttribute("method") !== "post") return;
    if (resting) event.preventDefault();
    else sessionStorage.setItem("form-sent-at", Date.now());
  });

  addEventListener("DOMContentLoaded", () => {
    if (!resting) return;
    const buttons = document.querySelectorAll("form[method=post] :is(button, [type=submit]):enabled");
    for (const button of buttons) button.setAttribute("aria-disabled", "true");
    const wake = () => {
      resting = false;
      for (const button of buttons) button.removeAttribute("aria-disabled");
    };
    addEventListener("load", () => setTimeout(wake, Math.max(sentAt + REST_MS - Date.now(), AFTER_LOAD_MS)));
  });
}
