"""What `forget` and `erase` leave in a store, and what they cost."""

import html
import json
import time
import unicodedata
from functools import partial
from urllib.parse import quote, quote_plus

import pytest
from sqlalchemy import event, text
from store.test_control import entry, everything_in

import memagent
from memagent._support.blanking import Blanker, may_have_been
from memagent._support.distinctive import distinctive_values
from memagent._support.faults import Faults
from memagent._support.terms import terms
from memagent.memory.actions import key_for
from memagent.memory.bank import Entry, Operation
from memagent.memory.history import Pin, Review
from memagent.memory.reminder import Reminder
from memagent.run import Call, Run, Step, Turn
from memagent.store import control, fulltext
from memagent.store.changes import NewPin, NewReview, NewRun, NewStep
from memagent.store.client import StoreClient
from memagent.store.database import Database

ADDRESS = 'Straße 1\n"Köln" & 🏠/2'
SPELLINGS = [
    lambda words: json.dumps(words)[1:-1],
    lambda words: json.dumps(words, ensure_ascii=False)[1:-1],
    lambda words: json.dumps(json.dumps(words)[1:-1])[1:-1].replace("/", "\\/"),
    lambda words: ascii(words)[1:-1],
    lambda words: repr(words.encode())[2:-1],
    lambda words: html.escape(words).replace("ß", "&szlig;").replace("ö", "&#246;"),
    lambda words: unicodedata.normalize("NFD", words.upper()),
    quote,
    quote_plus,
]


@pytest.mark.parametrize("spelled", [spell(ADDRESS) for spell in SPELLINGS])
def test_words_are_blanked_whichever_side_is_escaped(spelled):
    assert Blanker([ADDRESS])(f"to {spelled}, soon") == "to [forgotten], soon"
    assert Blanker([spelled])(f"to {ADDRESS}, soon") == "to [forgotten], soon"


@pytest.mark.parametrize(
    ("words", "before", "after"),
    [
        ("nancy", r"C:\Users\nancy\a", r"C:\Users\[forgotten]\a"),
        ("Go", r"Go\nGo, Google, go, AGo", r"[forgotten]\n[forgotten], Google, go, AGo"),
        ("Köln", r"K\u00f6ln, Kölner", "[forgotten], Kölner"),
        ("北京", "我住在北京市", "我住在[forgotten]市"),
    ],
)
def test_short_words_are_blanked_only_where_they_stand_alone(words, before, after):
    assert Blanker([words])(before) == after


def test_a_blanked_text_is_known_again():
    sent = ["at Elm 4, by noon", "at Elm 4, by night", "to Elm 4, by noon"]
    assert [may_have_been("at [forgotten], by noon", words) for words in sent] == [True, False, False]


@pytest.mark.parametrize(
    ("said", "before", "after"),
    [
        ("Remember that my address is 9 Heron Walk, York.", "to=9 HERON WALK, town=York", "to=_, town=_"),
        ("I live at 9 Heron Walk, York.", r"9-heron-walk, 9_Heron_Walk\nYORK", r"_, _\n_"),
        ("Phone is (415) 555-0134.", "Phone 415.555.0134, 415-555-0134, 4155550134", "Phone _, _, _"),
        ("my address is 9 heron walk, york.", "A walk to Heron Walk in York", "A walk to _ in _"),
        ("Call +44 7700 900123 or ann@example.com.", "07700-900123, Ann@example.com", "07700-_, _"),
        ("Anna Kowalski is my daughter.", "My daughter Anna, Ms Kowalski", "My daughter _, Ms _"),
        ("My order is #W2378156 on HAT170.", "order(W2378156, hat170, HAT171)", "order(_, _, HAT171)"),
        ("我的地址是北京市朝阳区建国路88号。", "地址:北京市朝阳区建国路88号", "地址:_"),
        (
            "Always use 4 spaces in 2026, on Fridays too.",
            "Always use 4 spaces in 2026",
            "Always use 4 spaces in 2026",
        ),
    ],
)
def test_distinctive_values_go_and_common_words_stay(said, before, after):
    assert Blanker(distinctive_values(said), "_")(before) == after


