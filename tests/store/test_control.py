"""Search, export, import and erasing: from Python on both stores, and through `memagent bank`."""

import json
import os
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from loopback import SILENT, Say, remind, save, script
from loops import Messages, client_for, play
from sqlalchemy import text

import memagent
from memagent._support import lifecycle
from memagent.store import tables
from memagent.store.database import Database


def entry(key, content, **more):
    return {
        "key": key,
        "kind": "knowledge",
        "content": content,
        "quote": content,
        "source": "user",
        "step": 0,
    } | more


def record(store, *results, scope="s", task="Task", **more):
    with memagent.Sidecar(model="rules", store=store, scope=scope, **more).run(task) as run:
        for result in results:
            run.record("look", result)
            run.reminder()


def everything_in(store):
    """All that the database holds; for SQLite, every byte of its files."""
    if "://" not in store:
        return (
            b"".join(file.read_bytes() for file in Path(store).parent.glob("store.db*"))
            .decode("latin-1")
            .lower()
        )
    with Database(store).transaction() as db:
        return str(
            [
                db.execute(text(f"SELECT * FROM {t}")).all()
                for t in (*tables.metadata.tables, "memagent_words")
            ]
        ).lower()


TEXTS = {
    "部署前必须先备份数据库": ["数据库", "备份", "库"],
    "cannot open src/billing/invoice_total.py": ["src/billing/invoice_total.py", "invoice_total", "invoice"],
    "TypeError in parseHTTPResponse()": ["parseHTTPResponse", "parse_http_response", "http response"],
    "She ordered two batteries": ["battery", "BATTERIES", "Which battery did she get?"],
    "stray\x00byte and \ud800surrogate": ["stray\x00byte", "\ud800surrogate"],
    "to be or not to be": ["to be or not"],
}


def test_search_finds_chinese_paths_identifiers_and_broken_text(store):
    record(store, *TEXTS)
    opened = memagent.Store(store)
    for step, queries in enumerate(TEXTS.values(), 1):
        assert [opened.search("s", query)[0]["step"] for query in queries] == [step] * len(queries)
    assert opened.search("s", "zebra") == []


FOUND_BY = {
    "मेरी किताब दिल्ली में है": ["किताब", "दिल्ली"],
    "நான் சென்னை செல்கிறேன்": ["சென்னை"],
    "Livraison à Orle\u0301ans": ["orleans", "ORLÉANS"],
    "Straße in Łódź, İstanbul": ["STRASSE", "lodz", "istanbul"],
    "Tôi sống ở Đà Nẵng": ["da nang"],
    "Ο ΔΡΟΜΟΣ της Αθήνας, ёлка": ["δρόμος", "αθηνας", "Елка"],
    "ذَهَبَ مُحَمَّد שָׁלוֹם": ["محمد", "שלום"],
    "ฉันชอบกินปู": ["ชอบ", "ปู"],
    "ខ្ញុំចូលចិត្តកាហ្វេ": ["កាហ្វេ"],
    "Ver\u00adsand “Ｂｅｒｌｉｎ”—bald": ["versand", "berlin", "bald"],
}


def test_search_keeps_marks_that_are_letters_and_ignores_case_and_accents(store):
    opened = memagent.Store(store)
    opened.import_("s", [entry(f"k{n}", words) for n, words in enumerate(FOUND_BY)])
    wanted = {query: [words] for words, queries in FOUND_BY.items() for query in queries}
    wanted |= {query: [] for query in ("केला", "दाल", "சீனா", "นอน")}
    assert {query: [hit["content"] for hit in opened.search("s", query)] for query in wanted} == wanted


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(
    st.lists(st.sampled_from([*"\"'*-:&|!()^\\%_ ", "NEAR", "AND", "the", "<->"]) | st.text(max_size=4)).map(
        "".join
    )
)
def test_a_query_is_text_and_never_syntax(store, query):
    opened = memagent.Store(store)
    opened.import_("s", [entry("k", "needle", at=1.0)])
    assert opened.search("s", f"needle {query}")[0]["key"] == "k"
    assert len(opened.search("s", query)) <= 1


