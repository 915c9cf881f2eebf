"""Whatever goes wrong in the sidecar, the agent's run ends as it would without it."""

import asyncio
import dataclasses
import socket
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import httpx2
import openai
import pytest
from loopback import SILENT, Raw, Say, save, script, shell
from loops import APIS, REMINDING, RULE, Chat, aplay, client_for, play

import memagent
from memagent._support import faults

NONSENSE = {
    "prose": Say("I think the agent is doing fine."),
    "broken arguments": Say(calls=[("remind", '{"text": "Nev')]),
    "an unknown tool": Say(calls=[("launch", {})]),
    "wrong types": Say(calls=[("remind", {"text": 7, "keys": "x"})]),
    "cut off": Say('{"operations": [{"name": "memory_save_knowledge", "argu', cut_off=True),
    "html": Raw(200, b"<html>Bad gateway</html>", {"content-type": "text/html"}),
    "no choices": Raw(200, {"choices": []}),
    "a list": Raw(200, b"[1, 2]"),
    "rate limited": Raw(429, {"error": {"message": "slow down"}}),
    "unauthorised": Raw(401, {"error": {"message": "wrong key"}}),
    "overloaded": Raw(503, b""),
}


def run_untouched(provider, api=Chat, steps=5, **settings):
    provider.agent = lambda _: shell("git push")  # by default, the agent waits for a review of this draft
    agent = memagent.with_memory(**settings)(play)(client_for(api, provider), api(), steps)
    assert len(provider.requests) == steps
    assert provider.reminded == []
    return agent


@pytest.mark.parametrize("borrowed", [False, True], ids=["named", "borrowed"])
@pytest.mark.parametrize("kind", NONSENSE)
def test_a_bad_memory_model_is_a_counted_fault_and_never_a_chosen_silence(
    provider, model, stored, caplog, kind, borrowed
):
    provider.memory = lambda _: NONSENSE[kind]
    run_untouched(provider, **{} if borrowed else model)
    reviews = [review for review in stored()[0].reviews if review.fault or review.cause != "news"]
    assert reviews
    assert all(review.fault and review.silence == "fault" for review in reviews)
    assert "review fault" in caplog.text


@pytest.mark.parametrize("api", APIS)
def test_a_memory_model_that_is_down(provider, stored, api):
    with socket.create_server(("127.0.0.1", 0)) as server:
        closed = f"http://127.0.0.1:{server.getsockname()[1]}"
    run_untouched(provider, api, model=f"{api.sdk}:memory", base_url=closed)
    assert "cannot reach" in stored()[0].reviews[0].fault


@pytest.mark.parametrize("limit", ["deadline", "timeout"])
@pytest.mark.parametrize("borrowed", [False, True], ids=["named", "borrowed"])
def test_a_time_out_is_stored_with_its_cause(provider, model, stored, limit, borrowed):
    provider.memory = lambda _: provider.released.wait() and REMINDING
    run_untouched(provider, **{limit: 0.2}, **{} if borrowed else model)
    assert "timed out" in stored()[0].reviews[0].fault


@pytest.mark.usefixtures("standard")
def test_a_late_review_updates_the_bank_and_sends_nothing(provider, model, stored, settle):
    provider.memory = lambda _: provider.released.wait() and REMINDING
    run_untouched(provider, deadline=0.05, **model)
    provider.released.set()
    settle()
    (history,) = stored()
    assert [entry.quote for entry in history.bank] == [RULE]
    assert [review.silence for review in history.reviews] == ["late: the agent had moved on"]


@pytest.mark.usefixtures("standard")
def test_a_slow_borrowed_model_does_not_hold_up_an_event_loop(provider):
    provider.memory = lambda _: provider.released.wait() and REMINDING

    async def main():
        solve = memagent.with_memory(deadline=60)(aplay)
        task = asyncio.create_task(solve(client_for(Chat, provider, is_async=True), Chat(), 2))
        while not provider.reviews:
            await asyncio.sleep(0.01)
        provider.released.set()  # only reached if the loop turns while the agent waits
        await task

    asyncio.run(main())
    assert provider.reminded == [2]


@pytest.mark.usefixtures("standard")
def test_repeated_faults_pause_the_sidecar_and_it_tries_again_later(provider, model, monkeypatch, stored):
    provider.memory = script(*[Raw(401)] * 3, then=REMINDING)
    solve, client, agent = memagent.with_memory(**model)(play), client_for(Chat, provider), Chat()
    solve(client, agent, 8)
    assert len(provider.reviews) == 3
    now = faults.time.monotonic
    monkeypatch.setattr(faults.time, "monotonic", lambda: now() + 31)
    solve(client, agent, 1)
    assert provider.reminded == [9]


def test_one_429_on_a_borrowed_client_pauses_at_once(provider):
    provider.memory = lambda _: Raw(429)
    run_untouched(provider)
    assert len(provider.reviews) == 1


@pytest.mark.usefixtures("standard")
def test_steps_that_a_passing_fault_missed_are_read_by_the_next_review(provider, model):
    outputs = iter(["first output", "second output", "third output"])
    provider.memory = script(*[Raw(503)] * 3, then=Say(calls=[SILENT]))
    memagent.with_memory(window=1, **model)(play)(
        client_for(Chat, provider), Chat(output=outputs.__next__), 3
    )
    assert "[tool shell] first output" in provider.reviews[-1].text


