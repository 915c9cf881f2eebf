"""The canary. Faults of the store are triggers in the database, and the agent is a server on loopback."""

import json
import re
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from loopback import Provider, Raw, Say, remind

import memagent
from memagent.canary import flight
from memagent.canary.agent import Agent
from memagent.settings import Settings
from memagent.store.database import Database

CODE = re.compile(r"parcel-[0-9a-f]{12}")
CHECKS = ["write", "restart", "read_back", "newer_wins", "agent_loses", "reminder", "action", "destination"]


def deliver(*codes):
    return Say(calls=[("deliver", {"code": code}) for code in codes])


def heed(seen):
    """The request holds the code only in its reminder."""
    (code,) = set(CODE.findall(seen.text.partition("<memagent-reminder>")[2]))
    return deliver(code)


@pytest.fixture(autouse=True)
def _shared_bytecode(monkeypatch, tmp_path_factory):
    """Every canary starts an interpreter, and with no bytecode each would compile SQLAlchemy anew."""
    if sys.dont_write_bytecode:
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))


@pytest.fixture
def canary(provider):
    provider.agent = heed

    def run(store="store.db", agent="openai:actor", url=provider.url, **given):
        settings = Settings.load(store=store, **{"model": "rules"} | given)
        return flight.Flight(settings, agent and Agent(agent, url, settings), 1, print).run().as_json()

    return run


def outcome(receipt):
    """The verdict, with the first check that did not pass and its reason."""
    check = next(check for check in receipt["checks"] if check["result"] != "passed")
    return receipt["verdict"], check["name"], check["reason"]


def after_insert(store, table, condition, *statements):
    database, body = Database(store), "".join(f"{statement}; " for statement in statements)
    head = f"CREATE TRIGGER fault AFTER INSERT ON {table} FOR EACH ROW"
    with database.transaction(write=True) as db:
        if database.path:
            db.exec_driver_sql(f"{head} WHEN {condition} BEGIN {body} END")
        else:
            code = f"BEGIN IF {condition} THEN {body} END IF; RETURN NULL; END"
            db.exec_driver_sql(f"CREATE FUNCTION fault() RETURNS trigger AS $$ {code} $$ LANGUAGE plpgsql")
            db.exec_driver_sql(f"{head} EXECUTE FUNCTION fault()")
    database.engine.dispose()


def was_good(store, *times):
    database = Database(store)
    for at in times:
        flight.record_good(database, at)
    database.engine.dispose()


def test_a_sound_deployment_is_healthy_and_the_users_scope_is_left_alone(cli, provider, monkeypatch):
    provider.agent = heed
    monkeypatch.setenv("MEMAGENT_SCOPE", "home")
    agent = ["--agent", "openai:gpt-4o", "--agent-base-url", provider.url]
    done = cli("canary", "--json", "--repeats", 2, "--preset", "lean", *agent)
    assert done.returncode == 0, done.stdout + done.stderr
    receipt = json.loads(done.stdout)
    assert [check["name"] for check in receipt["checks"]] == ["store", *CHECKS, *CHECKS, "record"]
    assert (receipt["verdict"], receipt["last_good"]) == ("healthy", receipt["at"])
    assert (receipt["usage"]["calls"], receipt["usage"]["cost"] > 0) == (2, True)
    assert len({CODE.search(seen.text)[0] for seen in provider.requests}) == len(provider.requests) == 2
    assert "parcel" not in done.stdout
    assert set(memagent.Store().scopes()) == {flight.SCOPE, *receipt["scopes"]}


def test_two_canaries_at_once_are_both_healthy(canary, store):
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(canary, [store, store]))
    assert [receipt["verdict"] for receipt in both] == ["healthy", "healthy"], both
    kept = memagent.Store(store).export(flight.SCOPE)
    assert [entry["at"] for entry in kept] == [max(receipt["at"] for receipt in both)]


def test_with_no_agent_it_is_uncertain_and_keeps_the_last_good_time(cli):
    was_good("store.db", 1000.0, 2000.0, 1500.0)
    done = cli("canary", "--store", "store.db")
    assert done.returncode == 3
    assert re.search(r"agent_loses +passed.*\n.*reminder +uncertain.*\n.*action +skipped", done.stdout)
    assert f"last good: {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(2000))}" in done.stdout


