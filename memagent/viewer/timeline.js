// The timeline. Each step is a few short lines, and only the chosen one is drawn in full.
// The class `own` is on our own words and on repeats of the run's, which a search leaves out.

const MOST_CHANGES = 3; // of one review; the rest are folded away
const REACTIONS = { changed: "the agent changed course", insisted: "the agent insisted" };

const row = (kind, label, ...content) => h(`div.row.${kind}`, h("span.label.own", label), h("div.text", content));

function drawStep(run, step, { open = false, entry = null } = {}) {
  const label = step.number === 0 ? "task" : step.number === run.end ? "end" : `step ${step.number}`;
  const head = h("button.row.head.own", h("span.label", label), h("span.text", step.action || "(no text)"));
  head.tabIndex = open ? 0 : -1; // one stop for Tab, however long the run
  head.setAttribute("aria-expanded", open);
  const stop = step.reviews.find((review) => review.stopped);
  const item = h(
    open ? "li.step.open" : "li.step",
    step.unreviewed && row("silent.own", "no review", step.unreviewed),
    step.reviews.map((review) => reviewRows(run, review, open)),
    step.arrived.map((review) => reminderRow(run, review, open)),
    stop && !open && row("stopped.code", "stopped", h("s", stop.draft.action)),
    head,
    open ? turnsInFull(run, step, stop, entry) : step.number > 0 && step.turns.slice(1).map(turnLine),
  );
  item.dataset.step = step.number;
  item.style.setProperty("--rows", item.childElementCount); // its height until it is first in sight
  return item;
}

function turnLine(turn) {
  if (turn.failure) return row("failure.code", "failed", turn.failure);
  const line = turn.text.trim().slice(0, 240) || "(no text)";
  return row(turn.source === "user" ? "user" : "result.code", turn.source, line);
}

function turnsInFull(run, step, stop, entry) {
  const quoted = entry && quotedTurn(step, entry);
  return step.turns.map((turn, place) => {
    const text = h("pre", turn === quoted ? highlighted(turn.text, entry.quote) : turn.text || "(no text)");
    if (stop && place === 0) return row("turn", "agent", beside(run, stop.draft, turn, text));
    const label = turn.failure ? "failed" : turn.source;
    return row(turn.failure ? "turn.failure" : "turn", label, turn.tool && h("span.dim", turn.tool), text);
  });
}

function beside(run, draft, reply, text) {
  if (draft.text === reply.text) {
    const why = run.replayed ? "the reply is the same, as it always is in a replay" : "the agent insisted, and replied the same";
    return h("div.draft", h("span.dim.own", `the stopped draft; ${why}`), text);
  }
  return h(
    "div.pair",
    h("div.draft", h("span.dim.own", "the stopped draft"), h("pre", draft.text || "(no text)")),
    h("div.reply", h("span.dim.own", "the reply that replaced it"), text),
  );
}

function reviewRows(run, review, open) {
  const { operations } = review;
  const first = operations.length > MOST_CHANGES + 1 ? MOST_CHANGES : operations.length;
  const rows = (some) => some.map((done) => operationRow(run, done, open));
  const more = first < operations.length && h("span.own", `and ${whole(operations.length - first)} more`);
  const rest = () => folded(`${run.run} ${review.before_step}`, more, rows(operations.slice(first)));
  return [
    open && row("review.own", "review", describeReview(run, review)),
    rows(operations.slice(0, first)),
    more && (open ? rest() : row("review", "", more)),
    review.fault && row("fault", "fault", review.fault),
    decisionRow(run, review, open),
  ];
}

const setOff = (review) => (review.cause ? `set off by ${review.cause}` : "its cause was not recorded");

function describeReview(run, review) {
  const { model, usage } = review;
  const { fresh_tokens: fresh, cached_tokens: cached, output_tokens: output } = usage;
  return dotted(
    model === CUE ? "none needed: a cue" : model,
    !review.reminder && review.cause && setOff(review),
    usage.calls && `${whole(fresh)} fresh, ${whole(cached)} cached, ${whole(output)} output tokens`,
    usage.cost !== null && dollars(usage.cost),
    usage.waited_seconds && `${run.replayed ? "a live agent would have" : "the agent"} waited ${seconds(usage.waited_seconds)}`,
  );
}

function operationRow(run, done, open) {
  if (done.did !== "saved") return row(done.did, done.did, done.text);
  const entry = run.entries[done.entry];
  return row("saved", "saved", h("code", entry.name), " ", entry.content, open && quoteLink(entry, run.run));
}

function decisionRow(run, review, open) {
  if (review.delayed) return row("silent.own", "queued", `a reminder, sent before step ${review.sent_before}`);
  if (review.reminder) return reminderRow(run, review, open);
  if (review.fault && review.silence === "fault") return null;
  return row("silent.own", "silent", open ? review.why_in_full : review.why);
}

function reminderRow(run, review, open) {
  const cited = review.reminder.entries.map((place) => run.entries[place]);
  const keys = [...new Set(cited.map((entry) => entry.name))].map((name, place) => [place > 0 && ", ", h("code", name)]);
  const why = spaced(
    !review.sent_before && review.why,
    setOff(review),
    review.delayed && `decided before step ${review.before_step}`,
    review.draft && review.shadow && "it would have stopped this reply",
    review.usage.extra_agent_calls && !review.stopped && "the reply was held",
    REACTIONS[review.reaction],
    keys.length && ["cites ", keys],
  );
  const [kind, label] = review.sent_before
    ? ["reminder", "reminder"]
    : review.shadow
      ? ["reminder.would-be", "would-be"]
      : ["withheld", "withheld"];
  const quotes = open && cited.map((entry) => quoteLink(entry, run.run));
  const marked = review.feedback && h("p.feedback", h(`span.tag.own.${review.feedback}`, `marked ${review.feedback}`), " ", review.feedback_note);
  return row(kind, label, h("p.said", review.reminder.text), h("p.why", why), quotes, marked);
}
