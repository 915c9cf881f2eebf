"""Which run is this?"""

import asyncio
import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
from loopback import Say, script, shell
from loops import APIS, TASK, Chat, Responses, aplay, client_for, play, remind_at_review

import memagent
from memagent.runtime import registry


def outputs(history):
    return [result.text for step in history.run.steps for result in step.results]


def chat(client, messages, *said):
    for text in said:
        messages.append({"role": "user", "content": text})
        reply = client.chat.completions.create(model="agent", messages=messages).choices[0].message
        messages.append({"role": "assistant", "content": reply.content})
    return messages


@pytest.mark.parametrize("api", APIS)
def test_parallel_threads_with_the_same_task_never_mix(provider, stored, api):
    client = memagent.wrap(client_for(api, provider), model="rules")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: play(client, api(output=lambda: f"out {n}")), range(8)))
    assert sorted(map(outputs, stored())) == [[f"out {n}"] * 3 for n in range(8)]


def test_parallel_tasks_inside_one_decorated_call_never_mix(provider, stored, caplog):
    @memagent.with_memory(model="rules")
    async def solve(client):
        await asyncio.gather(*(aplay(client, Chat(output=lambda n=n: f"out {n}")) for n in range(8)))

    asyncio.run(solve(client_for(Chat, provider, is_async=True)))
    assert sorted(map(outputs, stored())) == [[f"out {n}"] * 3 for n in range(8)]
    assert "run_id" not in caplog.text


def test_two_customers_who_heard_the_same_greeting_share_no_bank(provider, stored):
    provider.agent = lambda _: Say("How can I help?")
    client = memagent.wrap(client_for(Chat, provider), model="rules", user_turns="user")
    ann, bob = chat(client, [], "Hi"), chat(client, [], "Hi")
    chat(client, ann, "Never call me.")
    chat(client, bob, "Always call me.", "Thanks.")
    chat(client, ann, "Bye.")
    banks = sorted([entry.quote for entry in history.bank] for history in stored())
    assert banks == [["Always call me."], ["Never call me."]]


@pytest.mark.usefixtures("standard")
def test_a_run_that_is_continued_in_two_ways_forks(provider, stored):
    client = memagent.wrap(client_for(Chat, provider), model="rules")
    left = play(client, Chat(), 2)
    right = copy.deepcopy(left)
    left.history[-1]["content"], right.history[-1]["content"] = "Error: left", "Error: right"
    for agent in (left, right):
        play(client, agent, 1)
    banks = [[entry.quote for entry in history.bank] for history in stored()]
    assert banks == [["Never touch tests/.", "Error: left"], ["Never touch tests/.", "Error: right"]]


@pytest.mark.usefixtures("standard")
def test_a_run_survives_truncation_and_rules_recalls_what_was_dropped(provider, stored):
    client, agent = memagent.wrap(client_for(Chat, provider), model="rules"), Chat()
    play(client, agent, 3)
    del agent.history[1:-2]
    play(client, agent, 2)
    (history,) = stored()
    assert (len(history.run.steps), provider.reminded) == (5, [4])
    assert "Never touch tests/" in provider.requests[3].text


def test_a_chat_that_calls_the_decorated_function_once_a_turn_is_one_run(provider, stored):
    provider.agent = lambda _: Say("Yes.")
    turn, messages = memagent.with_memory(model="rules")(chat), []
    for text in ("One", "Two", "Two", "Two"):
        turn(client_for(Chat, provider), messages, text)
    assert list(map(outputs, stored())) == [["Two"] * 3]


@pytest.mark.parametrize("held_by", ["previous_response_id", "conversation"])
def test_a_history_that_the_server_holds_is_one_run(provider, stored, standard, held_by):
    provider.memory = remind_at_review(2)
    client, new = memagent.wrap(client_for(Responses, provider)), TASK
    held = {"conversation": "conv_1"} if held_by == "conversation" else {}
    original = provider.answer

    def naming_the_conversation(seen):
        raw = original(seen)
        raw.body |= {"conversation": {"id": "conv_1"}} if held_by == "conversation" else {}
        return raw

    provider.answer = naming_the_conversation
    for number in range(4):
        response = client.responses.create(model="agent", input=new, **held)
        new = [
            {"type": "function_call_output", "call_id": response.output[0].call_id, "output": f"out {number}"}
        ]
        held = held if held_by == "conversation" else {"previous_response_id": response.id}
    assert list(map(outputs, stored())) == [["out 0", "out 1", "out 2"]]
    assert provider.reminded == [3]


