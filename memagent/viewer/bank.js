// The bank, as it stood before the chosen step.

let cards = new Map(); // kept from step to step: that is quicker, and opened versions stay open

function drawBank(run, number) {
  const bank = bankAt(run, number);
  const names = [...bank.names.values()].sort((a, b) => b.changed - a.changed);
  const earlier = cards;
  cards = new Map();
  const card = (held) => {
    const key = JSON.stringify([run.run, held.name, held.changed]);
    cards.set(key, earlier.get(key) ?? drawCard(run, held));
    cards.get(key).classList.toggle("fresh", held.changed === number);
    return cards.get(key);
  };
  const groupOf = (held) => (held.live.length ? run.entries[held.live.at(-1)].kind : "deleted");
  const groups = ["knowledge", "procedural", "deleted"].flatMap((group) => {
    const members = names.filter((held) => groupOf(held) === group);
    return members.length ? [heading(group, members.length), ...members.map(card)] : [];
  });
  const status = bank.status ? [heading("private status"), h("p.status", bank.status)] : [];
  const parts = [...status, ...groups];
  update(byId("bank"), parts.length ? parts : [h("p.status.dim", "The bank is empty.")]);
  const inside = number > 0 && number < run.end;
  byId("bank-title").textContent = `Bank ${inside ? "before" : "at"} ${stepName(run, number)}`;
}

const heading = (name, size) => h("h3", name, size && h("span.dim", ` ${whole(size)}`));

/** Leaves in place the children that stay, so that they keep their focus and their layout. */
function update(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function drawCard(run, { name, live, ever }) {
  const replaced = [...ever].filter((place) => !live.includes(place)).reverse();
  const conflict = live.length > 1;
  const version = (place) => drawVersion(run, run.entries[place]);
  const older = replaced.length && h("details", h("summary", count(replaced.length, "earlier version")));
  if (older) older.ontoggle = () => fill(older, older.firstChild, replaced.map(version));
  return h(
    conflict ? "article.conflict" : "article",
    h("h4", h("code", name), conflict && h("span.tag", "conflict")),
    live.map(version),
    older,
  );
}

function drawVersion(run, entry) {
  const tags = [entry.outcome?.replace("_", " "), entry.lasting && "lasting", entry.cue && `cue: ${entry.cue}`];
  return h(
    "div.version",
    h("p", entry.content, " ", h("span.facts", dotted(`v${entry.version}`, ...tags))),
    quoteButton(run, entry),
  );
}
