// The page of one run: which step is chosen, and the keys and controls that change it.

const LONG_NAME = 120; // characters
const LONG_RUN = 200; // steps; beyond it, the browser lays out only those in sight

// `hits` has a count for each step, and `hit` is the current one within the chosen step.
const NOTHING_SHOWN = { run: null, text: "", list: [], number: 0, entry: null, pattern: null, hits: [], hit: 0 };
const shown = { ...NOTHING_SHOWN };
const itemOf = (number) => byId("timeline").children[number];
const sum = (values) => values.reduce((a, b) => a + b, 0);

const runPage = {
  load: (address) => Promise.all([readRun(address.run), readRuns(filtersOf(address))]),

  mount() {
    byId("search").oninput = search;
    byId("only").onchange = () => {
      drawTimeline();
      choose(shown.number, { entry: shown.entry, hit: shown.hit, focus: false });
    };
    mountMarking();
    byId("previous").onclick = () => nextHit(-1);
    byId("next").onclick = () => nextHit(1);
    byId("open-bank").onclick = openBank;
    byId("close-bank").onclick = backToStep;
    byId("scrub").oninput = (event) => choose(event.target.valueAsNumber, { focus: false });
    byId("timeline").onclick = (event) => {
      const item = event.target.closest(".step:not(.open)");
      if (item) choose(Number(item.dataset.step));
    };
  },

  unmount: () => Object.assign(shown, NOTHING_SHOWN),

  draw([text, list]) {
    const before = shown.run;
    if (text !== shown.text) {
      const run = arrange(JSON.parse(text));
      const following = run.run === before?.run && shown.number === before.end && run.end > before.end;
      const focused = document.activeElement.matches(".head");
      Object.assign(shown, { run, text, number: following ? run.end : Math.min(shown.number, run.end) });
      shown.hits = shown.pattern ? countHits(run, shown.pattern) : [];
      drawHeader(run);
      drawTimeline();
      drawChoice();
      if (focused) focusStep();
      if (following) choose(run.end, { focus: false });
      if (following) pauseMarks();
    }
    drawSide(JSON.parse(list));
  },

  arrive(address, entry) {
    byId("page").classList.remove("bank-open");
    if (address.only || address.find) {
      byId("only").value = address.only ?? "";
      byId("search").value = address.find ?? "";
      applySearch();
    }
    choose(Number.parseInt(address.step, 10) || 0, { entry });
    byId("runs").querySelector("[aria-current='true']")?.scrollIntoView({ block: "nearest" });
    if (entry?.quote && !itemOf(shown.number).querySelector("mark")) {
      notify("The quote is not in the stored text of this step. It may have been erased.");
    }
  },

  keys: {
    j: () => advance(1, listed),
    k: () => advance(-1, listed),
    n: () => advance(1, (step) => step.has.reminder),
    p: () => advance(-1, (step) => step.has.reminder),
    y: markingKey("good"),
    x: markingKey("bad"),
    c: () => byId("note").focus(),
    u: toLastMark,
    g: () => choose(0),
    G: () => choose(shown.run.end),
    "]": () => switchRun(1),
    "[": () => switchRun(-1),
    b: openBank,
    Escape: backToStep,
  },
  keysInSearch: { Enter: (event) => nextHit(event.shiftKey ? -1 : 1), Escape: backToStep },
};

/** Open a step. With `entry`, its quote is marked in place of the search's hits. */
function choose(number, { entry = null, hit = 0, focus = true } = {}) {
  const left = shown.number;
  Object.assign(shown, { number: Math.max(0, Math.min(shown.run.end, number)), entry, hit });
  for (const each of new Set([left, shown.number])) itemOf(each).replaceWith(drawItem(shown.run.steps[each]));
  fill(byId("marked"));
  drawChoice();
  reveal();
  if (focus) focusStep();
  notify("");
  const [only, find] = [byId("only").value || null, byId("search").value.slice(0, LONGEST) || null];
  readdress({ run: shown.run.run, step: shown.number, ...filtersOf(view.address), only, find });
}

/** The chosen step stays in sight even when it does not match, since the bank beside it is its bank. */
function drawItem(step) {
  const { run, pattern, entry } = shown;
  const open = step.number === shown.number;
  const item = drawStep(run, step, { open, entry });
  if (shown.hits[step.number] && !open) item.append(hitRow(step, pattern));
  if (shown.hits[step.number] && open && !entry) markHits(item, pattern, shown.hit);
  item.hidden = !open && !listed(step);
  return item;
}

const passes = (step) => !byId("only").value || step.has[byId("only").value];
const listed = (step) => passes(step) && (!shown.pattern || shown.hits[step.number] > 0);
const hitsIn = (steps) => sum(steps.filter(passes).map((step) => shown.hits[step.number]));

function drawTimeline() {
  byId("timeline").classList.toggle("long", shown.run.end > LONG_RUN);
  update(byId("timeline"), shown.run.steps.map(drawItem));
  drawMatches();
}

function drawChoice() {
  drawBank(shown.run, shown.number);
  shown.pointCharts(shown.number);
  Object.assign(byId("scrub"), { max: shown.run.end, value: shown.number });
  drawMatches();
  drawMarking();
}

