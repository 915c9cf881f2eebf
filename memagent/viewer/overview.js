// The first page: what `memagent stats` prints. Each figure is a link to its runs.

const MOST_RECALLED = 8; // a scope's page has the count for each of its entries

const overviewPage = {
  load: async (address) => [await read("stats", address)],
  mount: mountFilters,

  draw([text], { page, ...filters }) {
    const stats = JSON.parse(text);
    const runsWith = (more, ...label) => label[0] && link({ page: "runs", ...filters, ...more }, label);
    entitle("Overview");
    drawFilters(stats, view.address);
    fill(byId("empty"), !stats.runs && nothingYet(stats, filters));
    update(byId("figures"), stats.runs > 0 && figures(stats, runsWith));
    byId("proof").hidden = !stats.runs;
    update(byId("gain"), h("h2", "Does memory help?"), drawGain(stats.holdout));
    update(byId("marks"), h("h2", "Are its reminders good?"), drawMarks(stats, runsWith));
    update(byId("stops"), h("h2", "Does the agent listen?"), drawStops(stats, runsWith));
    update(byId("bill"), h("h2", "What does it cost?"), drawBill(stats));
    update(byId("trends"), stats.by_time.length > 1 && trends(stats, runsWith));

    const section = (id, columns, rows) => {
      byId(id).parentElement.hidden = !rows.length;
      updateTable(byId(id), columns, rows);
    };
    const scoped = stats.by_scope.some(({ scope }) => scope);
    const citing = (entry, label, kind) => runsWith({ scope: entry.scope, entry: entry.key, with: kind }, label);
    const entryColumns = [
      ["entry", (entry) => [citing(entry, h("code", entry.key)), h("span.dim", entry.content)], "name"],
      scoped && ["scope", ({ scope, key }) => (scope === null ? "several" : scope && link({ page: "scope", scope, q: key }, scope)), "words"],
      ["sent", (entry) => amount(entry.reminders)],
      ["would-be", (entry) => amount(entry.shadow_reminders)],
      ["runs", (entry) => citing(entry, whole(entry.runs))],
    ];
    section("recalled", entryColumns.filter(Boolean), stats.entries.slice(0, MOST_RECALLED));
    const badColumns = [
      ["entry", (entry) => [citing(entry, h("code", entry.key), "bad"), h("span.dim", entry.content)], "name"],
      entryColumns[1],
      ["bad", (entry) => citing(entry, whole(entry.bad), "bad")],
      ["good", (entry) => citing(entry, amount(entry.good), "good")],
    ];
    section("bad-entries", badColumns.filter(Boolean), stats.bad_entries.slice(0, MOST_RECALLED));
    const causeColumns = (filter, label, detail) => [
      ["cause", (it) => [runsWith({ [filter]: it.cause }, label(it)), h("span.dim", detail(it))], "name"],
      ["reviews", (it) => whole(it.reviews)],
      ["runs", (it) => runsWith({ [filter]: it.cause }, whole(it.runs))],
    ];
    section("silences", causeColumns("silence", (it) => it.meaning, () => ""), stats.silences);
    const newest = (it) => it.newest !== it.cause && it.newest;
    section("faults", causeColumns("fault", (it) => it.cause, newest), stats.fault_causes);

    const scopeName = ({ scope }) => (scope ? link({ page: "scope", scope }, scope) : "No scope");
    const scopeColumns = totalColumns(({ scope }) => ({ scope }), runsWith);
    section("by-scope", [["scope", scopeName, "name"], ...scopeColumns], scoped ? stats.by_scope : []);
    const period = (it) => runsWith(spanOf(it), it.label);
    const periods = stats.by_time.filter((it) => it.runs).reverse();
    byId("by-time").previousElementSibling.textContent = `By ${stats.period}`;
    section("by-time", [[stats.period, period, "name"], ...totalColumns(spanOf, runsWith)], periods);
  },
};

