"""The host comes first: memagent does not hold it up, fill its memory, go round it or cry wolf."""

import asyncio
import base64
import gc
import os
import re
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor, wait

import httpx2
import pytest
from hosts import AT_ONCE
from loopback import Say
from loops import TASK, Chat, aplay, client_for, play

import memagent

MEGABYTE = 2**20
ROW = "| slow-row | token=x7Kq92mfLp01 | ok |\n"


@pytest.mark.parametrize("settings", [{}, {"scope": "home"}], ids=["no scope", "scope"])
@pytest.mark.usefixtures("standard")
def test_finished_runs_on_a_borrowed_model_keep_no_request(provider, settle, settings):
    client, solve = client_for(Chat, provider), memagent.with_memory(**settings)(play)

    def run_with_an_image():
        agent, image = Chat(), base64.b64encode(os.urandom(MEGABYTE * 3 // 4)).decode()
        agent.history[1]["content"][1]["image_url"]["url"] = f"data:image/png;base64,{image}"
        solve(client, agent, 2)
        assert provider.reviews, "the model was not borrowed"
        provider.reset()  # it keeps what it was sent

    run_with_an_image()  # imports are not counted
    tracemalloc.start()
    try:
        for _ in range(60):
            run_with_an_image()
        settle()
        gc.collect()
        kept = tracemalloc.get_traced_memory()[0] / MEGABYTE
    finally:
        tracemalloc.stop()
    assert kept < 20  # of 60; the last few requests are kept so that the next is read quickly


def held_up_while_scanning(slow_step, other_step):
    """For each function that scans ROW with a pattern: whether `other_step` had to wait for that scan.

    Stopping the thread at a scan stands in for a text so large that the scan takes seconds.
    """
    held_up = {}

    def stop_at_a_scan(frame, event, called):
        if event != "c_call" or not isinstance(getattr(called, "__self__", None), re.Pattern):
            return
        name = frame.f_code.co_qualname
        scans_row = any(isinstance(value, str) and "slow-row" in value for value in frame.f_locals.values())
        if scans_row and name not in held_up and not any(held_up.values()):
            steps.append(pool.submit(other_step))
            held_up[name] = not wait(steps, AT_ONCE).done.issuperset(steps)

    with ThreadPoolExecutor(1) as pool:
        steps = [pool.submit(other_step)]
        steps[0].result()  # imports are not waited for
        sys.setprofile(stop_at_a_scan)
        try:
            slow_step()
        finally:
            sys.setprofile(None)
    for step in steps:
        step.result()
    return held_up


@pytest.mark.parametrize("where", ["a tool's result", "a new history", "a recorded step"])
def test_masking_one_runs_text_does_not_hold_up_another_run(provider, where):
    table = ROW * 20
    if where == "a recorded step":
        sidecar = memagent.Sidecar(model="rules")
        with sidecar.run(TASK) as slow, sidecar.run("Another task.") as other:
            held_up = held_up_while_scanning(
                lambda: slow.record("dump", table), lambda: other.record("ls", "ok")
            )
    else:
        client, other = memagent.wrap(client_for(Chat, provider), model="rules"), Chat("Another task.")
        slow = Chat(table) if where == "a new history" else play(client, Chat(output=lambda: table), 1)
        held_up = held_up_while_scanning(lambda: slow.create(client), lambda: play(client, other, 1))
    assert held_up, "the text was never scanned in the request's thread, so this test shows nothing"
    assert [name for name, waited in held_up.items() if waited] == []


@pytest.mark.parametrize("disabled", [False, True], ids=["enabled", "disabled"])
@pytest.mark.parametrize("setting", ["scope", "run_id"])
def test_a_naming_function_that_no_longer_fits_is_a_fault_and_the_call_goes_on(
    provider, model, caplog, setting, disabled
):
    @memagent.with_memory(**{setting: lambda user: user}, disabled=disabled, **model)
    def endpoint(user, locale):
        play(client_for(Chat, provider), Chat(), 2)
        return f"{user} {locale}"

    assert endpoint("ann", "de") == "ann de"
    assert len(provider.requests) == 2
    assert f"{setting} fault" in caplog.text


def test_the_keys_of_two_async_clients_in_one_gather_are_both_masked(provider, model, stored):
    keys = ["plumtreeharbourlight", "quietmeadowlantern"]  # of no shape that a pattern knows

    @memagent.with_memory(**model)
    async def both(clients):
        agents = [Chat(f"Is {key} still valid?", output=lambda key=key: f"{key} is valid") for key in keys]
        for _ in range(3):
            await asyncio.gather(*map(aplay, clients, agents, [1, 1]))

    async def main():
        clients = [client_for(Chat, provider, is_async=True, api_key=key) for key in keys]
        for client in clients:  # a client's first call takes longer, which would keep the two apart
            await aplay(client, Chat(), 1)
        await both(clients)

    asyncio.run(main())
    runs = stored()
    assert len(runs) == 2
    assert [key for key in keys if key in str(runs)] == []
    assert [key for key in keys if any(key in seen.text for seen in provider.reviews)] == []


def test_a_closing_review_does_not_go_round_the_transport_of_a_closed_client(provider, settle):
    carried = []

    class Gateway(httpx2.HTTPTransport):
        def handle_request(self, request):
            carried.append(request.content)
            return super().handle_request(request)

    @memagent.with_memory(scope="home")
    def solve():
        with client_for(Chat, provider, http_client=httpx2.Client(transport=Gateway())) as client:
            play(client, Chat(), 2)

    solve()
    settle()
    assert provider.reviews
    assert [number for number, seen in enumerate(provider.reviews, 1) if seen.content not in carried] == []


@pytest.mark.parametrize("output", ["1 failed", "attempt {} failed"], ids=["same output", "new output"])
def test_a_named_run_that_keeps_three_steps_and_repeats_a_command_is_stored_whole(
    provider, model, stored, output
):
    provider.agent = lambda _: Say("make test")
    client, steps = memagent.wrap(client_for(Chat, provider), run_id="build", **model), []
    for number in range(1, 11):
        messages = [{"role": "user", "content": TASK}, *steps[-6:]]
        reply = client.chat.completions.create(model="agent", messages=messages).choices[0].message
        steps.append({"role": "assistant", "content": reply.content})
        steps.append({"role": "user", "content": output.format(number)})
    (history,) = stored()
    assert len(history.run.steps) == 10
    results = [result.text for step in history.run.steps for result in step.results]
    assert results == [output.format(number) for number in range(1, 10)]


def test_a_status_line_that_is_sent_but_never_kept_invents_no_step(provider, model, stored):
    client, agent = memagent.wrap(client_for(Chat, provider), run_id="build", **model), Chat()
    for left in range(5, 0, -1):
        status = {"role": "user", "content": f"Status: {left} steps left."}
        agent.arguments["messages"] = [*agent.history, status]
        play(client, agent, 1)
    (history,) = stored()
    assert len(history.run.steps) == 5


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.usefixtures("standard")
def test_a_decorated_function_that_calls_another_gets_no_warning_about_threads(
    provider, model, caplog, is_async
):
    inner = memagent.with_memory(**model)(aplay if is_async else play)

    @memagent.with_memory(**model)
    def outer():
        return inner(client_for(Chat, provider, is_async=is_async), Chat(), 2)

    asyncio.run(outer()) if is_async else outer()
    assert provider.reviews
    assert [line for line in caplog.messages if "thread" in line] == []
