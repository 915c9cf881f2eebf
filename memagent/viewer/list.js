// The list of runs, and the filters that it shares with the overview.

const CHIPS = {
  entry: (key) => `recalled ${key}`,
  silence: (cause) => `silence: ${cause}`,
  fault: (cause) => `fault: ${cause}`,
  since: (at) => `since ${date(Number(at))}`,
  until: (at) => `until ${date(Number(at))}`,
};
const ANY = "*"; // the value of an option that filters nothing out; the others begin with "="

// The fields of an address that go along from a list to its runs, and from run to run.
const CARRIED = ["scope", "days", "with", "sort", "after", "from", ...Object.keys(CHIPS)];
const filtersOf = (address) => Object.fromEntries(Object.entries(address).filter(([name]) => CARRIED.includes(name)));

const outcomeOf = ({ passed }) => (passed === null ? "" : passed ? "passed" : "failed");
const sideOf = ({ held_out: out }) => (out === null ? "" : out ? "without memory" : "with memory");
const amount = (n) => (n ? whole(n) : "");
const waited = (usage) => (usage.waited_seconds >= 0.0005 ? seconds(usage.waited_seconds) : "");

const listPage = {
  load: async (address) => [await readRuns(address)],

  mount() {
    mountFilters();
    byId("start-marking").onclick = toUnmarked;
  },

  draw([text], address) {
    const found = JSON.parse(text);
    const { runs, more } = found;
    const { page, ...filters } = address;
    entitle("Runs");
    drawFilters(found, address);
    const any = (of) => runs.some(of);
    const inScope = ({ scope }) => scope && (index.served ? link({ page: "scope", scope }, scope) : scope);
    const columns = [
      ["run", (run) => [link({ run: run.run, ...filtersOf(address) }, run.title), h("span.dim", dotted(run.run, run.name && run.task))], "name"],
      any((run) => run.scope) && ["scope", inScope, "words"],
      ["started", (run) => date(run.started), "date"],
      any(sideOf) && ["holdout", sideOf, "words"],
      any(outcomeOf) && ["outcome", outcomeOf, "words"],
      ["steps", (run) => whole(run.agent_steps)],
      ["reviews", (run) => amount(run.reviews)],
      ["reminders", (run) => amount(run.reminders)],
      any((run) => run.shadow_reminders) && ["would-be", (run) => amount(run.shadow_reminders)],
      any((run) => run.drafts_stopped) && ["stopped", (run) => amount(run.drafts_stopped)],
      ["faults", (run) => amount(run.faults)],
      any((run) => price(run.usage)) && ["cost", (run) => price(run.usage)],
      ["waited", (run) => waited(run.usage)],
    ];
    updateTable(byId("rows"), columns.filter(Boolean), runs, nothingYet(found, filters));
    update(
      byId("more"),
      address.after && link({ ...address, after: null }, "First page"),
      more && link({ ...address, after: runs.at(-1).run }, "Next page"),
    );
  },

  keys: { "]": () => [...byId("more").children].find((it) => it.text === "Next page")?.click() },
};

function nothingYet({ exists, store, scopes }, filters) {
  if (index.served && !exists) return `There is no store at ${store} yet. Runs appear here as they happen.`;
  if (filters.scope && scopes && !scopes.includes(filters.scope)) return noSuchScope(filters.scope);
  return Object.keys(filters).length ? "No run matches." : "There are no runs yet.";
}

const noSuchScope = (scope) => `The store has no scope named “${scope}”.`;

function mountFilters() {
  byId("filters").hidden = !index.served;
  byId("filters").onchange = ({ target: { name, value } }) => {
    visit({ ...view.address, after: null, [name]: value === ANY ? null : value.slice(1) });
  };
}

function drawFilters({ scopes = [] }, address) {
  const option = (label, value) => Object.assign(h("option", label), { value });
  const named = [...new Set([...scopes, address.scope])].filter(Boolean).map((name) => option(name, `=${name}`));
  update(byId("filters").elements.scope, option("All scopes", ANY), named, option("No scope", "="));
  for (const select of byId("filters").querySelectorAll("select")) {
    select.value = select.name in address ? `=${address[select.name]}` : ANY;
  }
  const chips = Object.keys(CHIPS).filter((name) => address[name]).map((name) => {
    const chip = link({ ...address, [name]: null, after: null }, CHIPS[name](address[name]), " ×");
    return Object.assign(chip, { className: "chip", title: "Remove this filter" });
  });
  update(byId("chips"), chips);
}
