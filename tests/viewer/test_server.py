"""The viewer's server: whom it answers, and who may change a scope."""

import http.client
import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from stories import MONDAY, run, save, save_all, step
from viewing import serving

from memagent import Store
from memagent.viewer.access import signed

SEAT = {"scope": "mia", "key": "seat", "content": "Window"}


@pytest.fixture
def server():
    save_all("store.db")
    with serving("store.db") as server:
        yield server


def ask(port, path="/", body=None, headers=()):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), dict(headers))
        with connection.getresponse() as response:
            return response.status, response.read().decode()


def read(server, path):
    return ask(server.server_port, path, None, {"Memagent-Token": server.token})


def seats():
    return [entry["content"] for entry in Store("store.db").entries("mia")]


def test_it_answers_only_to_its_own_name(server):
    port = server.server_port
    assert server.server_address[0] == "127.0.0.1"
    assert ask(port, headers={"Host": f"localhost:{port}"})[0] == 200
    for host in ("site.invalid", f"localhost.site.invalid:{port}", ""):
        headers = {"Host": host, "Memagent-Token": server.token}
        assert [ask(port, path, None, headers)[0] for path in ("/", "/run?id=support")] == [403, 403]
        assert ask(port, "/set", SEAT, headers)[0] == 403


def test_what_is_not_there_is_not_found(server):
    paths = ("/run?id=absent", "/run?id=supp", "/run", "/store.db", "/set?scope=mia&key=a&content=b")
    assert {read(server, path)[0] for path in paths} == {404}


@pytest.mark.parametrize("path", ["/set", "/forget"])
def test_a_change_needs_the_token_and_our_own_page(server, path):
    refused = [
        {},
        {"Memagent-Token": "é"},
        {"Memagent-Token": server.token[:-1]},
        {"Memagent-Token": server.token, "Origin": "http://site.invalid"},
        {"Memagent-Token": server.token, "Origin": "null"},
    ]
    assert {ask(server.server_port, path, SEAT, headers)[0] for headers in refused} == {403}
    assert seats() == ["Aisle"]
    assert ask(server.server_port, path, SEAT, {"Memagent-Token": server.token})[0] == 200
    assert seats() == {"/set": ["Window"], "/forget": []}[path]


@pytest.mark.parametrize(
    "path", ["/stats", "/unmarked", "/ending", "/runs", "/run?id=support", "/scopes", "/scope?scope=mia"]
)
def test_reading_needs_the_token_which_is_in_no_page(server, path):
    refusal = (403, "Open the address that `memagent view` printed at its start.")
    for headers in ({}, {"Memagent-Token": server.token[:-1]}, {"Memagent-Token": server.start}):
        assert ask(server.server_port, path, None, headers) == refusal
    assert read(server, path)[0] == 200
    assert server.token not in ask(server.server_port)[1]


def test_a_restart_keeps_the_address_and_refuses_what_a_tab_sent_before():
    with serving("store.db", port=None) as first:
        sent = {"Memagent-Token": signed(first.token, first.start)}
        assert ask(first.server_port, "/scopes", None, sent)[0] == 200
        with serving("store.db", port=None) as beside:
            assert beside.token != first.token
    with serving("store.db", port=None) as second:
        assert second.address() == first.address()
        assert ask(second.server_port, "/scopes", None, sent)[0] == 403
    with serving("other.db", port=first.server_port) as other:
        assert other.token != first.token


def test_a_secret_that_others_could_read_is_replaced():
    secret = Path(".state/memagent/viewer-secret")
    with serving("store.db") as first:
        secret.chmod(0o644)
    with serving("store.db", port=first.server_port) as second:
        assert second.token != first.token
    assert secret.stat().st_mode & 0o077 == 0


def test_bad_input_gets_its_cause(server):
    port, token = server.server_port, {"Memagent-Token": server.token}
    answers = {
        "days": read(server, "/stats?days=nan"),
        "with": read(server, "/runs?with=luck"),
        "key": ask(port, "/set", SEAT | {"key": 7}, token),
        "some text": ask(port, "/set", SEAT | {"content": " "}, token),
        "the scope 'mia' has no entry": ask(port, "/forget", SEAT | {"key": "bags"}, token),
    }
    assert [cause for cause, (status, text) in answers.items() if status != 400 or cause not in text] == []
    assert ask(port, "/set", SEAT, token | {"Content-Length": "9" * 12})[0] == 413


@pytest.mark.parametrize("sort", ["started", "cost"])
def test_the_pages_of_the_list_hold_each_run_once_even_if_they_tie(store, sort):
    save(store, *(run(f"run{n}", started=MONDAY + n // 4) for n in range(7)))
    seen, more = [], True
    with serving(store, limit=3) as server:
        while more:
            page = json.loads(read(server, f"/runs?sort={sort}&after={''.join(seen[-1:])}")[1])
            seen, more = seen + [listed["run"] for listed in page["runs"]], page["more"]
    assert seen == [f"run{n}" for n in reversed(range(7))]


def test_a_search_of_a_scope_counts_and_lists_only_what_has_its_words(store):
    flights = [step("find", f"Flight HAT170 to Zürich, seat {n}") for n in range(75)]
    save(store, run("r", [*flights, step("find", "Flight HAT171 costs 170")], scope="mia"))
    for name, content in {"trip@may": "On HAT170", "trip@june": "On HAT171"}.items():
        Store(store).set("mia", name, content)
    with serving(store) as server:
        exact, cased, near = (
            json.loads(read(server, f"/scope?scope=mia&most=20&q={words}")[1])
            for words in ("hat170", "Z%C3%9CRICH+seat", "flights")
        )
    assert (exact["counts"], cased["counts"]) == (
        {"entries": 1, "passages": 75},
        {"entries": 0, "passages": 75},
    )
    assert [entry["name"] for entry in exact["entries"]] == ["trip@may"]
    assert ["HAT170" in passage["content"] for passage in exact["passages"]] == [True] * 20
    assert (near["counts"]["passages"], len(near["passages"])) == (0, 10)


def test_the_next_unmarked_reminder_follows_the_order_of_the_list_and_goes_round(store):
    save_all(store)
    with serving(store) as server:
        mark = {"run": "support", "step": 4, "verdict": "bad"}
        assert ask(server.server_port, "/mark", mark)[0] == 403
        assert ask(server.server_port, "/mark", mark, {"Memagent-Token": server.token})[0] == 200
        for fields, (run_id, number, left) in {
            "": ("support", 3, 3),
            "id=support&step=3": ("support", 5, 3),
            "id=support&step=5&sort=reminders": ("checked", 3, 3),
            "id=support&step=5&scope=mia": ("support", 3, 2),
            "id=checked&step=3&sort=cost": ("support", 3, 3),
        }.items():
            found = json.loads(read(server, f"/unmarked?{fields}")[1])
            assert found == {"next": {"run": run_id, "step": number}, "left": left}, fields
        assert json.loads(read(server, "/stats?with=bad")[1])["feedback"] == {"good": 0, "bad": 1}


def test_the_command_prints_an_address_that_can_make_changes_before_a_store_exists():
    command = [sys.executable, "-m", "memagent", "view", "--store", "store.db"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port, token = re.search(
                r"http://127.0.0.1:(\d+)/#token=(\S+)", process.stderr.readline()
            ).groups()
            assert json.loads(ask(int(port), "/stats", None, {"Memagent-Token": token})[1])["runs"] == 0
            assert not Path("store.db").exists()
            ask(int(port), "/set", SEAT, {"Memagent-Token": token})
        finally:
            process.terminate()
    assert seats() == ["Window"]