def fact(key, words, **more):
    return Entry(**entry(key, words, lasting=True) | more)


def saving(saved):
    return Operation("memory_save_knowledge", {"key": saved.key, "quote": saved.quote}, saved=saved)


HOME, PET = fact("home", "Quixote Lane 4"), fact("pet", "a cat called Tom")


@pytest.fixture
def client(store):
    return StoreClient(store, Faults())


def add_run(client, run_id, task, *results, scope="s", **more):
    run = Run(run_id, (Turn("user", task),), scope=scope, **more)
    client.put(NewRun(run, time.time()))
    for number, result in enumerate(results, 1):
        run.steps.append(Step(Turn("agent", "look"), (Turn("tool", result),)))
        client.put(NewStep(run, number, f"{run_id}{number}", run.steps[-1]))
    return run


@pytest.fixture
def run(client):
    run = add_run(client, "run", "I live at Quixote Lane 4 with a cat called Tom.", "ok")
    client.put(NewReview(run, Review(before_step=1, model="m", operations=(saving(HOME), saving(PET)))))
    return run


def add_reminder(client, run, words, *cited, **more):
    decision = Operation("remind", {"text": words, "keys": [entry.key for entry in cited]})
    reminder = Reminder(words, cited)
    client.put(
        NewReview(run, Review(before_step=2, model="m", operations=(decision,), reminder=reminder, **more))
    )


def test_escaped_copies_go_with_the_words(client, store):
    add_run(client, "run", "Task", json.dumps({"to": "Straße 1\nKöln"}))
    memagent.Store(store).set("s", "home", "Straße 1\nKöln")
    memagent.Store(store).forget("s", "home")
    assert client.history("run").run.steps[0].results[0].text == '{"to": "[forgotten]"}'


def test_a_reminder_that_cited_other_keys_too_loses_only_this_ones_words(client, store, run):
    add_reminder(client, run, "Ship to Quixote, and mind the cat called Tom.", HOME, PET)
    memagent.Store(store).forget("s", "home")
    assert client.history("run").reviews[1].reminder == Reminder(
        "Ship to [forgotten], and mind the cat called Tom.", (PET,)
    )
    assert "quixote" not in everything_in(store)


def test_keys_that_were_made_of_the_words_go_too(client, store, run):
    failure = "ship(Quixote Lane 4) failed"
    failed, piece = fact(key_for("failed", failure), failure), fact(key_for("quote", "Quixote"), "Quixote")
    client.put(NewReview(run, Review(before_step=2, model="m", operations=(saving(failed),))))
    add_reminder(client, run, "It is Quixote.", piece)
    memagent.Store(store).erase_fact("s", "home", in_others=True)
    assert memagent.Store(store).entries("s")[-1]["content"] == "ship([forgotten]) failed"
    assert "quixote" not in everything_in(store)


def test_a_quote_that_spans_two_arguments_is_forgotten(client, store, run):
    call = Call("ship", {"street": "9 Heron Walk", "town": "York", "weight": 2})
    add_reminder(client, run, "Mind the cat.", PET, draft=Turn("agent", "", (call,)), sent_before=2)
    address = fact("address", "street=9 Heron Walk, town=York")
    client.put(NewReview(run, Review(before_step=2, model="m", operations=(saving(address),))))
    memagent.Store(store).forget("s", "address")
    assert client.history("run").reviews[1].draft.calls[0].arguments == "[forgotten], weight=2"
    assert "heron" not in everything_in(store)


def test_a_stopped_draft_is_never_found_and_is_forgotten_like_a_step(client, store, run):
    draft = Turn("agent", "Zanzibar it is", (Call("ship", {"to": "QUIXOTE LANE 4"}),))
    add_reminder(client, run, "Mind the cat.", PET, draft=draft, sent_before=2)
    assert memagent.Store(store).search("s", "zanzibar") == []
    memagent.Store(store).forget("s", "home")
    assert client.history("run").reviews[1].draft == draft._replace(
        calls=(Call("ship", {"to": "[forgotten]"}),)
    )
    memagent.Store(store).erase_run("run")
    assert "zanzibar" not in everything_in(store)


