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
  // The search is among the texts, since the same hits need other marks when it changes.
  load: async (address) => [await read("scope", address), address.q],

  mount() {
    byId("add").onclick = () => edit({ scope: view.address.scope });
    byId("search").oninput = ({ target }) => narrow({ q: target.value || null, most: null });
  },

  arrive(address) {
    byId("search").value = address.q ?? "";
  },

  draw([text], { scope = "", q = "", most = PAGE_OF_ENTRIES }) {
    const { entries, passages, counts, known, similar_scopes: similar } = JSON.parse(text);
    entitle(scope);
    fill(byId("title"), scope);
    update(byId("about"), known && [link({ page: "overview", scope }, "Its figures"), link({ page: "runs", scope }, "Its runs")]);
    const cards = (wanted) => entries.filter(wanted).map((entry) => withMarks(drawLasting(scope, entry), q));
    const groups = [
      ["entries", cards((entry) => entry.live.length)],
      ["ended", cards((entry) => !entry.live.length)],
      ["in the steps of its runs", passages.map((passage) => withMarks(drawPassage(passage), q))],
    ].filter(([, members]) => members.length);
    update(byId("rows"), groups.map(([group, members]) => [h("h3", group), members]));
    const [total, listed] = [counts.entries + counts.passages, entries.length + passages.length];
    const meant = similar.length && [" Did you mean ", spaced(...similar.map((name) => link({ page: "scope", scope: name }, name))), "?"];
    fill(byId("found"), known ? describeFound(counts, listed, q.trim()) : [noSuchScope(scope), meant]);
    const showMore = () => narrow({ most: Number(most) + PAGE_OF_ENTRIES });
    fill(byId("more"), listed < total && button(`More (${whole(total - listed)} not shown)`, showMore));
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

function describeFound({ entries, passages }, listed, sought) {
  const total = entries + passages;
  const ofEntries = `${whole(entries)} ${entries === 1 ? "entry" : "entries"}`;
  const part = listed < total ? ` The newest ${whole(listed)} are shown.` : "";
  if (!sought) return total ? `${ofEntries}.${part}` : "This scope has no entries.";
  if (total) return `${whole(total)} found: ${ofEntries} and ${count(passages, "passage")} of steps.${part}`;
  return `Nothing has “${sought}”.${listed ? " These are the closest:" : ""}`;
}

/** Mark each word of the search in a card, and unfold an earlier version if only that has them. */
function withMarks(card, sought) {
  const words = sought.split(/\s+/).filter(Boolean).sort((a, b) => b.length - a.length);
  if (!words.length) return card;
  const pattern = new RegExp(words.map((word) => patternOf(word).source).join("|"), "gi");
  for (const part of card.querySelectorAll("code, p, q")) markHits(part, pattern, -1);
  card.querySelector("mark")?.closest("details")?.setAttribute("open", "");
  return card;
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
  const form = showForm(byId("forget"), fields, async (given) => {
    const done = JSON.parse(await change("forget", given));
    const others = done.others.length && `Other entries ${given.in_others ? "changed" : "left as they were"}: ${done.others.map(nameOf).join(", ")}.`;
    fill(byId("done"), `Erased ${count(done.versions.length, "version")} of ${fields.key}, and ${erasedPlaces(done)} `, others);
  });
  const submit = Object.assign(form.querySelector("[type=submit]"), { disabled: true });
  fill(byId("to-forget"), h("p.dim", "Looking for its words in this scope…"));
  form.querySelector(".cancel").focus();
  try {
    const plan = JSON.parse(await change("forget", { ...fields, dry_run: true }));
    if (form.elements.key.value !== fields.key) return; // the dialog has moved on
    const agree = Object.assign(h("input"), { type: "checkbox", name: "in_others" });
    fill(
      byId("to-forget"),
      h("p", `This erases these versions, and ${erasedPlaces(plan)}`),
      h("ul", plan.versions.map(entryLine)),
      plan.others.length && [h("label.choice", agree, " Also change these other entries:"), h("ul", plan.others.map(entryLine))],
    );
    submit.disabled = false;
  } catch (error) {
    fill(byId("to-forget"));
    fill(form.querySelector(".problem"), error.message);
  }
}

const nameOf = ({ key, context }) => (context ? `${key}@${context}` : key);
const entryLine = (entry) => h("li", h("b", nameOf(entry)), ` ${entry.content}`, entry.without && ` → ${entry.without}`);

function erasedPlaces({ values, common, steps, reviews }) {
  const quoted = (words) => words.map((word) => `“${word}”`).join(", ");
  const named = values.length ? ` and the values ${quoted(values)}` : "";
  const left = common.length ? ` The scope uses ${quoted(common)} elsewhere too, so that stays.` : "";
  return `its words${named} from ${count(steps, "step")} and ${count(reviews, "review")}.${left}`;
}

/** Add or correct an entry. Nothing is saved until the dialog has shown every other entry that would end. */
function edit(fields) {
  let [seen, turn] = [[], 0];
  const others = (entries) => entries.filter((entry) => nameOf(entry) !== fields.key).map((entry) => entryLine(entry).textContent);
  const preview = async () => {
    const mine = ++turn;
    const { scope, key } = valuesOf(form);
    const { entries, known } = JSON.parse(await read("ending", { scope, key }));
    if (mine !== turn || !byId("edit").open) return others(entries);
    const ending = `Saving ends ${entries.length > 1 ? "these entries, which stay" : "this entry, which stays"} in the history:`;
    fill(
      byId("to-end"),
      scope && !known && h("p", `${noSuchScope(scope)} Saving starts it.`),
      entries.length && [h("p", ending), h("ul", entries.map(entryLine))],
    );
    return (seen = others(entries));
  };
  fill(byId("edit-title"), fields.key ? "Correct an entry" : "Add an entry");
  const form = showForm(byId("edit"), fields, async (given) => {
    const before = seen;
    if ((await preview()).some((line) => !before.includes(line))) {
      throw new Error("Nothing is saved yet. Read what will end, then save again.");
    }
    await change("set", given);
  });
  const showEnding = () => preview().catch(() => {}); // saving reports a server that does not answer
  for (const name of ["scope", "key"]) {
    Object.assign(form.elements[name], { readOnly: Boolean(fields[name]), oninput: showEnding });
  }
  if (fields.key) showEnding();
  form.elements[fields.key ? "content" : fields.scope ? "key" : "scope"].focus();
}

/** A typed scope loses the spaces around it. One that the page filled in is the name of a scope as it is. */
function valuesOf(form) {
  const given = Object.fromEntries(new FormData(form));
  return form.elements.scope.readOnly ? given : { ...given, scope: given.scope.trim() };
}

const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/(?<![.?])$/, ".");

