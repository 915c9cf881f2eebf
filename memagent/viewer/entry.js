// Draw an entry, say where its quote came from, and find that quote in its step.

const SPACE = /[^\S\ufeff]|[\x1c-\x1f\x85]/g; // what Python splits on
const squeeze = (text) => text.replace(SPACE, "");

/** The start and end of `quote` in `text`, ignoring white space, or null. */
function locate(text, quote) {
  const words = squeeze(quote);
  const first = words ? squeeze(text).indexOf(words) : -1;
  if (first < 0) return null;
  let [start, last] = [first, first + words.length - 1];
  for (const space of text.matchAll(SPACE)) {
    if (space.index > last) break;
    if (space.index <= start) start++;
    last++;
  }
  return [start, last + 1];
}

/** The turn that holds the quote. The same words may be in several, so the entry's source decides. */
function quotedTurn(step, entry) {
  const holding = step.turns.filter((turn) => locate(turn.text, entry.quote));
  return holding.find((turn) => turn.source === entry.source && turn.tool === entry.tool) ?? holding[0];
}

function highlighted(text, quote) {
  const [start, end] = locate(text, quote);
  return [text.slice(0, start), h("mark", text.slice(start, end)), text.slice(end)];
}

/** A link to the quote, with its source before it. `home` is the id of the run whose bank this is, if any. */
function quoteLink(entry, home) {
  if (entry.source === "inferred") return h("div.quote.own", "inferred, with no evidence");
  if (entry.source === "operator") return h("div.quote.own", spaced("set by the operator", age(entry.at)));
  const elsewhere = entry.run && entry.run !== home;
  const source = entry.tool ? `${entry.source} ${entry.tool}` : entry.source;
  const quote = entry.quote && h("q", entry.quote);
  if (entry.run === "imported") return h("div.quote.own", spaced(source, "imported", age(entry.at)), " ", quote);
  const step = entry.step ? `step ${entry.step}` : "at the start";
  const where = spaced(source, step, elsewhere && `run ${entry.run.slice(0, 8)}`, elsewhere && age(entry.at));
  const place = { run: entry.run || home, step: entry.step, ...(home && filtersOf(view.address)) };
  const anchor = link(place, h("span.where", where), " ", quote);
  anchor.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(place, { entry });
  };
  return Object.assign(anchor, { className: "quote own", title: "Show the quote in the run" });
}

function drawVersion(entry, home) {
  const lasting = home && entry.lasting && "lasting";
  const tags = [entry.outcome?.replace("_", " "), lasting, entry.cue && `cue: ${entry.cue}`];
  const facts = h("span.facts", dotted(`v${entry.version}`, ...tags));
  return h("div.version", h("p", entry.content, " ", facts), quoteLink(entry, home));
}

/** One name: its live versions, which conflict if there are several, and its earlier ones. */
function drawCard({ name, live, earlier }, home, ...beside) {
  const versions = (entries) => entries.map((entry) => drawVersion(entry, home));
  const conflict = live.length > 1;
  return h(
    conflict ? "article.conflict" : "article",
    h("h4", h("code", name), conflict && h("span.tag", "conflict"), beside),
    versions(live),
    earlier.length > 0 && folded(`${home} ${name}`, count(earlier.length, "earlier version"), versions(earlier)),
  );
}