const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.01 ? 1 : 0)}%`;
const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;
const headline = (figure, words) => h("p.headline", h("b", figure), " ", words);
const hint = (...words) => h("p.dim", words);

function drawGain(holdout) {
  if (!holdout) {
    return hint("To measure it, set ", h("code", "holdout=0.5"), ", then say how runs ended with ", h("code", "memagent outcome"), ".");
  }
  const { difference, interval, verdict, no_outcome: open } = holdout;
  const side = (name, label) => {
    const { runs, passed } = holdout[name];
    const bar = h("i");
    bar.style.width = `${runs ? (100 * passed) / runs : 0}%`;
    const counts = dotted(`${whole(passed)} of ${count(runs, "run")} passed`, `${whole(open[name])} with no outcome`);
    return h(`div.side.${name}`, h("span", label), h("div.track", bar), h("b", runs ? percent(passed / runs) : "–"), h("span.dim", counts));
  };
  // The colour follows the sentence, which claims nothing from a few runs, whatever their interval.
  const tone = verdict.startsWith("Memory helped") ? "good" : verdict.startsWith("Memory harmed") ? "bad" : "unclear";
  const range = interval && `in pass rate; 95% interval ${interval.map(points).join(" to ")}`;
  return [
    h(`div.${tone}`, h("p.verdict", verdict), difference !== null && headline(`${points(difference)} points`, range)),
    h("div", side("with_memory", "With memory"), side("without_memory", "Without")),
  ];
}

function drawMarks({ feedback: { good, bad }, good_share: known, ...stats }, runsWith) {
  const left = stats.reminders + stats.shadow_reminders - good - bad;
  const start = left > 0 && button([`Mark ${count(left, "reminder")} `, h("kbd", "m")], toUnmarked);
  if (start) start.classList.add("primary");
  if (!known) return [hint(start ? "Mark each one good or bad with one key, and the share that is good appears here." : "Once there are reminders, you can mark them good or bad here."), start];
  const marks = spaced(runsWith({ with: "good" }, `${whole(good)} good`), runsWith({ with: "bad" }, `${whole(bad)} bad`), !start && "all are marked");
  return [headline(percent(known.share), `are good; 95% interval ${known.interval.map(percent).join(" to ")}`), hint(marks), start];
}

function drawStops({ stops: { changed, insisted } }, runsWith) {
  if (!changed && !insisted) return hint("This shows once memory has stopped a draft of a live agent, with ", h("code", "shadow"), " off.");
  const times = `It changed course ${count(changed, "time")} and insisted ${count(insisted, "time")}.`;
  return [headline(percent(changed / (changed + insisted)), "of stops changed its course"), hint(runsWith({ with: "stopped" }, times))];
}

function drawBill({ bill: { per_1000_runs: cost, share_of_agent: share }, usage }) {
  if (cost === null) return hint(usage.calls ? "The memory model's price is not known, so only its tokens are counted below." : "Nothing: memory has called no model.");
  const ofAgent = share === null ? "The agent's own cost is not known for these runs." : `That is ${percent(share)} of the agent's own cost.`;
  return [headline(dollars(cost), "per 1,000 runs"), hint(ofAgent)];
}

const spanOf = ({ since, until }) => ({ since, until });

// For each figure: its heading, its short one, its text, and the filter that lists its runs.
const FIGURES = [
  ["runs", "runs", (it) => amount(it.runs), {}],
  ["reminders sent", "sent", (it) => amount(it.reminders), { with: "sent" }],
  ["would-be reminders", "would-be", (it) => amount(it.shadow_reminders), { with: "shadow" }],
  ["drafts stopped", "stopped", (it) => amount(it.drafts_stopped), { with: "stopped" }],
  ["faults", "faults", (it) => amount(it.faults), { with: "faults" }],
  ["cost", "cost", (it) => price(it.usage), { sort: "cost" }],
  ["waited", "waited", (it) => waited(it.usage), { sort: "waiting" }],
];

function totalColumns(narrow, runsWith) {
  return FIGURES.map(([, heading, text, filter]) => [heading, (it) => runsWith({ ...narrow(it), ...filter }, text(it))]);
}

function figures(stats, runsWith) {
  const { usage, agent_steps: steps } = stats;
  const share = (n) => n > 0 && steps > 0 && `${((100 * n) / steps).toFixed(1)} per 100 steps`;
  const notes = {
    runs: count(steps, "step"),
    sent: share(stats.reminders),
    "would-be": share(stats.shadow_reminders),
    stopped: share(stats.drafts_stopped),
    faults: `in ${count(stats.reviews, "review")}`,
    cost: usage.cost ? `${dollars(usage.cost / stats.runs)} a run` : usage.calls > 0 && count(tokens(usage), "token"),
    waited: waited(usage) && steps > 0 && `${seconds(usage.waited_seconds / steps)} a step`,
  };
  return FIGURES.map(([heading, short, text, filter]) =>
    runsWith(filter, h("span", heading), h("b", text(stats) || (short === "cost" ? "none" : "0")), h("span", notes[short])),
  );
}

function trends({ by_time: periods }, runsWith) {
  const chart = (title, of, format, filter) => {
    const top = highest(periods.map(of));
    const columns = periods.map((period) => {
      const bar = h("i");
      bar.style.height = `${(100 * of(period)) / top}%`;
      const anchor = runsWith({ ...spanOf(period), ...filter }, bar);
      // The table below has the same links, so the keyboard can skip these.
      const reading = { title: `${period.label}: ${format(of(period))}`, tabIndex: -1 };
      return of(period) ? Object.assign(anchor, reading) : h("span");
    });
    const caption = h("figcaption", h("span.reading", title), h("span", `at most ${format(top)}`));
    const ends = h("div.ends", h("span", periods[0].label), h("span", periods.at(-1).label));
    return top > 0 && h("figure", caption, h("div.columns", columns), ends);
  };
  return [
    chart("Runs", (it) => it.runs, whole, {}),
    chart("Reminders, with would-be", (it) => it.reminders + it.shadow_reminders, whole, { with: "reminders" }),
    chart("Faults", (it) => it.faults, whole, { with: "faults" }),
    chart("Cost", (it) => it.usage.cost ?? 0, dollars, { sort: "cost" }),
    chart("Waiting", (it) => it.usage.waited_seconds, seconds, { sort: "waiting" }),
  ];
}