/** Show a dialog whose values go to `save`. A refusal stays in the dialog, beside what was typed. */
function showForm(dialog, fields, save) {
  const form = dialog.querySelector("form");
  const [problem, submit] = [form.querySelector(".problem"), form.querySelector("[type=submit]")];
  for (const input of form.querySelectorAll("[name]")) input.value = fields[input.name] ?? "";
  fill(problem);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.disabled) return;
    const given = valuesOf(form);
    submit.disabled = true;
    try {
      await save(given);
      dialog.close();
      if (view.page === scopePage) refresh();
      else visit({ page: "scope", scope: given.scope });
    } catch (error) {
      fill(problem, sentence(error.message));
    }
    submit.disabled = false;
  };
  const typed = () => JSON.stringify([...form.querySelectorAll("[name]:not([type=checkbox])")].map((it) => it.value));
  const untouched = typed();
  dialog.oncancel = (event) => {
    if (typed() === untouched) return;
    event.preventDefault();
    fill(problem, "Your text is not saved yet. Save it, or press Cancel to drop it.");
  };
  dialog.onkeydown = (event) => {
    if (event.key === "Escape") dialog.oncancel(event); // a browser lets a page refuse `cancel` only once
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  dialog.onclose = () => {
    if (dialog.open) return;
    form.reset(); // or it would still hold words that have been erased
    for (const id of ["to-forget", "to-end"]) fill(byId(id));
  };
  dialog.showModal();
  return form;
}
