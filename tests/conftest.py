import io
import logging
import os
import secrets
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import settings
from loopback import Provider
from sqlalchemy import make_url

from memagent.cli import main
from memagent.runtime import closing
from memagent.runtime.worker import REVIEW_THREAD
from memagent.settings import DEFAULT_STORE
from memagent.store import reads, shared
from memagent.store.database import Database
from memagent.store.shared import flush_all

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

# Or these libraries would call home.
os.environ |= {"HARBOR_TELEMETRY": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}

# A client that one test leaves open tries to close itself when it is collected, during any later test.
logging.getLogger("asyncio").addFilter(lambda record: ".aclose()" not in record.getMessage())

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def _own_folder_and_no_keys(tmp_path, monkeypatch):
    """No test can reach a real provider or another test's store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    kept = "MEMAGENT_TEST_"
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "MEMAGENT_")) and not name.startswith(kept):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _nothing_left_for_later_tests():
    """A review, or a write to a store that a test broke, would otherwise go on during another test."""
    before, log = set(threading.enumerate()), logging.getLogger("memagent")

    def is_of_this_test(_record):  # an earlier test's review may still be retrying its closed server
        thread = threading.current_thread()
        return thread.name != REVIEW_THREAD or thread not in before

    log.addFilter(is_of_this_test)
    yield
    log.removeFilter(is_of_this_test)
    for thread in set(threading.enumerate()) - before:
        if thread.name == REVIEW_THREAD and thread.is_alive():
            thread.join(0.5)
    with closing._watch.changed:
        closing._watch.runs.clear()
    for store in shared._all():
        if store.writer.failing:
            store.writer._commit = lambda changes, _faults: [False] * len(changes)
            store.writer.hurry()


@pytest.fixture
def provider():
    server = Provider()
    yield server
    server.close()


@pytest.fixture
def model(provider):
    """The settings that make the provider's scripted memory model the memory agent."""
    return {"model": "openai:memory", "base_url": provider.url}


@pytest.fixture
def standard(monkeypatch):
    """Makes `standard` the preset, for a test of the review that the agent waits for before each step."""
    monkeypatch.setenv("MEMAGENT_PRESET", "standard")


@pytest.fixture
def stored():
    """Reads every run in a store, the oldest first."""

    def histories(location=DEFAULT_STORE):
        flush_all()
        database = Database(str(location))
        with database.transaction() as db:
            found = [reads.history(db, summary.run.id) for summary in reversed(reads.summaries(db, 1000))]
        database.engine.dispose()
        return found

    return histories


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """The location of an empty store of each kind."""
    if request.param == "sqlite":
        yield str(tmp_path / "store.db")
        return
    server = os.environ.get("MEMAGENT_TEST_POSTGRES_URL") or pytest.skip("set MEMAGENT_TEST_POSTGRES_URL")
    name = f"memagent_{secrets.token_hex(6)}"
    psycopg = pytest.importorskip("psycopg")
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
        flush_all()
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def cli():
    def run(*arguments, stdin=None):
        command = [sys.executable, "-m", "memagent", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, input=stdin, timeout=240)

    return run


@pytest.fixture
def quick_cli(monkeypatch, capsys):
    """Like `cli`, but in this process, which saves two seconds a call."""

    def run(*arguments, stdin=""):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["memagent", *map(str, arguments)])
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
            with pytest.raises(SystemExit) as ended:
                main()
        return subprocess.CompletedProcess(arguments, int(ended.value.code or 0), *capsys.readouterr())

    return run


@pytest.fixture
def shared_runs():
    folder = Path(os.environ.get("MEMAGENT_TEST_RUNS", ROOT.parent / "shared/runs"))
    if not (folder / "MANIFEST.json").exists():
        pytest.skip("the public recorded runs are not here; point MEMAGENT_TEST_RUNS at them")
    return folder


@pytest.fixture
def local_url():
    return os.environ.get("MEMAGENT_TEST_LOCAL_URL") or pytest.skip("no local model: see docs/evaluation.md")


@pytest.fixture
def settle():
    """Waits for the reviews that are under way."""

    def wait():
        for thread in threading.enumerate():
            if thread.name == "memagent-review":
                thread.join(30)

    return wait
