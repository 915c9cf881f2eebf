import sqlite3
import stat
import subprocess
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import memagent
from memagent.store import tables
from memagent.store.database import Database


def record(result="ok", **settings):
    with memagent.Sidecar(model="rules", **settings).run("Task") as run:
        run.record("make", result)
        run.reminder()


def test_the_migrations_lead_to_todays_tables():
    with Database(":memory:").transaction() as db:
        context = MigrationContext.configure(db, opts={"version_table": "memagent_version"})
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


def test_a_nul_byte_and_a_lone_surrogate_are_stored(stored):
    record("Error: a\x00b\ud800c")
    assert [entry.quote for entry in stored()[0].bank] == ["Error: a\ufffdb\ufffdc"]


def test_a_store_from_a_newer_release_is_refused_and_left_as_it_is(cli):
    record(store="s.db")
    with sqlite3.connect("s.db") as db:
        db.execute("UPDATE memagent_version SET version_num = '9999'")
    record(store="s.db")
    done = cli("runs", "--store", "s.db")
    assert (done.returncode, "newer memagent" in done.stderr) == (1, True)
    assert db.execute("SELECT count(*) FROM runs").fetchone() == (1,)