function drawMatches() {
  const { run, pattern, number } = shown;
  const total = pattern ? hitsIn(run.steps) : 0;
  const place = total && listed(run.steps[number]) && hitsIn(run.steps.slice(0, number)) + shown.hit + 1;
  const found = place ? `${whole(place)} of ${whole(total)}` : total ? `${whole(total)} found` : "No match";
  fill(byId("matches"), pattern ? found : byId("only").value && count(run.steps.filter(passes).length, "step"));
  byId("previous").hidden = byId("next").hidden = !total;
}

/** Bring the chosen step into sight, and of a tall one, the part that the reader came for. */
function reveal() {
  const item = itemOf(shown.number);
  const top = () => byId("find").getBoundingClientRect().bottom;
  const bottom = innerHeight - byId("marking").offsetHeight;
  const tall = item.offsetHeight > bottom - top();
  if (shown.number > 0) item.scrollIntoView({ block: tall ? "start" : "nearest" });
  else for (const id of ["main", "timeline"]) byId(id).scrollTop = 0;
  const target = ["mark.current", "mark", ".reminder .said"].map((it) => item.querySelector(it)).find(Boolean);
  if (!target) return;
  target.closest("details")?.setAttribute("open", "");
  const box = () => target.getBoundingClientRect();
  const output = target.closest("pre");
  if (output) output.scrollTop += box().top - output.getBoundingClientRect().top - output.clientHeight / 3;
  if (box().top < top() || box().bottom > bottom - 24) target.scrollIntoView({ block: "center" });
}

const focusStep = () => itemOf(shown.number).querySelector(".head").focus({ preventScroll: true });

function openBank() {
  byId("page").classList.add("bank-open");
  (byId("bank").querySelector(".quote[href], summary") ?? byId("bank")).focus();
}

function backToStep() {
  byId("page").classList.remove("bank-open");
  focusStep();
}

function applySearch() {
  shown.pattern = patternOf(byId("search").value);
  shown.hits = shown.pattern ? countHits(shown.run, shown.pattern) : [];
  drawTimeline();
}

function search() {
  applySearch();
  choose((shown.pattern && shown.run.steps.find(listed)?.number) ?? shown.number, { focus: false });
}

function beyond(direction, fits) {
  const further = (step) => (step.number - shown.number) * direction > 0 && fits(step);
  return direction > 0 ? shown.run.steps.find(further) : shown.run.steps.findLast(further);
}

function advance(direction, fits) {
  const next = beyond(direction, fits);
  if (next) choose(next.number);
}

function nextHit(direction) {
  const { run, number, hits } = shown;
  if (!shown.pattern) return;
  const hit = shown.hit + direction;
  if (listed(run.steps[number]) && hit >= 0 && hit < hits[number]) return choose(number, { hit, focus: false });
  const next = beyond(direction, listed) ?? (direction > 0 ? run.steps.find(listed) : run.steps.findLast(listed));
  if (next) choose(next.number, { hit: direction > 0 ? 0 : hits[next.number] - 1, focus: false });
}

function switchRun(direction) {
  const next = shown.list[shown.list.findIndex((run) => run.run === shown.run.run) + direction];
  if (next) visit({ run: next.run, ...filtersOf(view.address) });
}

function drawHeader(run) {
  const { usage, scope } = run;
  const models = [...new Set(run.timeline.map((review) => review.model))].filter((model) => model !== CUE);
  const title = run.name && run.name.length <= LONG_NAME ? run.name : run.title;
  fill(byId("title"), title).title = run.name || run.task;
  entitle(title);
  const inScope = scope && ["scope ", index.served ? link({ page: "scope", scope }, scope) : scope];
  const by = models.length && `memory agent: ${models.join(", ")}`;
  fill(byId("about"), spaced(`run ${run.run}`, date(run.started), run.replayed && "a replay", inScope, by));
  const totals = {
    steps: whole(run.agent_steps),
    reviews: whole(run.reviews),
    reminders: (run.reminders || !run.shadow_reminders) && whole(run.reminders),
    "would-be reminders": run.shadow_reminders && whole(run.shadow_reminders),
    "drafts stopped": run.drafts_stopped && whole(run.drafts_stopped),
    faults: whole(run.faults),
    tokens: usage.calls && whole(tokens(usage)),
    cost: price(usage) || "none",
    waited: seconds(usage.waited_seconds),
    holdout: sideOf(run),
    outcome: outcomeOf(run) || (sideOf(run) && "not given"),
  };
  fill(byId("totals"), Object.entries(totals).map(([name, value]) => value && h("div", h("dt", name), h("dd", value))));
  shown.pointCharts = drawCharts(run);
}

function drawSide({ runs, more }) {
  shown.list = runs;
  const filters = filtersOf(view.address);
  const links = runs.map((run) => {
    const counts = dotted(
      count(run.agent_steps, "step"),
      (run.reminders || !run.shadow_reminders) && count(run.reminders, "reminder"),
      run.shadow_reminders && `${whole(run.shadow_reminders)} would-be`,
      run.faults && count(run.faults, "fault"),
      outcomeOf(run),
    );
    const anchor = link({ run: run.run, ...filters }, h("b", run.title), h("span", counts), h("span", date(run.started)));
    anchor.setAttribute("aria-current", run.run === shown.run.run);
    return Object.assign(anchor, { title: run.name || run.task });
  });
  update(byId("runs"), links, more && link({ page: "runs", ...filters, after: runs.at(-1).run }, "More runs"));
}