def test_an_old_entry_is_found_by_words_that_are_each_common(store):
    opened = memagent.Store(store)
    others = [entry(f"k{n}", f"{'red' if n % 2 else 'kettle'} number {n}") for n in range(300)]
    opened.import_("s", [entry("wanted", "red kettle"), *others])
    assert opened.search("s", "Where is the red kettle?")[0]["key"] == "wanted"


def test_hybrid_search_finds_by_meaning_and_forgets_too(store):
    embedder = os.environ.get("MEMAGENT_TEST_EMBEDDER") or pytest.skip("set MEMAGENT_TEST_EMBEDDER")
    hybrid, query = memagent.Store(store, embedder=embedder), "Which automobile do I own?"
    hybrid.import_("s", [entry("lunch", "Soup for lunch"), entry("vehicle", "My car is a blue Volvo")])
    hybrid.import_("other", [entry("theirs", "My car is a red Fiat")])
    assert memagent.Store(store).search("s", query) == []
    for opened in (hybrid, memagent.Store(store, embedder=embedder)):
        assert [hit["key"] for hit in opened.search("s", query)] == ["vehicle"]
    hybrid.forget("s", "vehicle")
    assert hybrid.search("s", query) == []


def test_export_and_import_keep_every_version_and_can_be_repeated(store):
    opened = memagent.Store(store)
    opened.import_(
        "a", [entry("k", "tabs", at=1.0), entry("k", "spaces", at=2.0), entry("k", "2", source="tool")]
    )
    exported = opened.export("a")
    assert [(version["version"], version["live"]) for version in exported] == [
        (1, False),
        (2, True),
        (3, True),
    ]
    assert [opened.import_("b", exported) for _ in range(2)] == [3, 0]
    assert opened.export("b") == exported
    opened.import_("b", [entry("k", "older", at=0.5)])
    assert [live["content"] for live in opened.entries("b")] == ["spaces", "2"]


@pytest.mark.parametrize(
    "bad", [{"source": "boss"}, {"step": 2**40}, {"key": ""}, {"at": float("nan")}, {"content": None}]
)
def test_one_bad_entry_imports_nothing(store, bad):
    opened = memagent.Store(store)
    opened.import_("s", [])
    with pytest.raises(memagent.StoreError, match="entry 2"):
        opened.import_("s", [entry("good", "Fine"), entry("bad", "Bad") | bad])
    assert opened.entries("s") == []


def test_forget_leaves_no_trace(provider, store, stored):
    status = ("memory_update_status", {"content": "They live on Quixote-something."})
    client = memagent.wrap(client_for(Messages, provider), store=store, scope="s")
    for street in ("Quixote Lane 4", "Zanzibar Road 9"):
        calls = [
            save("home", street, f"Home is {street}", lasting=True),
            save("pet", "a cat", lasting=True),
            status,
        ]
        reply = Say(calls=[*calls, remind(f"They live at {street.split()[0]}.", "home")])
        provider.memory = script(reply, then=Say(calls=[SILENT]))
        provider.agent = lambda _, street=street: Say(f"Noted: {street}", [("ship", {"to": street.upper()})])
        task = f"I have a cat and live at {street}."
        play(client, Messages(task, lambda s=street: s.replace(" ", "\n"), thinking={"type": "adaptive"}), 3)
    lifecycle.finish()
    record(store, scope="other", task="Xanadu Way 1")
    opened = memagent.Store(store)
    assert len(opened.history("s", "home")) == 2
    assert opened.forget("s", "home") == 2
    left = everything_in(store)
    assert [word in left for word in ("quixote", "zanzibar", "xanadu")] == [False, False, True]
    assert [live["key"] for live in opened.entries("s")] == ["pet"]
    assert "I have a cat and live at [forgotten]." in stored(store)[0].run.task
    assert opened.search("s", "cat")[1]["kind"] == "step"


def test_erasing_a_run_or_a_scope_leaves_the_rest(store, stored):
    record(store, "ok", task="Always say quixote.", run_id="first")
    record(store, "ok", task="Always say zanzibar.")
    record(store, "ok", task="Always say xanadu.", scope="other")
    opened = memagent.Store(store)
    assert opened.erase_run("first") == 1
    assert [word in everything_in(store) for word in ("quixote", "zanzibar")] == [False, True]
    assert opened.erase_scope("s") == 1
    assert [word in everything_in(store) for word in ("zanzibar", "xanadu")] == [False, True]
    assert (opened.scopes(), len(stored(store))) == (["other"], 1)