@pytest.mark.usefixtures("standard")
def test_a_request_that_brings_a_long_history_has_every_step_read(provider, model):
    numbers = iter(range(1, 100))
    agent = play(client_for(Chat, provider), Chat(output=lambda: f"output {next(numbers)}."), 40)
    play(memagent.wrap(client_for(Chat, provider), **model), agent, 1)
    read = "".join(seen.text for seen in provider.reviews)
    assert all(f"[tool shell] output {number}." in read for number in range(1, 41))


def rebuilding_its_prompt(client, task):
    prompt = task
    for number in range(5):
        client.chat.completions.create(model="agent", messages=[{"role": "user", "content": prompt}])
        prompt += f"\nObservation {number}"


@pytest.mark.usefixtures("standard")
def test_requests_that_match_nothing_cost_no_review_and_get_one_warning(provider, model, caplog):
    provider.agent = lambda _: Say("Next.")
    memagent.with_memory(**model)(rebuilding_its_prompt)(client_for(Chat, provider), TASK)
    assert not provider.reviews
    assert caplog.text.count("set run_id") == 1


def test_a_run_id_makes_them_one_run(provider, stored):
    provider.agent = lambda _: Say("Next.")
    solve = memagent.with_memory(model="rules", run_id=lambda _client, task: task[:3])(rebuilding_its_prompt)
    solve(client_for(Chat, provider), TASK)
    (history,) = stored()
    assert (history.run.name, outputs(history)) == ("Fix", [f"Observation {n}" for n in range(4)])


@pytest.mark.usefixtures("standard")
def test_a_named_run_resumes_in_a_new_sidecar(provider, stored):
    provider.agent = script(shell("make"), shell("ls"), then=shell("make"))
    agent = Chat(output=lambda: "Error: no rule")
    for _ in range(2):
        memagent.with_memory(model="rules", run_id="job-7")(play)(client_for(Chat, provider), agent, 2)
    (history,) = stored()
    assert (len(history.run.steps), len(history.reviews), provider.reminded) == (4, 3, [4])


def test_idle_runs_leave_memory_and_stay_in_the_store(provider, stored, monkeypatch):
    monkeypatch.setattr(registry, "MOST_RUNS", 2)
    sidecar = memagent.Sidecar(model="rules")
    for number in range(5):
        with sidecar.run(f"Task {number}") as run:
            run.record("ls", "ok")
    assert (len(sidecar.runs._runs), len(stored())) == (2, 5)


def test_a_canned_greeting_does_not_join_the_run_whose_model_said_the_same(provider, stored):
    provider.agent = lambda _: Say("How can I help?")
    client = memagent.wrap(client_for(Chat, provider), model="rules")
    system, greeting = (
        {"role": "system", "content": "Be kind."},
        {"role": "assistant", "content": "How can I help?"},
    )
    chat(client, [system], "Always ship to Elm Street.")
    for name in ("Bob", "Cyd"):
        chat(client, [system, greeting], f"I am {name}.", "Thanks.")
    assert ([history.run.task[:6] for history in stored()], provider.reminded) == (
        ["Always", "I am B", "I am C"],
        [],
    )


def test_a_call_that_the_harness_writes_into_every_run_joins_none(provider, stored):
    seeded = play(client_for(Chat, provider), Chat(), 1).history[2:]
    client = memagent.wrap(client_for(Chat, provider), model="rules")
    for agent in (Chat("Task A"), Chat("Task B")):
        agent.history.extend(seeded)
        play(client, agent, 2)
    assert [(history.run.task[:6], len(history.run.steps)) for history in stored()] == [
        ("Task A", 3),
        ("Task B", 3),
    ]


def test_a_clock_in_the_system_prompt_does_not_split_a_chat_at_every_turn(provider, stored):
    provider.agent = lambda _: Say(f"Answer {len(provider.requests)}.")
    client, messages = memagent.wrap(client_for(Chat, provider), model="rules"), [{}]
    for minute in range(6):
        messages[0] = {"role": "system", "content": f"It is 10:0{minute}."}
        chat(client, messages, f"Question {minute}")
    assert [len(history.run.steps) for history in stored()] == [1, 6]
