// Mark the chosen step's reminder as good or bad, and go on to the next one that has no mark.
//
// A mark is only ever for the reminder in sight. A key that comes while the page is on its way to another
// reminder, or too soon after it for anyone to have read it, is refused and never queued.

const TIME_TO_SEE = 250; // ms

// `busy` is a promise while a mark is saved or the next reminder is sought. `trail` has the places marked
// in this tab, and `notes` has the typed notes that are not saved yet.
const marking = { busy: null, pause: 0, trail: [], notes: new Map() };

const chosenReminders = () => shown.run.steps[shown.number].reminders;
const chosenPlace = () => shown.run && `${shown.run.run} ${shown.number}`;
const tell = (...words) => (view.page === runPage ? fill(byId("marked"), words) : notify(words));

function mountMarking() {
  byId("good").onclick = () => mark("good");
  byId("bad").onclick = () => mark("bad");
  byId("save-note").onclick = saveNote;
  byId("last-mark").onclick = toLastMark;
  byId("unmarked").onclick = toUnmarked;
  byId("note").oninput = ({ target }) => {
    marking.notes.set(chosenPlace(), target.value);
    drawMarking();
  };
  byId("note").onkeydown = (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") saveNote();
    focusStep();
  };
}

function drawMarking() {
  if (view.page !== runPage || !shown.run) return;
  const [first] = chosenReminders();
  const note = marking.notes.get(chosenPlace()) ?? first?.feedback_note ?? "";
  byId("marking").hidden = !index.served || !shown.run.steps.some((step) => step.has.reminder);
  byId("verdict").hidden = !first;
  byId("marked").dataset.hint = first ? `Is the reminder before ${stepName(shown.run, shown.number)} good?` : "This step has no reminder.";
  for (const verdict of ["good", "bad"]) {
    byId(verdict).disabled = Boolean(marking.busy || marking.pause);
    byId(verdict).setAttribute("aria-pressed", first?.feedback === verdict);
  }
  if (byId("note").value !== note) byId("note").value = note;
  byId("save-note").hidden = !first?.feedback || note === first.feedback_note;
  byId("last-mark").hidden = !marking.trail.length;
}

/** Call this when the page, and not the reader, has chosen another step. */
function pauseMarks() {
  clearTimeout(marking.pause);
  marking.pause = setTimeout(() => {
    marking.pause = 0;
    drawMarking();
  }, TIME_TO_SEE);
  drawMarking();
}

function mark(verdict, { onward = true } = {}) {
  if (!index.served) return notify("This file is read-only. Reminders are marked in `memagent view`.");
  if (marking.busy || marking.pause || view.leaving) return notify("That key came too soon, so it marked nothing.");
  if (!chosenReminders().length) return notify("This step has no reminder to mark. Press n for the next one.");
  busyWith(saveMark(verdict, onward));
}

function busyWith(work) {
  marking.busy = work
    .catch((error) => notify(error.message))
    .finally(() => {
      marking.busy = null;
      drawMarking();
    });
  drawMarking();
}

async function saveMark(verdict, onward) {
  const [here, run, note] = [chosenPlace(), shown.run.run, byId("note").value];
  const steps = [...new Set(chosenReminders().map((review) => review.reminded_before))];
  for (const step of steps) await change("mark", { run, step, verdict, note });
  if (marking.notes.get(here) === note) marking.notes.delete(here);
  if (!onward) return refresh().then(() => tell("The note is saved."));
  const place = { run, step: steps.at(-1) };
  marking.trail.push(place);
  await goOn(place, `Marked ${verdict}. `, here);
}

/** The note of a reminder that has no mark yet is saved with its mark. */
function saveNote() {
  const verdict = chosenReminders()[0]?.feedback;
  if (verdict) mark(verdict, { onward: false });
  else tell("The note will be saved when you mark this reminder.");
}

function toUnmarked() {
  if (index.served && !marking.busy) busyWith(goOn(view.address, "", chosenPlace()));
}

/** Go to the first unmarked reminder after a place, unless the reader has left `here` meanwhile. */
async function goOn({ run, step }, done, here) {
  const [filters, page] = [filtersOf(view.address), view.page];
  const { next, left } = JSON.parse(await read("unmarked", { ...filters, id: run, step }));
  if (view.leaving || view.page !== page || chosenPlace() !== here) return;
  if (next) await visit({ ...next, ...filters });
  else await refresh();
  if (next) pauseMarks();
  const { scope, days, since, until } = filters;
  const among = Object.keys(filters).some((name) => !["sort", "after"].includes(name)) ? " in the selected runs" : "";
  const figures = view.page !== overviewPage && link({ page: "overview", scope, days, since, until }, "See the figures");
  tell(done, next ? `${count(left, "reminder")} left to mark${among}.` : [`No unmarked reminder is left${among}. `, figures]);
}

/** Go back to the last reminder that was marked, to mark it anew or to add a note. */
async function toLastMark() {
  await marking.busy;
  const place = marking.trail.pop();
  if (!place) return;
  await visit({ ...place, ...filtersOf(view.address) });
  tell("You marked this one. Mark it anew, or go on to the next unmarked one.");
}

const markingKey = (verdict) => (event) => event.repeat || mark(verdict);