def test_pruning_erases_only_what_is_old(store, stored, monkeypatch):
    record(store, "ok", task="Always say quixote.")
    record(store, "ok", scope=None, task="Unscoped")
    later = time.time() + 10 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    opened = memagent.Store(store)
    opened.import_("s", [entry("new", "Fresh")])
    assert opened.prune(11) == {"runs": 0, "entries": 0}
    assert opened.prune(9, scope="s") == {"runs": 1, "entries": 1}
    assert ([live["key"] for live in opened.entries("s")], [h.run.task for h in stored(store)]) == (
        ["new"],
        ["Unscoped"],
    )


def test_the_bank_commands(quick_cli):
    def lines(*arguments):
        done = quick_cli("bank", *arguments, "--scope", "s")
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    Path("in.jsonl").write_text(
        "\r\n".join(json.dumps(entry("k", words)) for words in ("Use tabs", "Use 空格")), "utf-16"
    )
    lines("import", "in.jsonl")
    (live,) = lines("list", "--json")
    assert [live[name] for name in ("key", "kind", "quote", "source", "step", "version")] == [
        "k",
        "knowledge",
        "Use 空格",
        "user",
        0,
        2,
    ]
    assert lines("history", "k", "--json") == lines("export")
    assert "Use 空格" in quick_cli("bank", "search", "空格", "--scope", "s").stdout
    refused = quick_cli("bank", "forget", "k", "--scope", "s", stdin="")
    assert (refused.returncode, "nothing was erased" in refused.stderr) == (1, True)
    lines("forget", "k", "--yes")
    assert lines("export") == []


def test_a_file_in_a_legacy_code_page_is_not_imported_garbled(quick_cli):
    lines = [
        json.dumps(entry(key, words), ensure_ascii=False) for key, words in (("a", "Tea"), ("b", "Café"))
    ]
    Path("in.jsonl").write_text("\n".join(lines), "cp1252")
    done = quick_cli("bank", "import", "in.jsonl", "--scope", "s")
    assert (done.returncode, Path(".memagent").exists()) == (1, False)
    assert "in.jsonl, line 2: a byte that is not UTF-8" in done.stderr


def test_erasing_a_scope_leaves_its_copy(store):
    record(store, "ok", task="Always use uv.")
    opened = memagent.Store(store)
    opened.import_("copy", opened.export("s"))
    opened.erase_scope("s")
    assert [hit["content"] for hit in opened.search("copy", "uv")] == ["Always use uv."]


def test_forget_takes_restatements_and_quoted_calls_and_spares_longer_words(provider, model, store):
    quotes = ["Go", "I write in quixote", "shell(ssh bob@zanzibar)"]
    saves = [Say(calls=[save("k", quote, "A language", lasting=True), SILENT]) for quote in quotes]
    provider.memory = script(*saves, then=Say(calls=[SILENT]))
    provider.agent = lambda _: Say(calls=[("shell", {"command": "ssh bob@zanzibar"})])
    client = memagent.wrap(client_for(Messages, provider), store=store, scope="s", **model)
    play(client, Messages("Use Go with the Google cargo mirror. I write in quixote."), 4)
    lifecycle.finish()
    memagent.Store(store).forget("s", "k")
    left = everything_in(store)
    assert ("quixote" in left, "zanzibar" in left, "use [forgotten] with the google cargo" in left) == (
        False,
        False,
        True,
    )


@pytest.mark.parametrize("how", ["forget", "erase_scope"])
def test_a_run_in_progress_neither_recalls_nor_stores_again_what_was_erased(provider, model, store, how):
    saving = Say(calls=[save("home", "Quixote Lane 4", lasting=True), SILENT])
    provider.memory = script(saving, then=Say(calls=[remind("Mind their address.", "home")]))
    with memagent.Sidecar(store=store, scope="s", **model).run("I live at Quixote Lane 4.") as run:
        run.record("look", "ok")
        run.reminder()
        getattr(memagent.Store(store), how)(*("s", "home")[: 2 if how == "forget" else 1])
        run.record("look", "zanzibar")
        assert run.reminder() is None
    assert "Quixote" not in provider.reviews[-1].text
    assert [word in everything_in(store) for word in ("quixote", "zanzibar")] == [False, how == "forget"]
