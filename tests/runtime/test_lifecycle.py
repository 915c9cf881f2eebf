"""Forks and exits. Each program is a process of its own, and one that hangs is ended by an alarm."""

import contextvars
import queue
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from memagent._support import lifecycle

PRELUDE = """
import multiprocessing, os, signal, sys, threading, time
from memagent._support import lifecycle
from memagent._support.faults import Faults
from memagent.memory.history import Review
from memagent.run import Run, Step, Turn
from memagent.store.changes import NewReview, NewRun, NewStep
from memagent.store.client import StoreClient

def forked(work, *arguments):
    def watched():
        signal.alarm(60)
        work(*arguments)
    process = multiprocessing.get_context("fork").Process(target=watched)
    process.start()
    return process

def codes(*processes):
    print(*[process.join() or process.exitcode for process in processes])

def record(store, name, number=1):
    store.put(NewRun(Run(name), time.time()))
    store.put(NewStep(Run(name), number, "mark", Step(Turn("agent", "ls"))))
"""


def output(program):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    return subprocess.check_output(command, text=True, timeout=120).split()


def test_a_spawned_thread_has_an_empty_context():
    variable, seen = contextvars.ContextVar("variable", default="empty"), queue.Queue()
    variable.set("the host's")
    lifecycle.spawn("test", lambda: seen.put(variable.get()))
    assert seen.get(timeout=60) == "empty"


def test_exit_work_runs_in_order_each_time_and_past_a_fault():
    program = """
        lifecycle.at_exit(lambda since: print("second", since == 5), order=1)
        lifecycle.at_exit(lambda since: print("first") or 1 / 0, order=0)
        lifecycle.finish(5)
    """
    assert output(program) == ["first", "second", "True", "first", "second", "False"]


def test_a_child_finds_another_threads_lock_free_and_can_leave_its_own():
    program = """
        theirs, mine, held = lifecycle.Lock(), lifecycle.Lock(), threading.Event()
        def hold():
            with theirs:
                held.set()
                time.sleep(600)
        lifecycle.spawn("holder", hold)
        held.wait()
        with mine, mine:
            child = os.fork()
        if not child:
            signal.alarm(60)
            with theirs:
                os._exit(0)
        print(os.waitpid(child, 0)[1])
    """
    assert output(program) == ["0"]


def test_a_fork_waits_for_an_import_in_one_of_our_threads():
    Path("slow.py").write_text("import __main__, time\n__main__.begun.set()\ntime.sleep(1)\n")
    program = """
        begun = threading.Event()
        lifecycle.spawn("importer", lambda: __import__("slow"))
        begun.wait()
        codes(forked(__import__, "slow"))
    """
    assert output(program) == ["0"]


def test_a_fork_does_not_wait_for_ever():
    program = """
        lifecycle.FORK_WITHIN, begun = 0.1, threading.Event()
        def stay():
            with lifecycle.no_fork():
                begun.set()
                time.sleep(600)
        lifecycle.spawn("stuck", stay)
        begun.wait()
        codes(forked(int))
    """
    assert output(program) == ["0"]


def test_workers_forked_while_the_store_is_opening_read_and_write(store, stored):
    program = f"""
        store = StoreClient({store!r}, Faults())
        record(store, "parent")
        while "sqlalchemy" not in sys.modules:
            time.sleep(0.001)
        def work(name):
            store.history(name, within=50)
            record(store, name)
        codes(*[forked(work, name) for name in "abcd"])
    """
    assert output(program) == ["0"] * 4
    assert sorted(history.run.id for history in stored(store)) == [*"abcd", "parent"]


def test_one_wrapped_call_and_at_once_four_workers(provider, stored):
    program = f"""
        import memagent, openai
        def call(name):
            client = openai.OpenAI(base_url={provider.url!r}, api_key="key")
            wrapped = memagent.wrap(client, model="rules", run_id=name)
            wrapped.chat.completions.create(model="agent", messages=[dict(role="user", content="Task")])
        call("parent")
        codes(*[forked(call, name) for name in "abcd"])
    """
    assert output(program) == ["0"] * 4
    assert sorted(history.run.name for history in stored()) == [*"abcd", "parent"]


def test_a_child_leaves_the_parents_connection_working(store):
    program = f"""
        faults = Faults()
        store = StoreClient({store!r}, faults)
        store.check()
        codes(forked(record, store, "child"))
        print(len(store.history("child").run.steps), faults.counts.total())
    """
    assert output(program) == ["0", "1", "0"]


@pytest.mark.parametrize(("location", "reviews"), [("s.db", "0"), (":memory:", "1")])
def test_a_child_writes_the_queued_steps_and_leaves_the_rest_to_a_parent_that_shares_its_store(
    location, reviews
):
    program = f"""
        from memagent.store import writer
        writer.LINGER = 600
        store = StoreClient({location!r}, Faults())
        record(store, "run")
        store.put(NewReview(Run("run"), Review(before_step=2, model="rules")))
        def work():
            store.put(NewStep(Run("run"), 2, "mark", Step(Turn("agent", "ls"))))
            store.flush(50)
            history = store.history("run")
            print(len(history.run.steps), len(history.reviews))
        codes(forked(work))
    """
    assert output(program) == ["2", reviews, "0"]


def test_the_last_writes_wait_out_a_lock_that_others_would_not(stored):
    program = """
        import sqlite3
        store = StoreClient("s.db", Faults())
        store.check()
        other = sqlite3.connect("s.db", isolation_level=None, check_same_thread=False)
        other.execute("BEGIN IMMEDIATE")
        lifecycle.spawn("other", lambda: time.sleep(3) or other.close())
        record(store, "run")
    """
    output(program)
    assert len(stored("s.db")) == 1


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_worker_that_exits_keeps_its_last_writes(stored, method):
    Path("worker.py").write_text(PRELUDE + "def work(): record(StoreClient('s.db', Faults()), 'run')")
    program = f"""
        import worker
        process = multiprocessing.get_context({method!r}).Process(target=worker.work)
        process.start()
        codes(process)
    """
    assert output(program) == ["0"]
    assert [len(history.run.steps) for history in stored("s.db")] == [1]
