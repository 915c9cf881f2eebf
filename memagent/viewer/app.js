// Which page is shown: the address, keeping it up to date, and the keys that work everywhere.
//
// A page has `load(address)`, which gives texts, and `draw(texts, address)`, which is called again whenever
// they change. It may have `mount` and `unmount`, `arrive` for a visit, `keys` and `keysInSearch`.

const PAGES = index.served
  ? { overview: overviewPage, runs: listPage, scopes: scopesPage, scope: scopePage, run: runPage }
  : { runs: listPage, run: runPage };
const PAUSE = 1000; // ms between two looks at the store; after a slow answer, five times as long as it took

// `turn` counts requests, so that an answer which another has overtaken is dropped. `leaving` is true while
// the reader has asked for another place that is not shown yet.
const view = { page: null, address: {}, texts: [], leaving: false, turn: 0, timer: 0, failure: "" };

const notify = (text) => fill(byId("notice"), text);
const entitle = (title) => (document.title = `${title} · memagent`);
const parsed = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));

function nameAt(address) {
  if ("run" in address) return "run";
  return Object.hasOwn(PAGES, address.page) ? address.page : index.served ? "overview" : "run";
}

function followAddress() {
  const { token, ...address } = parsed(location.hash);
  if (token && index.served) keepToken(token);
  if (nameAt(address) === "run") address.run ||= index.runs?.[0]?.run ?? "";
  readdress(address, history.state); // without the token, so that a copied link does not pass it on
  view.leaving = true;
  refresh({ arriving: true, place: history.state });
}

function readdress(address, place = null) {
  view.address = parsed(`#${encoded(address)}`);
  history.replaceState(place, "", `#${encoded(address)}`);
}

/** Go somewhere, so that Back returns to this place. If it cannot be loaded, say so and stay. */
async function visit(address, { entry = null } = {}) {
  const turn = ++view.turn;
  view.leaving = true;
  clearTimeout(view.timer);
  try {
    const texts = await PAGES[nameAt(address)].load(address);
    if (turn !== view.turn) return;
    keepPlace();
    history.pushState(null, "", `#${encoded(address)}`);
    view.address = parsed(location.hash);
    show(texts, { arriving: true, entry });
  } catch (error) {
    if (turn !== view.turn) return;
    notify(error.message);
  }
  lookAgain(0);
}

async function refresh(how = {}) {
  const [turn, began] = [++view.turn, performance.now()];
  clearTimeout(view.timer);
  try {
    const texts = await PAGES[nameAt(view.address)].load(view.address);
    if (turn !== view.turn) return;
    if (view.failure) notify((view.failure = ""));
    show(texts, how);
  } catch (error) {
    if (turn !== view.turn) return;
    if (how.arriving || error instanceof Missing) mount(null);
    notify((view.failure = error.message));
  }
  lookAgain(performance.now() - began);
}

function lookAgain(took) {
  view.leaving = false;
  clearTimeout(view.timer);
  if (index.served && !document.hidden) view.timer = setTimeout(refresh, Math.max(PAUSE, 5 * took));
}

function show(texts, { arriving = false, entry = null, place = null }) {
  const name = nameAt(view.address);
  const [page, mounted] = [PAGES[name], view.page];
  if (page !== mounted) mount(name);
  else if (!arriving && texts.every((text, n) => text === view.texts[n])) return;
  view.texts = texts;
  page.draw(texts, view.address);
  if (page === mounted && !arriving) return;
  notify("");
  byId("sheet")?.scrollTo(0, 0);
  page.arrive?.(view.address, entry);
  if (place) returnTo(place);
}

function mount(name) {
  view.page?.unmount?.();
  Object.assign(view, { page: PAGES[name] ?? null, texts: [] });
  byId("page").className = name ?? "";
  fill(byId("page"), name && byId(`${name}-page`).content.cloneNode(true));
  document.title = "memagent";
  const section = { run: "runs", scope: "scopes" }[name] ?? name;
  for (const tab of byId("tabs").children) tab.setAttribute("aria-current", tab.dataset.page === section);
  view.page?.mount();
  byId("sheet")?.focus(); // so that the arrows and the space bar scroll it
}

const stops = () => [...byId("page").querySelectorAll("a, button, summary")];

/** Note in the browser's history where the reader is on this page. */
function keepPlace() {
  const scrolled = [...byId("page").querySelectorAll(".scrolls")].map((it) => [it.id, it.scrollTop]);
  const place = { scrolled, focus: stops().indexOf(document.activeElement), layout: byId("page").className };
  history.replaceState(place, "");
}

function returnTo(place) {
  byId("page").className = place.layout;
  for (const [id, top] of place.scrolled) byId(id)?.scrollTo(0, top);
  stops()[place.focus]?.focus({ preventScroll: true });
  history.replaceState(place, "");
}

/** To the next or previous row of a list. */
function moveFocus(direction) {
  const rows = [...byId("page").querySelectorAll("#figures a, tbody, article")];
  const place = rows.findIndex((row) => row.contains(document.activeElement));
  const row = rows[Math.max(0, place + direction)];
  (row?.matches("tbody") ? row.querySelector("a") : row)?.focus();
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  kept.theme = style.colorScheme = dark ? "light" : "dark";
}

const toTab = (page) => () => page in PAGES && visit({ page });
const KEYS = {
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  o: toTab("overview"),
  r: toTab("runs"),
  s: toTab("scopes"),
  m: toUnmarked,
  t: switchTheme,
  "/": () => (byId("search") ? byId("search").select() : byId("filters")?.elements[0].focus()),
  "?": () => byId("help").showModal(),
};
const KEYS_ON_A_STEP = { ArrowDown: "j", ArrowUp: "k", Home: "g", End: "G" };

function actionFor({ target, key }) {
  if (target.closest("dialog[open], #note")) return null;
  if (target.id === "search") return view.page.keysInSearch[key];
  if (target.matches("select") && key === "Escape") return () => target.blur();
  if (target.matches("[name=scope]")) return null; // letters choose among the scopes
  const meant = (target.matches(".head") && KEYS_ON_A_STEP[key]) || key;
  return view.page?.keys?.[meant] ?? KEYS[meant];
}

function onKey(event) {
  // Some layouts type brackets with AltGr, which Windows reports as Ctrl and Alt.
  const modified = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const action = !modified && !event.isComposing && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action(event);
}

document.documentElement.style.colorScheme = kept.theme ?? "";
for (const tab of [...byId("tabs").children]) if (!(tab.dataset.page in PAGES)) tab.remove();
const { from } = parsed(location.hash); // the id of the report's link that led here
const backTo = from ? `${index.back}#${encodeURIComponent(from)}` : index.back;
const wayBack = index.back && Object.assign(h("a", "Back to the report"), { href: backTo });
fill(byId("heading"), wayBack, index.heading && h("span", index.heading));
byId("theme").onclick = switchTheme;
byId("keys").onclick = KEYS["?"];
for (const it of document.querySelectorAll("dialog .cancel")) it.onclick = () => it.closest("dialog").close();
addEventListener("keydown", onKey);
addEventListener("click", (event) => event.target.closest("a") && keepPlace(), { capture: true });
addEventListener("popstate", followAddress);
document.addEventListener("visibilitychange", () => index.served && !document.hidden && refresh());
followAddress();
