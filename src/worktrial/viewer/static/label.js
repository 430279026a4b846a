// Labelling by keyboard. Keys wait their turn, and each acts on the page that the one before it
// left. Only Enter, undo and the brackets change the trial, so a key too many reaches no other.
"use strict";

const waiting = [];

function warn(text) {
  $("#trouble").textContent = text;
  $("#trouble").hidden = !text;
}

async function show(url, options) {
  const answer = await fetch(url, options);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (!answer.ok) throw new Error(($(".empty p", page) || page.body).textContent);
  const part = $(".labelling", page) && !$("#work", page) ? "#rubric" : "#labelling";
  const scrolled = $("#rubric")?.scrollTop;
  $("[autofocus]", page)?.removeAttribute("autofocus"); // It works only as a page loads.
  $(part).replaceWith($(part, page));
  if (part === "#rubric") $(part).scrollTop = scrolled;
  else scrollTo(0, 0);
  const address = new URL(answer.url);
  for (const name of ["has", "at"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
  $("#labelling input")?.focus();
  $("#rubric li[aria-current]")?.scrollIntoView({ block: "nearest" });
}

// It is read at once, as the page may have changed when its turn comes.
function actionOf(control) {
  if (control.href) return () => show(control.href);
  const [url, { name, value }] = [control.form.action, control];
  const body = () => new URLSearchParams({ [name]: value, has: $("#work")?.dataset.code ?? "" });
  return () => show(url, { method: "POST", body: body() });
}

function move(by) {
  const rows = $$("#rubric li");
  const at = rows.findIndex((row) => row.hasAttribute("aria-current"));
  const row = at < 0 ? rows.at(by < 0 ? -1 : 0) : rows[at + by];
  if (!row) return;
  rows[at]?.removeAttribute("aria-current");
  row.setAttribute("aria-current", "true");
  row.scrollIntoView({ block: "nearest" });
}

function press(key) {
  if (key === "j" || key === "k") return move(key === "j" ? 1 : -1);
  if (key === "p") return $$("[data-press=p]").forEach((summary) => summary.click());
  const verdict = { y: "yes", n: "no" }[key];
  const control = $(verdict ? `#rubric li[aria-current] [name=${verdict}]` : `[data-press="${key}"]`);
  if (control) return actionOf(control)();
  if (verdict) warn("That key changed nothing, as no criterion is marked. Press Enter to go on, or k to go back.");
}

async function inTurn(action) {
  if (waiting.push(action) > 1) return;
  try {
    for (; waiting.length; waiting.shift()) {
      warn("");
      await waiting[0]();
    }
  } catch (error) {
    waiting.length = 0; // Or each would fall on the criterion before its own.
    const why = error instanceof TypeError ? "The viewer does not answer." : error.message;
    warn(`Your last keys were not stored. ${why}`);
  }
}

// Ahead of the viewer's own keys, which would leave the page.
addEventListener("keydown", (event) => {
  const key = event.key.length > 1 ? event.key : event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || !$("#rubric")) return;
  if (event.target.matches("input") || "d?".includes(key)) return;
  event.stopPropagation();
  if (key === "Enter" ? event.target.matches("a, button, summary") : !"ynujkpw[]".includes(key)) return;
  event.preventDefault();
  if (!event.repeat) inTurn(() => press(key)); // A held key must not give many verdicts.
}, true);

addEventListener("click", (event) => {
  const control = event.target.closest("#rubric :is(a, button)");
  if (!control) return;
  event.preventDefault();
  inTurn(actionOf(control));
});

addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
