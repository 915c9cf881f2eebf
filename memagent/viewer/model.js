// Look things up in a run. Step 0 is the opening, and `run.end` follows the last step.

const CUE = "cue";

/** Give each step the reviews that came before it, and the reminders that reached it from earlier ones. */
function arrange(run) {
  run.end = run.steps.length;
  run.steps.push({ action: "End of the run so far", turns: [] });
  run.steps.forEach((step, number) => Object.assign(step, { number, reviews: [], arrived: [] }));
  const at = (number) => run.steps[Math.min(number, run.end)];
  for (const review of run.timeline) {
    at(review.before_step).reviews.push(review);
    review.delayed = Boolean(review.sent_before) && at(review.sent_before) !== at(review.before_step);
    if (review.delayed && review.reminder) at(review.sent_before).arrived.push(review);
  }
  for (const step of run.steps) {
    step.reminders = [...step.reviews.filter((r) => r.reminded_before && !r.delayed), ...step.arrived];
    step.has = {
      reminder: step.reminders.length > 0,
      unmarked: step.reminders.some((r) => !r.feedback),
      bad: step.reminders.some((r) => r.feedback === "bad"),
      stopped: step.reviews.some((r) => r.stopped),
      withheld: step.reviews.some((r) => r.reminder && !r.sent_before && !r.shadow),
      change: step.reviews.some((r) => r.operations.some((done) => done.did !== "refused")),
      fault: step.reviews.some((r) => r.fault),
      failure: step.turns.some((turn) => turn.failure),
    };
  }
  return run;
}

/** The bank before a step: for each name, its live versions, all it has had, and when it last changed. */
function bankAt(run, number) {
  const bank = { status: "", names: new Map() };
  for (const change of run.bank) {
    if (change.step > number && number < run.end) break;
    bank.status = change.status ?? bank.status;
    for (const [name, live] of change.live) {
      const ever = bank.names.get(name)?.ever ?? new Set();
      for (const place of live) ever.add(place);
      bank.names.set(name, { name, live, ever, changed: change.step });
    }
  }
  return bank;
}

/** The entries of the scope that reminders have cited by a step. They are no part of the run's own bank. */
function recalledAt(run, number) {
  const cited = run.timeline.filter((review) => review.reminder && review.before_step <= number);
  const places = new Set(cited.flatMap((review) => review.reminder.entries));
  return [...places].filter((place) => run.entries[place].run);
}

function stepName(run, number) {
  return number === 0 ? "the start" : number === run.end ? "the end" : `step ${number}`;
}
