// The timeline. Each step is a few short lines, and only the chosen one is drawn in full.

const row = (kind, label, ...content) => h(`div.row.${kind}`, h("span.label", label), h("div.text", content));

function drawStep(run, step, { open = false, entry = null } = {}) {
  const label = step.number === 0 ? "task" : step.number === run.end ? "end" : `step ${step.number}`;
  const head = h("button.row.head", h("span.label", label), h("span.text", step.action || "(no text)"));
  head.tabIndex = open ? 0 : -1; // one stop for Tab, however long the run
  head.setAttribute("aria-expanded", open);
  const item = h(
    open ? "li.step.open" : "li.step",
    step.reviews.map((review) => reviewRows(run, review, open)),
    step.arrived.map((review) => reminderRow(run, review, open)),
    head,
    open ? turnsInFull(step, entry) : step.number > 0 && step.turns.slice(1).map(turnLine),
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

function turnsInFull(step, entry) {
  const quoted = entry && quotedTurn(step, entry);
  const inHead = (turn) => turn.source === "agent" && turn.text === step.action && turn.text.length < 60;
  return step.turns.filter((turn) => turn === quoted || !inHead(turn)).map((turn) => {
    const text = h("pre", turn === quoted ? highlighted(turn.text, entry.quote) : turn.text || "(no text)");
    const label = turn.failure ? "failed" : turn.source;
    return row(turn.failure ? "turn.failure" : "turn", label, turn.tool && h("span.dim", turn.tool), text);
  });
}

function reviewRows(run, review, open) {
  return [
    open && row("review", "review", describeReview(review)),
    review.operations.map((done) => operationRow(run, done, open)),
    review.fault && row("fault", "fault", review.fault),
    decisionRow(run, review, open),
  ];
}

function describeReview({ model, usage }) {
  const { fresh_tokens: fresh, cached_tokens: cached, output_tokens: output } = usage;
  return dotted(
    model === CUE ? "none needed: a cue" : model,
    usage.calls && `${whole(fresh)} fresh, ${whole(cached)} cached, ${whole(output)} output tokens`,
    usage.cost !== null && dollars(usage.cost),
    usage.waited_seconds && `the agent waited ${seconds(usage.waited_seconds)}`,
  );
}

function operationRow(run, done, open) {
  if (done.did !== "saved") return row(done.did, done.did, done.text);
  const entry = run.entries[done.entry];
  return row("saved", "saved", h("code", entry.name), " ", entry.content, open && quoteButton(run, entry));
}

function decisionRow(run, review, open) {
  if (review.delayed) return row("silent", "queued", `a reminder, sent before step ${review.sent_before}`);
  if (review.reminder) return reminderRow(run, review, open);
  if (review.fault && review.silence === "fault") return null;
  return row("silent", "silent", review.silence === "chosen" ? "by choice" : review.silence);
}

function reminderRow(run, review, open) {
  const cited = open ? review.reminder.entries.map((place) => run.entries[place]) : [];
  const kind = review.sent_before ? "reminder" : "withheld";
  const tags = [
    review.model === CUE && "cue",
    review.usage.extra_agent_calls && "reply held",
    !review.sent_before && (review.silence || "not sent yet"),
  ];
  const tagged = tags.map((tag) => tag && [h("span.tag", tag), " "]);
  return row(kind, kind, tagged, review.reminder.text, cited.map((entry) => quoteButton(run, entry)));
}
