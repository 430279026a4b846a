// Blind review: its clock, its keys, and votes that wait for a viewer that is down.
"use strict";

const RETRY_MS = 2000;
const WAITING = "waiting-vote "; // With a vote's address, it is that vote's key in the storage.
const ballot = $("#ballot:has([name=choice])");
const waiting = new Map(); // By address. The storage has them too, unless the browser refuses.
let [shownMs, shownSince] = [0, document.hidden ? null : performance.now()];
let [isSending, isLeaving] = [false, false];

// Counts only while the pair is on the screen.
function secondsShown() {
  if (shownSince !== null) shownMs += performance.now() - shownSince;
  shownSince = document.hidden ? null : performance.now();
  return shownMs / 1000;
}

function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function forget(address) {
  waiting.delete(address);
  stored((storage) => storage.removeItem(WAITING + address));
}

function warn(text, discarded) {
  $("#trouble").hidden = !text;
  $("#trouble span").textContent = text;
  $("#discard").hidden = !discarded;
  $("#discard").onclick = () => (forget(discarded), warn(""));
}

// A vote is forgotten only once the viewer has said that it is stored.
async function send(address, { time, ...fields }) {
  const body = new URLSearchParams({ ...fields, waited: (Date.now() - time) / 1000 });
  const options = { method: "POST", body, headers: { accept: "application/json" } };
  const answer = await fetch(address, options).catch(() => null);
  const { next, problem } = (await answer?.json().catch(() => null)) ?? {};
  if (next) {
    forget(address);
    warn(address === ballot?.action ? "" : "The vote that was waiting is stored now.");
    if (address !== ballot?.action) return;
    isLeaving = true;
    return location.assign(next);
  }
  const mend = answer?.status === 401
    ? "The viewer was started again. Open the address that it printed, in another tab."
    : `The viewer does not answer. Start it again with --port ${location.port || 80}.`;
  const told = `Your vote is not stored yet. ${problem ?? mend} This browser keeps it, and tries again.`;
  if ($("#trouble span").textContent !== told) warn(told, problem && address);
}

async function sendAll() {
  if (isSending) return;
  isSending = true;
  for (const [address, vote] of waiting) {
    // Another tab may have sent it, and it may have been undone since.
    const isSent = vote.isKept && !stored((storage) => storage.getItem(WAITING + address));
    if (!isSent) await send(address, vote);
    else if (waiting.delete(address) && address === ballot?.action) location.assign("/review");
  }
  isSending = false;
}

function cast(event) {
  event.preventDefault();
  if (isLeaving || (isSending && waiting.has(ballot.action))) return;
  choose(event.submitter);
  const [choice, reviewer] = [event.submitter.value, ballot.elements.reviewer.value];
  const vote = { choice, reviewer, seconds: secondsShown(), time: Date.now() };
  vote.isKept = stored((storage) => (storage.setItem(WAITING + ballot.action, JSON.stringify(vote)), true));
  waiting.set(ballot.action, vote);
  $("#hint").textContent = "Storing your vote…";
  sendAll();
}

function choose(button) {
  for (const each of $$("[data-choose]")) each.setAttribute("aria-pressed", each === button);
  $("#hint").textContent = `Press Enter to vote: ${button.lastChild.textContent.trim()}.`;
}

// It takes two different keys to vote, so a key too many casts no vote on the next pair.
// They come ahead of the viewer's own keys.
function onReviewKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || ["d", "?"].includes(key)) return;
  if (target.matches("input")) return key === "Enter" && target.form === ballot && target.blur();
  event.stopPropagation();
  if (key.startsWith("Arrow") && target.matches(".scroll") && target.scrollWidth > target.clientWidth) return;
  const choice = $$("[data-choose]").find((each) => each.dataset.choose === key);
  const casts = key === "Enter" && !target.matches("a, button, summary");
  const controls = $$(casts ? "[data-choose][aria-pressed=true]" : `[data-press="${CSS.escape(key)}"]`);
  if (!choice && !controls.length) return;
  event.preventDefault();
  if (choice) {
    target.blur();
    choose(choice);
  } else if (!event.repeat && !isLeaving) controls.forEach((control) => control.click());
}

for (const key of stored(Object.keys) ?? []) {
  const vote = key.startsWith(WAITING) && stored((storage) => JSON.parse(storage.getItem(key)));
  if (vote) waiting.set(key.slice(WAITING.length), { ...vote, isKept: true });
}
sendAll();
setInterval(sendAll, RETRY_MS);
ballot?.addEventListener("submit", cast);
document.addEventListener("visibilitychange", secondsShown);
addEventListener("keydown", onReviewKey, true);
addEventListener("pageshow", (event) => event.persisted && location.reload());
addEventListener("beforeunload", (event) => {
  if ([...waiting.values()].some((vote) => !vote.isKept)) event.preventDefault();
});