def test_forgetting_does_not_index_a_read_only_run(client, store, run):
    add_run(client, "reader", "Zanzibar, or Quixote Lane 4?", read_only=True)
    memagent.Store(store).forget("s", "home")
    assert memagent.Store(store).search("s", "zanzibar") == []


def test_what_a_process_writes_before_it_hears_of_the_erasure_brings_nothing_back(client, store, run):
    reply = Turn("agent", "Noted: Quixote Lane 4")
    client.put(NewStep(run, 2, "noted", Step(reply), open=True))
    memagent.Store(store).forget("s", "home")
    client.put(NewReview(run, Review(before_step=2, model="m", operations=(saving(HOME),)), 0))
    client.put(NewStep(run, 2, "noted", Step(reply, (Turn("user", "Thanks"),))))
    fork = Run("fork", run.opening, run.steps[:1], scope="s")
    client.put(NewRun(fork, time.time(), "run", [saving(HOME), saving(PET)], 1))
    client.flush(60)
    assert list(client.history("fork").bank) == [PET]
    assert "quixote" not in everything_in(store)


def test_the_pin_of_an_erased_run_is_not_stored_again(client, store, run):
    memagent.Store(store).erase_run("run")
    client.put(NewPin(Pin(run_id="run", signature="sig", note="Quixote Lane 4")))
    client.flush(60)
    assert "quixote" not in everything_in(store)


def test_a_value_goes_from_calls_and_results_that_do_not_repeat_its_sentence(client, store):
    said = "Remember that my address is 9 Heron Walk, York, by the old mill."
    run = add_run(client, "run", said, '{"street": "9 Heron Walk", "town": "York"}', "Your address is set.")
    call = Call("ship", {"town": "york", "hint": "the old mill", "field": "address"})
    client.put(
        NewStep(run, 3, "ship", Step(Turn("agent", "", (call,)), (Turn("tool", "Near the old mill"),)))
    )
    opened = memagent.Store(store)
    opened.set("s", "address", said)
    planned = opened.erase_fact("s", "address", dry_run=True)
    assert (planned["values"], planned["steps"]) == (["9 Heron Walk", "York", "the old mill"], 3)
    assert opened.search("s", "heron")
    assert opened.erase_fact("s", "address") == planned
    assert [word for word in ("heron", "york", "mill") if word in everything_in(store)] == []
    assert opened.search("s", "address is set")[0]["content"] == "Your address is set."


def test_a_word_that_was_left_can_be_erased_afterwards(store, run):
    memagent.Store(store).forget("s", "home")
    memagent.Store(store).erase_fact("s", "home", also=["live at"])
    assert "live at" not in everything_in(store)


def test_other_entries_change_only_when_the_user_has_seen_them_and_agrees(quick_cli):
    rule, opened = "Always write Python with type hints", memagent.Store("store.db")
    opened.set("s", "style", rule)
    opened.set("s", "language", "Python")
    opened.forget("s", "language")
    assert [entry["content"] for entry in opened.entries("s")] == [rule]
    opened.set("s", "language", "Python")
    asked = quick_cli("bank", "forget", "language", "--scope", "s", "--store", "store.db", stdin="y\ny\n")
    assert f"{rule} → Always write [forgotten] with type hints" in asked.stderr.partition("[y/N]")[0]
    assert [entry["content"] for entry in opened.entries("s")] == ["Always write [forgotten] with type hints"]


