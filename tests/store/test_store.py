import socket
import sqlite3
import stat
import subprocess
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, text

import memagent
from memagent.store import tables
from memagent.store.database import Database


def record(result="ok", **settings):
    with memagent.Sidecar(model="rules", **settings).run("Task") as run:
        run.record("make", result)
        run.reminder()


def test_the_migrations_lead_to_todays_tables(store):
    with Database(store).transaction() as db:
        options = {
            "version_table": "memagent_version",
            "include_name": lambda name, *_: "_words" not in str(name),
        }
        context = MigrationContext.configure(db, opts=options)
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == tables.REVISION


def test_the_default_store_is_private_and_ignored_by_git():
    subprocess.run(["git", "init", "-q"], check=True)
    record()
    assert {stat.S_IMODE(file.stat().st_mode) for file in Path(".memagent").glob("store.db*")} == {0o600}
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


@pytest.mark.parametrize("location", ["a b/c%20?.db", "sqlite:///url.db"])
def test_a_store_is_a_path_or_a_url(stored, location):
    record(store=location)
    assert len(stored(location)) == 1


def test_a_nul_byte_and_a_lone_surrogate_are_stored(stored, store):
    record("Error: a\x00b\ud800c", store=store, run_id="\x00\ud800")
    assert [entry.quote for entry in stored(store)[0].bank] == ["Error: a\ufffdb\ufffdc"]


def test_a_store_from_a_newer_release_is_refused_and_left_as_it_is(quick_cli, store):
    record(store=store)
    database = Database(store)
    with database.transaction(write=True) as db:
        db.execute(text("UPDATE memagent_version SET version_num = '9999'"))
    record(store=store)
    done = quick_cli("runs", "--store", store)
    assert (done.returncode, "newer memagent" in done.stderr) == (1, True)
    with database.transaction() as db:
        assert len(db.execute(tables.runs.select()).all()) == 1


def test_a_database_server_that_is_down_is_a_fault_that_shows_no_password(caplog):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    record(store=f"postgresql://me:hunter22@127.0.0.1:{port}/db", scope="s")
    assert ("cannot use the store" in caplog.text, "hunter22" in caplog.text) == (True, False)


def test_a_scope_works_on_a_sqlite_that_has_no_returning(monkeypatch):
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 34, 1))
    opened, statements = memagent.Store("old.db"), []
    event.listen(opened._database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    record("Error: quixote", store="old.db", scope="s")
    opened.set("s", "k", "A quixote")
    assert [hit["kind"] for hit in opened.search("s", "quixote")] == ["knowledge", "step"]
    assert [statement for statement in statements if "RETURNING" in statement] == []


def test_a_sqlite_that_is_too_old_is_refused_by_its_version(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(memagent.StoreError, match=r"needs SQLite 3\.24"):
        memagent.Store("old.db")
