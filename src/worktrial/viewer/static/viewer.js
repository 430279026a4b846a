// Keys, the theme and live updates. Every page also works without them.
"use strict";

const POLL_MS = 1000;
const root = document.documentElement;
const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

// A browser may be set to refuse storage, and then nothing is remembered.
function remembered(store, key, value) {
  try {
    if (value !== undefined) window[store].setItem(key, value);
    return window[store].getItem(key);
  } catch {
    return null;
  }
}

// Before the first paint, so that the page does not flash.
const chosenTheme = remembered("localStorage", "theme");
if (chosenTheme) root.dataset.theme = chosenTheme;

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  remembered("localStorage", "theme", root.dataset.theme);
}

function moveAmongRows(by) {
  const rows = $$("main [data-row]");
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  const inSight = () => rows.find((row) => row.getBoundingClientRect().top > 50);
  const row = at < 0 ? inSight() : rows[at + by];
  if (row) (row.matches("a, [tabindex]") ? row : $("a[href]", row))?.focus();
}

const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function moveInGrid(cell, [down, across]) {
  const rows = cell.closest("table").rows;
  let [row, column] = [cell.parentElement.rowIndex, cell.cellIndex];
  while ((cell = rows[(row += down)]?.cells[(column += across)])) {
    if ($("a[href]", cell)) return $("a[href]", cell).focus();
  }
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input, select, textarea")) return key === "Escape" && target.blur();
  const cell = target.closest(".grid td, .grid th");
  const control = $$("[data-key]").find((each) => each.dataset.key === key);
  if (cell && key in ARROWS) moveInGrid(cell, ARROWS[key]);
  else if (key === "j" || key === "k") moveAmongRows(key === "j" ? 1 : -1);
  else if (key === "/") ($("#filter") || $("#search-all"))?.focus();
  else if (control && !event.repeat) control.click(); // A held key must not cast many votes.
  else return;
  event.preventDefault();
}

const SCROLLERS = ".scroll, pre, .asked dl";
const isAtEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 40;

// Replaces the page's content, and keeps what is open, scrolled and in focus. Whoever is at the
// end of a running trial's steps or log stays at its end.
async function renew() {
  const answer = await fetch(location.href);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const [old, fresh] = [$("main"), $("main", page)];
  if (!fresh || isInUse(old)) return;
  const focused = old.contains(document.activeElement) && document.activeElement;
  const open = $$("details", old).map((each) => each.open);
  const boxes = $$(SCROLLERS, old);
  const scrolled = boxes.map((box) => [box.scrollLeft, box.scrollTop, isAtEnd(box)]);
  const follows = $("[data-follows]", old) && scrollY > 0 && isAtEnd(root);
  $$("details", fresh).forEach((each, n) => (each.open = open[n] ?? each.open));
  old.replaceWith(fresh);
  $("#pulse").replaceWith($("#pulse", page));
  $$(SCROLLERS, fresh).forEach((box, n) => {
    const [left, top, wasAtEnd] = scrolled[n] ?? [0, 0, true];
    box.scrollTo(left, wasAtEnd && "log" in box.dataset ? box.scrollHeight : top);
    if (boxes[n] === focused) box.focus({ preventScroll: true });
  });
  if (follows) scrollTo(0, root.scrollHeight);
  const href = focused && focused.getAttribute("href");
  if (href) $$("a", fresh).find((a) => a.getAttribute("href") === href)?.focus({ preventScroll: true });
}

// A long output has a box of its own, in which what was searched for may be out of sight.
function showWhatWasFound() {
  for (const box of $$(SCROLLERS)) {
    const found = $("mark.found", box);
    if (found) box.scrollTop += found.getBoundingClientRect().top - box.getBoundingClientRect().top - 60;
  }
  if (new URLSearchParams(location.search).has("mark")) {
    $("mark.found", $(":target") || document)?.scrollIntoView({ block: "center" });
  }
}

function isInUse(main) {
  return Boolean($("input:focus, select:focus", main)) || !getSelection().isCollapsed;
}

async function poll() {
  try {
    if (!document.hidden) {
      const main = $("main");
      const answer = await fetch(main.dataset.status);
      const { version } = answer.status === 404 ? {} : await answer.json(); // Its trial is gone.
      const isStale = "live" in main.dataset && version !== main.dataset.version;
      if ((isStale || $("[data-waiting]")) && !isInUse(main)) await renew();
      $("#offline").hidden = true;
    }
  } catch {
    $("#offline").hidden = false;
  }
  setTimeout(poll, $("#offline").hidden ? POLL_MS : 5 * POLL_MS);
}

function onClick({ target }) {
  if (target.closest("#theme")) switchTheme();
  if (target.closest("[data-keeps-place]")) remembered("sessionStorage", "place", scrollY);
}

document.addEventListener("DOMContentLoaded", () => {
  const place = Number(remembered("sessionStorage", "place"));
  const step = new URLSearchParams(location.search).get("step");
  if (place) scrollTo(0, place);
  else if (step) document.getElementById(`step-${step}`)?.focus();
  remembered("sessionStorage", "place", 0);
  $$("[data-log]").forEach((log) => (log.scrollTop = log.scrollHeight));
  addEventListener("load", showWhatWasFound);
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", onClick);
  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-submits] select")) target.form.requestSubmit();
  });
  setTimeout(poll, POLL_MS);
});
