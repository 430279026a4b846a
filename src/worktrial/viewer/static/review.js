// The clock of blind review.
"use strict";

// Counts only while the pair is on the screen.
function timeReview(ballot) {
  let [total, since] = [0, document.hidden ? null : performance.now()];
  const count = () => {
    if (since !== null) total += performance.now() - since;
    since = document.hidden ? null : performance.now();
  };
  document.addEventListener("visibilitychange", count);
  ballot.addEventListener("submit", () => {
    count();
    ballot.elements.seconds.value = total / 1000;
  });
}

if ($("#ballot").elements.seconds) timeReview($("#ballot"));
