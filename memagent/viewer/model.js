// Load runs, and look things up in them. Step 0 is the opening, and `run.end` follows the last step.

const CUE = "cue";
const index = JSON.parse(byId("index").textContent);
const loaded = new Map();

/** The run with this id or, failing that, the first one listed with this name. */
async function loadRun(wanted) {
  const listed = index.runs.find((r) => r.run === wanted) ?? index.runs.find((r) => r.name === wanted);
  const id = listed?.run ?? wanted;
  if (!loaded.has(id)) loaded.set(id, arrange({ ...(await readRun(id, listed)), started: listed?.started }));
  return loaded.get(id);
}

async function readRun(id, listed) {
  if (!index.served) {
    if (!listed) throw new Error(`Run ${id} is not in this file.`);
    return JSON.parse(byId(`run-${index.runs.indexOf(listed)}`).textContent);
  }
  const response = await fetch(`run?${new URLSearchParams({ id })}`).catch(() => {
    throw new Error("The server does not answer. Start `memagent view` again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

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
    step.has = {
      reminder: step.arrived.length > 0 || step.reviews.some((r) => r.reminder && r.sent_before && !r.delayed),
      withheld: step.reviews.some((r) => r.reminder && !r.sent_before),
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

function searchText(run, step) {
  const ofEntry = (entry) => entry && `${entry.name} ${entry.content}`;
  const ofReview = (review) => [
    [review.reminder?.text, review.silence, review.fault],
    review.operations.map((done) => done.text ?? ofEntry(run.entries[done.entry])),
  ];
  const parts = () => [step.turns.map((t) => [t.tool, t.text]), [...step.reviews, ...step.arrived].map(ofReview)];
  return (step.text ??= parts().flat(Infinity).join("\n").toLowerCase());
}

function stepName(run, number) {
  return number === 0 ? "the start" : number === run.end ? "the end" : `step ${number}`;
}
