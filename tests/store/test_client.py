"""The host comes first: whatever the store does, a client waits only so long and loses nothing in silence."""

import gc
import select
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from loops import Chat, client_for, play
from sqlalchemy import make_url, text

import memagent
from memagent._support.faults import Faults
from memagent.errors import StoreError
from memagent.memory.history import Review
from memagent.run import Run, Step, Turn
from memagent.store import writer
from memagent.store.changes import NewReview, NewRun, NewStep
from memagent.store.client import StoreClient
from memagent.store.shared import SharedStore, flush_all

STEP = Step(Turn("agent", "ls"), (Turn("tool", "ok"),))
on_postgresql = pytest.mark.parametrize("store", ["postgresql"], indirect=True)


def begin(client, run_id="run"):
    run = Run(run_id, (Turn("user", "Task"),), [STEP], scope="s")
    client.put(NewRun(run, time.time()))
    client.put(NewStep(run, 1, "mark", STEP))
    return run


def reviewed(client, run):
    return client.confirm(client.put(NewReview(run, Review(before_step=2, model="rules"))), 60)


class Relay:
    """Passes bytes to and from the test's PostgreSQL server, and holds them while `flowing` is clear."""

    def __init__(self, store):
        url = make_url(store)
        self._target = url.host, url.port
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = url.set(host="127.0.0.1", port=self.server.getsockname()[1]).render_as_string(False)
        self.flowing = threading.Event()
        self.flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=self.server.accept()[:1], daemon=True).start()

    def _carry(self, near):
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                self.flowing.wait()
                (far if source is near else near).sendall(data)


@pytest.fixture
def relay(store):
    relay = Relay(store)
    yield relay
    relay.flowing.set()
    flush_all()
    relay.server.close()


@pytest.fixture
def stalled(relay):
    """A client whose connection was open when the server stopped answering."""
    client = StoreClient(relay.url, Faults())
    assert reviewed(client, begin(client))
    relay.flowing.clear()
    return client


@on_postgresql
def test_a_read_gives_up_on_a_server_that_stops_answering_and_the_next_does_not_wait(stalled):
    with pytest.raises(StoreError, match="did not answer within"):
        stalled.history("run", within=0.2)
    with pytest.raises(StoreError, match="an earlier read"):
        stalled.holds_entries("s", within=600)


@on_postgresql
def test_reads_and_writes_go_on_once_the_server_answers_again(stalled, relay):
    write = stalled.put(NewReview(begin(stalled, "later"), Review(before_step=2, model="rules")))
    assert not stalled.confirm(write, 0.2)
    stalled.flush(0.2)
    with pytest.raises(StoreError):
        stalled.history("run", within=0.2)
    relay.flowing.set()
    assert stalled.confirm(write, 60)
    for _ in range(600):
        with suppress(StoreError):
            assert len(stalled.history("later").reviews) == 1
            return
        time.sleep(0.1)
    pytest.fail("reads stayed refused")


@on_postgresql
def test_a_store_whose_write_is_stuck_counts_as_failing(stalled, monkeypatch):
    monkeypatch.setattr(writer, "_STUCK_AFTER", 0)
    begin(stalled, "later")
    stalled.flush(1)
    assert stalled.failing


@on_postgresql
def test_a_process_exits_although_the_server_stops_answering(relay):
    program = f"""if True:
        from memagent._support.faults import Faults
        from memagent.run import Run
        from memagent.store import client, shared
        from memagent.store.changes import NewRun
        shared.EXIT_WITHIN = 0.5
        store = client.StoreClient({relay.url!r}, Faults())
        store.check()
        print(flush=True)
        input()
        store.put(NewRun(Run("run"), 0))
    """
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen([sys.executable, "-c", program], text=True, **pipes)
    try:
        process.stdout.readline()
        relay.flowing.clear()
        assert "1 write will be lost" in process.communicate("\n", timeout=60)[1]
    finally:
        process.kill()


@on_postgresql
def test_100_wrapped_clients_share_one_small_pool(store, provider, stored):
    client = client_for(Chat, provider)
    wrapped = [memagent.wrap(client, model="rules", store=store, run_id=str(n)) for n in range(100)]
    for each in wrapped:
        play(each, Chat(), 1)
    flush_all()
    with SharedStore.at(store).database.transaction() as db:
        connections = db.scalar(
            text("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
        )
    assert connections <= 2
    assert len(stored(store)) == 100


@pytest.mark.parametrize("spelling", ["s.db", "./a/../s.db", "sqlite:///s.db", "link.db"])
def test_each_spelling_of_a_location_is_one_store(spelling):
    Path("link.db").symlink_to("s.db")
    assert SharedStore.at(spelling) is SharedStore.at(str(Path("s.db").absolute()))


@pytest.mark.parametrize("location", [":memory:", "sqlite://"])
def test_a_store_in_memory_is_one_sidecars(location):
    first, second = StoreClient(location, Faults()), StoreClient(location, Faults())
    assert reviewed(first, begin(first))
    assert first.history("run")
    assert second.history("run") is None


def test_a_store_that_no_one_uses_any_more_is_closed(monkeypatch):
    monkeypatch.setattr(writer, "_IDLE", 0.01)
    before = set(threading.enumerate())
    client = StoreClient("s.db", Faults())
    assert reviewed(client, begin(client))
    del client
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
    gc.collect()
    assert not Path("s.db-wal").exists()


def test_reading_a_store_that_is_not_there_takes_no_thread_and_no_sqlalchemy():
    program = """if True:
        import sys, threading
        from memagent._support.faults import Faults
        from memagent.store.client import StoreClient
        threading.Thread = None
        store = StoreClient("s.db", Faults())
        print(store.history("run"), store.runs_with(["m"], "", ""), store.generation)
        print("sqlalchemy" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "None [] 0\nFalse\n"


def test_with_no_thread_to_be_had_the_caller_does_the_work(monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    client = StoreClient("s.db", Faults())
    assert reviewed(client, begin(client))
    assert client.history("run").run.steps == [STEP]


@pytest.mark.parametrize("opened", ["a.db", "b.db"])
def test_opening_a_store_drops_no_write_that_waits_for_a_lock(opened):
    client = StoreClient("a.db", Faults())
    client.check()
    StoreClient("b.db", Faults()).check()
    with closing(sqlite3.connect("a.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        begin(client)
        assert memagent.Store(opened).scopes() == []
    assert memagent.Store("a.db").scopes() == ["s"]


@pytest.fixture(params=["s.db", "s.db*"], ids=["the file", "with its log"])
def deleted(request):
    """A client and its run, whose file has been deleted."""
    client = StoreClient("s.db", Faults())
    run = begin(client)
    assert reviewed(client, run)
    for file in list(Path().glob(request.param)):
        file.unlink()
    return client, run


def test_a_review_whose_run_went_with_the_file_is_not_confirmed(deleted, caplog):
    assert not reviewed(*deleted)
    assert caplog.text.count("store fault cause='the file") == 1


def test_a_deleted_file_is_noticed_and_made_anew(deleted, stored):
    client, _ = deleted
    assert client.generation == 1
    assert reviewed(client, begin(client))
    assert [(len(h.run.steps), len(h.reviews)) for h in stored("s.db")] == [(1, 1)]


def test_a_run_that_was_erased_goes_on_without_a_fault(store):
    client = StoreClient(store, Faults())
    run = begin(client)
    memagent.Store(store).erase_run("run")
    assert reviewed(client, run)
    assert client.history("run") is None