@pytest.mark.parametrize("store", ["under a file", "not a database", "a folder"])
def test_a_store_that_cannot_be_written(provider, model, caplog, store):
    Path("notes.txt").write_text("my notes " * 200)
    provider.memory = lambda _: REMINDING
    location = {"under a file": "notes.txt/store.db", "not a database": "notes.txt", "a folder": "."}[store]
    run_untouched(provider, store=location, **model)
    assert "store fault" in caplog.text
    assert Path("notes.txt").read_text() == "my notes " * 200


@pytest.mark.usefixtures("standard")
def test_a_store_that_another_process_has_locked_is_written_later(provider, model, stored):
    solve, client, agent = (
        memagent.with_memory(store="s.db", **model)(play),
        client_for(Chat, provider),
        Chat(),
    )
    solve(client, agent, 1)
    provider.memory = lambda _: Say(calls=[save("rule", RULE), SILENT])
    other = sqlite3.connect("s.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    solve(client, agent, 2)
    other.close()
    (history,) = stored("s.db")
    assert (len(history.run.steps), len(history.reviews), len(list(history.bank))) == (3, 2, 1)


@pytest.mark.parametrize(
    "message", [{"role": "oracle", "content": "?"}, {"content": "no role"}, "text", None]
)
def test_a_message_shape_that_we_do_not_know_goes_out_as_written(provider, caplog, message):
    client = client_for(Chat, provider)
    for sender in (client, memagent.wrap(client, preset="paper")):
        sender.chat.completions.create(model="agent", messages=[message])
    assert provider.requests[0].content == provider.requests[1].content
    assert not provider.reviews
    assert "request fault" in caplog.text


@pytest.mark.parametrize(
    "where",
    ["memory.state.Memory.question", "runtime.registry.Registry.find", "wire.chat.place", "wire.chat.reply"],
)
def test_a_bug_of_ours_stays_ours(provider, model, monkeypatch, caplog, where):
    provider.memory = lambda _: REMINDING
    monkeypatch.setattr(f"memagent.{where}", lambda *_a, **_k: 1 / 0)
    run_untouched(provider, **model)
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("status", [400, 401, 429, 500])
def test_the_agents_own_error_reaches_it(provider, model, status):
    provider.agent = script(shell("ls"), then=Raw(status, {"error": {"message": "yours"}}))
    provider.memory = lambda _: REMINDING
    with pytest.raises(openai.APIStatusError, match="yours") as raised:
        memagent.with_memory(**model)(play)(client_for(Chat, provider), Chat())
    assert raised.value.status_code == status


def test_the_agents_own_exception_is_not_touched():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        code: int

    @memagent.with_memory(model="rules")
    def solve():
        raise Frozen(3)

    with pytest.raises(Frozen):
        solve()


def test_a_request_that_cannot_be_changed_costs_no_review(provider, model):
    client = memagent.wrap(client_for(Chat, provider), preset="paper", **model)
    prefilled = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well,"}]
    client.chat.completions.create(model="agent", messages=prefilled)
    assert not provider.reviews


def test_a_body_signed_for_aws_is_left_alone(provider, model):
    client = client_for(Chat, provider, default_headers={"Authorization": "AWS4-HMAC-SHA256 Credential=x"})
    play(memagent.wrap(client, **model), Chat())
    assert not provider.reviews


@pytest.mark.usefixtures("standard")
def test_a_process_exits_although_the_memory_model_hangs(provider, stored):
    provider.memory = lambda _: provider.released.wait() and REMINDING
    program = f"""
        import memagent
        with memagent.Sidecar(model="openai:m", base_url="{provider.url}", deadline=0.2).run("Task") as run:
            run.record("ls", "ok")
            print(run.reminder())
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, b"None\n")
    assert b"Traceback" not in done.stderr
    assert "timed out" in stored()[0].reviews[0].fault


@pytest.mark.usefixtures("standard")
def test_forked_workers_each_store_their_runs(stored):
    program = """
        import multiprocessing, memagent
        sidecar = memagent.Sidecar(model="rules")
        def work(number):
            with sidecar.run(f"Task {number}") as run:
                run.record("make", "Error: no rule")
                run.reminder()
        work(0)
        with multiprocessing.get_context("fork").Pool(3) as pool:
            pool.map(work, range(1, 7))
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True, timeout=60)
    assert sorted((h.run.task, len(h.reviews)) for h in stored()) == [(f"Task {n}", 1) for n in range(7)]


def test_threads_that_fork_at_once_do_not_hang():
    program = """
        import os, subprocess, memagent
        from concurrent.futures import ThreadPoolExecutor
        with memagent.Sidecar(model="rules").run("Task") as run, ThreadPoolExecutor(8) as pool:
            run.record("ls", "ok")
            run.reminder()
            print(sum(pool.map(lambda _: subprocess.call(["true"], preexec_fn=os.setsid), range(64))))
    """
    assert subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], timeout=60) == b"0\n"


@pytest.mark.usefixtures("standard")
def test_a_request_cancelled_during_its_review_is_not_recorded_as_reminded(provider, model, stored, settle):
    provider.memory = lambda _: provider.released.wait() and REMINDING

    async def main():
        task = asyncio.create_task(
            aplay(memagent.wrap(client_for(Chat, provider, is_async=True), **model), Chat())
        )
        while not provider.reviews:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        provider.released.set()
        settle()
        while not stored()[0].reviews[0].usage.waited_seconds or stored()[0].reminders:
            await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(main(), 30))
    assert stored()[0].reviews[0].silence.startswith("late")


def test_some_other_apis_responses_route_is_no_step(provider):
    provider.agent = lambda _: Raw(201)
    memagent.with_memory(preset="paper")(httpx2.post)(
        f"{provider.root}/surveys/responses", json={"input": "Good"}
    )
    assert (len(provider.requests), provider.reviews) == (1, [])
