"""Runs with every kind of review, written straight into a store."""

from dataclasses import replace

from memagent._support.usage import Usage
from memagent.memory.bank import Entry, Operation
from memagent.memory.history import CHOSEN, CUE, FAULT, SHADOW, History, Review
from memagent.memory.reminder import Reminder
from memagent.run import Call, Run, Step, Turn
from memagent.store import writes
from memagent.store.changes import NewRun
from memagent.store.database import Database

DAY = 86_400
MONDAY = 1_767_614_400  # 2026-01-05, at noon in Greenwich


def reply(command):
    return Turn("agent", "", (Call.of("bash", command),))


def step(command, output="ok"):
    return Step(reply(command), (Turn("tool", output, tool="bash"),))


def entry(key, content, quote, source, step, **more):
    tool = "bash" if source == "tool" else ""
    return Entry(
        key=key, kind="knowledge", content=content, quote=quote, source=source, step=step, tool=tool, **more
    )


def review(before_step, *done, model="openai:memory", **more):
    operations = tuple(Operation("save", {}, saved=it) if isinstance(it, Entry) else it for it in done)
    usage = Usage(calls=1, fresh_tokens=900, output_tokens=100, waited_seconds=before_step % 7, cost=0.01)
    defaults = {"usage": usage, "cause": "interval", "silence": "" if "reminder" in more else CHOSEN}
    return Review(before_step=before_step, model=model, operations=operations, **defaults | more)


def run(id, steps=(), reviews=(), task="Do it.", started=MONDAY, **more):
    return History(Run(id, (Turn("user", task),), list(steps), **more), list(reviews), started=started)


def support():
    gold = entry("tier", "Gold", "I am a Gold member", "user", 0)
    regular = entry("tier", "Regular", "tier: regular", "tool", 1, version=2)
    silver = entry("tier", "Silver", "tier: silver", "tool", 3, version=3)
    seat = entry("seat", "Aisle", "an aisle seat", "user", 0, run="earlier", at=1e9)
    steps = [
        step("grep 'tier: regular'", "🙂 name: Mia\n  tier:\n\tregular\nbags: 2"),
        step("book", "Error: no seats"),
        step("upgrade", "tier: silver"),
        step("book", "booked"),
        step("mail", "sent"),
    ]
    cued = Reminder("Mia sits on the aisle.", (seat,))
    reviews = [
        review(1, gold, cause="start"),
        review(2, regular, reminder=Reminder("The tiers differ.", (gold, regular)), sent_before=3),
        review(3, silence=FAULT, fault="memory answered 500: request 17 failed"),
        review(4, silver, reminder=Reminder("Now Silver.", (silver,)), silence=SHADOW),
        review(5, model=CUE, cause="cue", reminder=cued, sent_before=5, usage=Usage()),
        review(6, Operation("memory_delete", {}, deleted="tier"), Operation("remind", {}, refused="no keys")),
    ]
    return run("support", steps, reviews, "Hello, I am a Gold member.", MONDAY + 3 * DAY, scope="mia")


def earlier():
    seat = entry("seat", "Aisle", "an aisle seat", "user", 0, lasting=True)
    return run("earlier", [step("ls")], [review(2, seat)], "I always want an aisle seat.", scope="mia")


def checked():
    """Under `check`: one draft passes, one only reads, and one is stopped."""
    rule = entry("push", "No force", "Never force a push", "user", 0, context="main")
    stop = {"reminder": Reminder("No forced push.", (rule,)), "sent_before": 3, "draft": reply("git push -f")}
    reviews = [review(1, model="rules", cause="draft"), review(3, rule, cause="draft", **stop)]
    steps = [step("touch a"), step("cat a"), step("git pull --rebase")]
    history = run("checked", steps, reviews, "Never force a push.", MONDAY + DAY, scope="repo")
    return replace(history, unreviewed=["reversible"] * 3)


def troubled():
    said = Reminder("Again.", (entry("it", "It", "Do it", "user", 0),))
    reviews = [
        review(2, silence=FAULT, fault="memory answered 500: request 18 failed"),
        review(3, silence=FAULT, fault="memory answered 5000"),
        review(4, reminder=said, silence="repeats a recent reminder"),
        review(5, reminder=said),  # it was still pending at the end
    ]
    reviews = [replace(done, usage=Usage(calls=1, waited_seconds=9)) for done in reviews]
    return run("troubled", [step("make")] * 4, reviews, started=MONDAY + DAY + 60)


def save(location, *histories):
    database = Database(str(location))
    with database.transaction(write=True) as db:
        for history in histories:
            writes.add_run(db, NewRun(history.run, history.started, history.parent, (), history.shared))
            steps = enumerate(history.run.steps, 1)
            writes.add_steps(
                db,
                [writes.NewStep(history.run, n, str(n), step, unreviewed="reversible") for n, step in steps],
            )
            for done in history.reviews:
                writes.save_review(db, history.run, done)
    database.engine.dispose()


def save_all(location):
    save(location, earlier(), checked(), troubled(), support())
