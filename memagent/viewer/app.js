// Which run and step are shown, and the address, keys and controls that change them.

const shown = { run: null, number: 0, pointCharts: null, moves: 0 };
const notify = (text) => fill(byId("notice"), text);
const itemOf = (number) => byId("timeline").children[number];
const address = (id, step) => `#${new URLSearchParams(step === undefined ? { run: id } : { run: id, step })}`;

/** Show a run at a step. With `entry`, highlight its quote; with `remember`, Back returns from there. */
async function go({ id = shown.run.run, number, entry = null, remember = false, focus = true }) {
  const move = ++shown.moves;
  let run = shown.run;
  try {
    if (id !== run?.run) run = await loadRun(id);
  } catch (error) {
    return notify(error.message);
  }
  if (move !== shown.moves) return; // the reader went elsewhere while this run was loading
  if (run !== shown.run) drawRun(run);
  number = Math.max(0, Math.min(run.end, number ?? 0));
  choose(number, entry, focus);
  const lost = entry && !itemOf(number).querySelector("mark");
  notify(lost && "The quote is not in the stored text of this step. It may have been erased.");
  history[remember ? "pushState" : "replaceState"](null, "", address(run.run, number));
}

function choose(number, entry, focus) {
  const { run } = shown;
  itemOf(shown.number).replaceWith(drawStep(run, run.steps[shown.number]));
  const item = drawStep(run, run.steps[number], { open: true, entry });
  itemOf(number).replaceWith(item);
  shown.number = number;
  filter();
  drawBank(run, number);
  shown.pointCharts(number);
  byId("scrub").value = number;
  const mark = item.querySelector("mark");
  mark?.scrollIntoView({ block: "center" }); // within a long output,
  item.scrollIntoView({ block: item.offsetHeight > byId("timeline").clientHeight ? "start" : "nearest" });
  mark?.scrollIntoView({ block: "nearest" }); // and again, if the step is taller than the timeline
  if (focus) item.querySelector(".head").focus({ preventScroll: true });
}

function drawRun(run) {
  Object.assign(shown, { run, number: 0, pointCharts: drawCharts(run) });
  const { usage } = run;
  const models = [...new Set(run.timeline.map((review) => review.model))].filter((model) => model !== CUE);
  const title = run.name || run.task || run.run;
  document.title = `${title} · memagent`;
  document.body.classList.add("has-run");
  fill(byId("title"), title);
  const by = models.length && `memory agent: ${models.join(", ")}`;
  fill(byId("about"), dotted(`run ${run.run}`, date(run.started), run.scope && `scope ${run.scope}`, by));
  const totals = {
    steps: whole(run.agent_steps),
    reviews: whole(run.reviews),
    reminders: whole(run.reminders),
    faults: whole(run.faults),
    tokens: whole(tokens(usage)),
    cost: usage.cost !== null ? dollars(usage.cost) : usage.calls ? "unknown" : "none",
    waited: seconds(usage.waited_seconds),
  };
  fill(byId("totals"), Object.entries(totals).map(([name, value]) => h("div", h("dt", name), h("dd", value))));
  fill(byId("timeline"), run.steps.map((step) => drawStep(run, step)));
  byId("scrub").max = run.end;
  index.runs.forEach((listed, place) => {
    const link = byId("runs").children[place];
    link.setAttribute("aria-current", listed.run === run.run);
    if (listed.run === run.run) link.scrollIntoView({ block: "nearest" });
  });
}

function runLink(run) {
  const counts = [count(run.agent_steps, "step"), count(run.reminders, "reminder")];
  const link = h(
    "a",
    h("b", run.name || run.task || run.run),
    h("span", dotted(...counts, run.faults && count(run.faults, "fault"))),
    h("span", date(run.started)),
  );
  return Object.assign(link, { href: address(run.run), title: run.task });
}

function matching() {
  const [words, only] = [byId("search").value.trim().toLowerCase(), byId("only").value];
  const fits = (step) => (!only || step.has[only]) && (!words || searchText(shown.run, step).includes(words));
  return shown.run.steps.filter(fits);
}

/** The chosen step stays in sight even when it does not match, since the bank beside it is its bank. */
function filter() {
  const found = new Set(matching());
  [...byId("timeline").children].forEach((item, number) => {
    item.hidden = !found.has(shown.run.steps[number]) && number !== shown.number;
  });
  fill(byId("matches"), found.size < shown.run.steps.length && `${count(found.size, "step")} found`);
}

function advance(direction, steps = matching()) {
  const beyond = (step) => (step.number - shown.number) * direction > 0;
  const next = direction > 0 ? steps.find(beyond) : steps.findLast(beyond);
  if (next) go({ number: next.number });
}

function switchRun(direction) {
  const next = index.runs[index.runs.findIndex((listed) => listed.run === shown.run.run) + direction];
  if (next) go({ id: next.run, remember: true });
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

const reminded = () => shown.run.steps.filter((step) => step.has.reminder);
const KEYS = {
  j: () => advance(1),
  k: () => advance(-1),
  n: () => advance(1, reminded()),
  p: () => advance(-1, reminded()),
  g: () => go({ number: 0 }),
  G: () => go({ number: shown.run.end }),
  "]": () => switchRun(1),
  "[": () => switchRun(-1),
  "/": () => byId("search").select(),
  b: () => (byId("bank").querySelector("button, summary") ?? byId("bank")).focus(),
  t: switchTheme,
  Escape: () => itemOf(shown.number).querySelector(".head").focus(),
};
const KEYS_ON_A_STEP = { ArrowDown: KEYS.j, ArrowUp: KEYS.k, Home: KEYS.g, End: KEYS.G };
const KEYS_IN_SEARCH = { Escape: KEYS.Escape, Enter: () => go({ number: matching()[0]?.number ?? shown.number }) };

function onKey(event) {
  // Some layouts type brackets with AltGr, which Windows reports as Ctrl and Alt.
  const modified = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (!shown.run || modified || event.isComposing) return;
  const { target, key } = event;
  const onStep = target.matches(".head") && KEYS_ON_A_STEP[key];
  const action = target.id === "search" ? KEYS_IN_SEARCH[key] : onStep || KEYS[key];
  if (!action) return;
  event.preventDefault();
  action();
}

function followAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const id = wanted.get("run") || index.runs[0]?.run;
  if (id) go({ id, number: Number.parseInt(wanted.get("step"), 10) || 0 });
  else notify("There are no runs yet.");
}

fill(byId("runs"), index.runs.map(runLink));
byId("theme").onclick = switchTheme;
byId("search").oninput = byId("only").onchange = () => {
  filter();
  itemOf(shown.number).scrollIntoView({ block: "nearest" });
};
byId("scrub").oninput = (event) => go({ number: event.target.valueAsNumber, focus: false });
byId("timeline").onclick = (event) => {
  const item = event.target.closest(".step:not(.open)");
  if (item) go({ number: Number(item.dataset.step) });
};
addEventListener("keydown", onKey);
addEventListener("hashchange", followAddress);
followAddress();
