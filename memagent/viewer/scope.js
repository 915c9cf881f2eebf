// The scopes, and the page of one: what it remembers, and the forms that change that.

const PAGE_OF_ENTRIES = 100;

const scopesPage = {
  load: async () => [await read("scopes", {})],

  mount() {
    byId("add").onclick = () => edit({});
  },

  draw([text]) {
    const { listed, exists, store } = JSON.parse(text);
    entitle("Scopes");
    const columns = [
      ["scope", ({ scope }) => link({ page: "scope", scope }, scope), "name"],
      ["last run", (it) => age(it.last_run), "date"],
      ["entries", (it) => whole(it.entries)],
      ["runs", ({ scope, runs }) => runs > 0 && link({ page: "runs", scope }, whole(runs))],
    ];
    const none = "There are no scopes yet. A scope is a name under which entries outlive a run.";
    updateTable(byId("rows"), columns, listed, exists ? none : `There is no store at ${store} yet.`);
  },

  keys: { a: () => byId("add").click() },
};

const scopePage = {
  load: async (address) => [await read("scope", address)],

  mount() {
    byId("add").onclick = () => edit({ scope: view.address.scope });
    byId("search").oninput = ({ target }) => narrow({ q: target.value || null, most: null });
  },

  arrive(address) {
    byId("search").value = address.q ?? "";
  },

  draw([text], { scope = "", q, most = PAGE_OF_ENTRIES }) {
    const { entries, passages, more } = JSON.parse(text);
    entitle(scope);
    fill(byId("title"), scope);
    update(byId("about"), link({ page: "overview", scope }, "Its figures"), link({ page: "runs", scope }, "Its runs"));
    const cards = (wanted) => entries.filter(wanted).map((entry) => drawLasting(scope, entry));
    const groups = [
      ["entries", cards((entry) => entry.live.length)],
      ["ended", cards((entry) => !entry.live.length)],
      ["in the steps of its runs", passages.map(drawPassage)],
    ].filter(([, members]) => members.length);
    const parts = groups.map(([group, members]) => [h("h3", group), members]);
    update(byId("rows"), parts.length ? parts : h("p.dim", q ? "Nothing matches." : "This scope has no entries."));
    fill(byId("more"), more && button("More entries", () => narrow({ most: Number(most) + PAGE_OF_ENTRIES })));
  },

  keys: {
    a: () => byId("add").click(),
    e: () => document.activeElement.closest("article")?.querySelector(".correct")?.click(),
    x: () => document.activeElement.closest("article")?.querySelector(".forget")?.click(),
  },
  keysInSearch: { Enter: () => moveFocus(1), Escape: () => byId("sheet").focus() },
};

function narrow(fields) {
  readdress({ ...view.address, ...fields });
  refresh();
}

function drawLasting(scope, entry) {
  const { name, live, earlier, reminders, shadow_reminders: wouldBe } = entry;
  const recalls = dotted(reminders && `recalled ${count(reminders, "time")}`, wouldBe && `${whole(wouldBe)} would-be`);
  const { content } = live.at(-1) ?? earlier[0];
  // A card that looks the same is kept, so its buttons ask the address for the scope.
  const here = () => ({ scope: view.address.scope, key: name });
  const correct = button(live.length ? "Correct" : "Restore", () => edit({ ...here(), content }));
  const forget = button("Forget", () => confirmForget(here()));
  correct.classList.add("correct");
  forget.classList.add("forget");
  const often = recalls ? link({ page: "runs", scope, entry: name }, recalls) : h("span.dim", "never recalled");
  return Object.assign(drawCard(entry, "", h("span.beside", often, correct, forget)), { tabIndex: -1 });
}

function drawPassage(passage) {
  const source = quoteLink({ ...passage, quote: passage.content.slice(0, 200) }, "");
  source.querySelector("q")?.remove();
  return Object.assign(h("article", h("p.passage", passage.content), source), { tabIndex: -1 });
}

/** Show all that forgetting would change, and say afterwards what it did. */
async function confirmForget(fields) {
  const form = showForm(byId("forget"), "forget", fields, (done, given) => {
    const others = done.others.length && `Other entries ${given.in_others ? "changed" : "left as they were"}: ${done.others.map(nameOf).join(", ")}.`;
    fill(byId("done"), `Erased ${count(done.versions.length, "version")} of ${fields.key}, and ${erasedPlaces(done)} `, others);
  });
  const submit = Object.assign(form.querySelector("[type=submit]"), { disabled: true });
  fill(byId("to-forget"), h("p.dim", "Looking for its words in this scope…"));
  form.querySelector(".cancel").focus();
  try {
    const plan = JSON.parse(await change("forget", { ...fields, dry_run: true }));
    if (form.elements.key.value !== fields.key) return; // the dialog has moved on
    const line = (entry) => h("li", h("b", nameOf(entry)), ` ${entry.content}`, entry.without && ` → ${entry.without}`);
    const agree = Object.assign(h("input"), { type: "checkbox", name: "in_others" });
    fill(
      byId("to-forget"),
      h("p", `This erases these versions, and ${erasedPlaces(plan)}`),
      h("ul", plan.versions.map(line)),
      plan.others.length && [h("label.choice", agree, " Also change these other entries:"), h("ul", plan.others.map(line))],
    );
    submit.disabled = false;
  } catch (error) {
    fill(byId("to-forget"));
    fill(form.querySelector(".problem"), error.message);
  }
}

const nameOf = ({ key, context }) => (context ? `${key}@${context}` : key);

function erasedPlaces({ values, common, steps, reviews }) {
  const quoted = (words) => words.map((word) => `“${word}”`).join(", ");
  const named = values.length ? ` and the values ${quoted(values)}` : "";
  const left = common.length ? ` The scope uses ${quoted(common)} elsewhere too, so that stays.` : "";
  return `its words${named} from ${count(steps, "step")} and ${count(reviews, "review")}.${left}`;
}

function edit(fields) {
  fill(byId("edit-title"), fields.key ? "Correct an entry" : "Add an entry");
  const form = showForm(byId("edit"), "set", fields);
  for (const name of ["scope", "key"]) form.elements[name].readOnly = Boolean(fields[name]);
  form.elements[fields.key ? "content" : fields.scope ? "key" : "scope"].focus();
}

/** Show a dialog whose form goes to `path`. A refusal stays in the dialog, beside what was typed. */
function showForm(dialog, path, fields, onDone) {
  const form = dialog.querySelector("form");
  const [problem, submit] = [form.querySelector(".problem"), form.querySelector("[type=submit]")];
  for (const input of form.querySelectorAll("[name]")) input.value = fields[input.name] ?? "";
  fill(problem);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.disabled) return;
    const given = Object.fromEntries(new FormData(form));
    submit.disabled = true;
    try {
      const answer = await change(path, given);
      onDone?.(JSON.parse(answer), given);
      dialog.close();
      if (view.page === scopePage) refresh();
      else visit({ page: "scope", scope: given.scope });
    } catch (error) {
      fill(problem, error.message);
    }
    submit.disabled = false;
  };
  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  dialog.onclose = () => {
    if (dialog.open) return;
    form.reset(); // or it would still hold words that have been erased
    fill(byId("to-forget"));
  };
  dialog.showModal();
  return form;
}
