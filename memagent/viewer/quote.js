// Find an entry's quote in its step, and say where it came from.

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

/** A button that leads to the quote, with its source before it. */
function quoteButton(run, entry) {
  if (entry.source === "inferred") return h("div.quote.dim", "inferred, with no evidence");
  const elsewhere = entry.run && entry.run !== run.run;
  const where = dotted(
    entry.tool ? `${entry.source} ${entry.tool}` : entry.source,
    entry.step ? `step ${entry.step}` : "at the start",
    elsewhere && dotted(`run ${entry.run.slice(0, 8)}`, date(entry.at)),
  );
  const button = h("button.quote", h("span.where", where), " ", h("q", entry.quote));
  button.title = "Show the quote in the run";
  button.onclick = () => go({ id: entry.run || run.run, number: entry.step, entry, remember: true });
  return button;
}
