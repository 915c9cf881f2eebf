"""A PostgreSQL store behind PgBouncer in transaction mode, which .ci/with-postgres starts."""

import os

import pytest
from sqlalchemy import make_url

import memagent

LEFT_BEHIND = """SELECT current_setting('lock_timeout'),
    (SELECT count(*) FROM pg_prepared_statements),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
    (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name <> 'client_encoding')"""


@pytest.mark.parametrize("store", ["postgresql"], indirect=True)
def test_all_steps_are_stored_and_nothing_reaches_another_client(store, stored):
    port = os.environ.get("MEMAGENT_TEST_PGBOUNCER_PORT") or pytest.skip("PgBouncer is not running")
    pooled = make_url(store).set(port=int(port)).render_as_string(hide_password=False)
    sidecar = memagent.Sidecar(model="rules", store=pooled, scope="home")
    with sidecar.run("From now on, use uv.") as run:
        for number in range(20):
            run.reminder()
            run.record(f"cat {number}.txt", "ok")
    assert [len(history.run.steps) for history in stored(store)] == [20]
    assert not sidecar.faults.counts

    control = memagent.Store(pooled)
    (entry,) = control.entries("home")
    control.forget("home", entry["key"])
    assert control.prune(0)["runs"] == 1
    with pytest.importorskip("psycopg").connect(pooled) as other:
        assert other.execute(LEFT_BEHIND).fetchone() == ("0", 0, 0, 0)