@pytest.mark.parametrize("again", ["in a run", "by the operator", "not at all"])
def test_prune_keeps_an_entry_that_was_said_again(store, monkeypatch, again):
    def say():
        with memagent.Sidecar(model="rules", store=store, scope="s").run(rule) as run:
            run.record("ls", "a.py")

    rule, opened, now = "From now on, always indent with tabs.", memagent.Store(store), time.time
    set_it = partial(opened.set, "s", "style", rule)
    (set_it if again == "by the operator" else say)()
    monkeypatch.setattr(time, "time", lambda: now() + 100 * 86_400)
    {"in a run": say, "by the operator": set_it, "not at all": str}[again]()
    assert opened.prune(90)["runs"] == (again != "by the operator")
    assert [entry["content"] for entry in opened.entries("s")] == [rule] * (again != "not at all")


ERASURES = {
    "forget": lambda opened: opened.forget("s", "home"),
    "erase_run": lambda opened: opened.erase_run("run"),
    "erase_scope": lambda opened: opened.erase_scope("s"),
}


@pytest.mark.parametrize("how", ERASURES)
def test_the_mute_of_an_erased_entry_goes_with_it(store, run, how):
    memagent.Store(store).mute("s", "home", HOME.quote)
    ERASURES[how](memagent.Store(store))
    assert "quixote" not in everything_in(store)


@pytest.mark.parametrize("store", ["postgresql"], indirect=True)
@pytest.mark.parametrize("how", ERASURES)
def test_postgresqls_statistics_hold_no_erased_text(client, store, run, how):
    client.put(
        NewStep(run, 2, "again", Step(Turn("agent", "Quixote Lane 4"), (Turn("tool", "Quixote Lane 4"),)))
    )
    add_run(client, "other", "Task", "one", "two", scope="other")
    client.flush(60)
    with client.database.transaction(write=True) as db:
        db.execute(text("ANALYZE"))
    ERASURES[how](memagent.Store(store))
    with client.database.transaction() as db:
        samples = str(
            db.scalars(text("SELECT pg_stats::text FROM pg_stats WHERE schemaname = 'public'")).all()
        )
    assert "memagent_passages" in samples
    assert "quixote" not in samples.lower()


def fill(client, numbers):
    for number in numbers:
        add_run(client, f"other{number}", "Task", f"result {number} " * 200, scope=f"other{number}")
    client.flush(60)


@pytest.mark.parametrize("how", ERASURES)
def test_the_work_follows_the_scope_and_not_the_store(tmp_path, monkeypatch, how):
    """Counted in instructions of SQLite's virtual machine, without the rewriting of the file at the end."""
    monkeypatch.setattr(Database, "clean", lambda *_, **__: None)
    monkeypatch.setattr(control, "_SMALL_STORE", 0)

    def work(others):
        client, ticks = StoreClient(str(tmp_path / f"{others}.db"), Faults()), []
        run = add_run(client, "run", "I live at Quixote Lane 4.", "ok")
        client.put(NewReview(run, Review(before_step=1, model="m", operations=(saving(HOME),))))
        fill(client, range(others))
        with client.database.transaction(write=True) as db:
            fulltext.purge(db)  # or a merge that the other scopes have made due may fall to us
        count = lambda connection, *_: connection.set_progress_handler(lambda: ticks.append(1), 1)  # noqa: E731
        event.listen(client.database.engine, "checkout", count)
        ERASURES[how](memagent.Store(client.location))
        return len(ticks)

    assert work(50) < 1.2 * work(5)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
@pytest.mark.parametrize("how", ERASURES)
def test_a_large_store_keeps_neither_the_words_nor_their_salt(client, store, run, how, monkeypatch):
    monkeypatch.setattr(control, "_SMALL_STORE", 0)
    fill(client, range(5))
    with client.database.transaction() as db:
        shelf = fulltext.Shelf.of(db, "s", of_entries=False)
    assert shelf.digests(terms("Quixote"))[0] in everything_in(store)
    ERASURES[how](memagent.Store(store))
    assert [left for left in ("quixote", shelf.salt) if left in everything_in(store)] == []
    assert bool(memagent.Store(store).search("s", "cat")) == (how == "forget")