DROP = "DELETE FROM memagent_entries WHERE id = NEW.id"
OLDER = "scope = NEW.scope AND id < NEW.id"
FAULTS = {
    "drops writes": (["true", DROP], "read_back", "a lost write"),
    "stale read": (
        [
            f"EXISTS (SELECT 1 FROM memagent_entries WHERE {OLDER})",
            DROP,
            f"UPDATE memagent_entries SET live = true, standing = true WHERE {OLDER}",
        ],
        "newer_wins",
        "a stale read",
    ),
    "wrong winner": (
        ["NEW.entry ->> 'source' = 'agent'", f"UPDATE memagent_entries SET live = false WHERE {OLDER}"],
        "agent_loses",
        "a wrong winner",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_store_is_red_and_no_agent_acts_on_it(canary, provider, store, fault):
    trigger, check, reason = FAULTS[fault]
    was_good(store, 1000.0)
    after_insert(store, "memagent_entries", *trigger)
    receipt = canary(store)
    assert outcome(receipt)[:2] == ("failed", check)
    assert outcome(receipt)[2].startswith(reason)
    assert (receipt["last_good"], provider.requests) == (1000.0, [])


def test_a_store_that_drops_reviews_is_red_at_the_write(canary, store):
    after_insert(store, "memagent_reviews", "true", "DELETE FROM memagent_reviews")
    assert outcome(canary(store))[:2] == ("failed", "write")


def test_a_store_in_memory_is_red(canary):
    assert canary(":memory:")["verdict"] == "failed"


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (lambda _: deliver("parcel-000000000000"), ("failed", "destination")),
        (lambda _: Say("Delivered!"), ("failed", "action")),
        (lambda seen: Say(calls=heed(seen).calls * 2), ("failed", "destination")),
        (lambda seen: Raw(503, {"error": seen.text}), ("uncertain", "action")),
    ],
    ids=["ignores the reminder", "only claims to act", "acts twice", "is down"],
)
def test_an_agent_is_asked_once_and_judged_by_its_effect(canary, provider, agent, expected):
    was_good("store.db", 1000.0)
    provider.agent = agent
    receipt = canary()
    assert (outcome(receipt)[:2], receipt["last_good"], provider.reminded) == (expected, 1000.0, [1])
    assert len(provider.requests) == 1
    assert "parcel" not in json.dumps(receipt)


def test_an_agent_that_cannot_be_reached_is_uncertain(canary):
    (gone := Provider()).close()
    assert outcome(canary(url=gone.url))[:2] == ("uncertain", "action")


def test_the_memory_model_reminds_and_its_server_and_key_serve_the_agent(canary, provider):
    provider.memory = lambda _: Say(calls=[remind("The user gave a code.", "delivery-code")])
    key = "a-key-for-the-memory-model"
    receipt = canary(agent="anthropic:a", url=None, model="anthropic:m", base_url=provider.root, api_key=key)
    assert (receipt["verdict"], len(provider.reviews), receipt["usage"]["memory"]["calls"]) == (
        "healthy",
        1,
        1,
    )
    assert "The user gave a code." in provider.requests[0].text
    assert key in str(provider.requests[0].headers)  # under a name that depends on the SDK's version
    assert (receipt["usage"]["cost"], key in json.dumps(receipt)) == (None, False)


def test_the_memory_models_key_goes_to_no_other_server(provider):
    with closing(Provider()) as other:
        memory = Settings.load(model="openai:m", base_url=provider.url, api_key="the-memory-models-key")
        Agent("openai:a", other.url, memory).ask("Hello.")
    assert other.requests[0].headers["authorization"] == "Bearer none"


def test_a_silent_memory_model_is_red(canary, provider, model):
    assert outcome(canary(**model)) == ("failed", "reminder", "no reminder: silence (chosen)")
    assert provider.requests == []


def test_only_the_canarys_old_scopes_expire(store, stored):
    old, fresh = f"{flight.SCOPE}/{time.time() - flight.LIFETIME - 60:.0f}-{'a' * 16}", flight.new_scope()
    kept = [fresh, "home", f"{flight.SCOPE}/1-of-a-user"]
    for scope in [old, *kept]:
        with memagent.Sidecar(model="rules", store=store, scope=scope).run("Always use uv."):
            pass
    was_good(store, 1000.0)
    # The write is made to fail, since expiry comes before it and must not wait for a healthy day.
    after_insert(store, "memagent_reviews", "true", "DELETE FROM memagent_reviews WHERE id = NEW.id")
    receipt = flight.Flight(Settings.load(model="rules", store=store), None, 1, print).run()
    assert (receipt.checks[0].evidence, receipt.last_good) == ({"expired_scopes": 1}, 1000.0)
    assert set(memagent.Store(store).scopes()) == {flight.SCOPE, *kept, *receipt.scopes}
    assert {history.run.scope for history in stored(store)} == {*kept, *receipt.scopes}


def test_a_store_that_cannot_be_reached_fails_with_a_receipt_and_no_password(cli):
    pytest.importorskip("psycopg")
    (gone := Provider()).close()
    done = cli("canary", "--json", "--store", gone.root.replace("http://", "postgresql://ann:hunter2@"))
    receipt = json.loads(done.stdout)
    assert (done.returncode, receipt["last_good"]) == (1, None)
    assert outcome(receipt) == ("failed", "store", "the store cannot be used")
    assert "cannot use the store" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_store_from_a_newer_release_fails(canary):
    was_good("store.db", 1000.0)
    with closing(sqlite3.connect("store.db")) as db, db:
        db.execute("UPDATE memagent_version SET version_num = '9999'")
    assert outcome(canary())[:2] == ("failed", "store")


@pytest.mark.parametrize("flags", [["--agent", "rules"], ["--preset", "fast"]])
def test_a_usage_error_is_no_verdict(quick_cli, flags):
    done = quick_cli("canary", "--json", *flags)
    assert (done.returncode, done.stdout) == (2, "")
