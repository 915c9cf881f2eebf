"""Every way to call each SDK, sync and async, under the decorator and under `wrap`."""

import asyncio
import copy

import pytest
from forms import FORMS, call
from loopback import TAG, shell
from loops import Messages, Responses, client_for, remind_at_review

import memagent

pytestmark = pytest.mark.usefixtures("standard")

THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}


@pytest.mark.parametrize("entry", ["decorator", "wrap"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize(("api", "form"), FORMS, ids=[form for _, form in FORMS])
def test_one_request_holds_the_reminder_and_the_rest_are_untouched(
    provider, stored, api, form, is_async, entry
):
    provider.agent = lambda _: shell("ls", "pwd")
    provider.memory = remind_at_review(2)
    bare = client_for(api, provider, is_async=is_async)
    agent, before = api(), []

    async def solve(client):
        for _ in range(4):
            before.append(copy.deepcopy(agent.arguments))
            response = await call(client, form, agent)
            assert agent.arguments == before[-1]
            agent.take(response)

    async def with_and_without():
        await (memagent.with_memory(solve)(bare) if entry == "decorator" else solve(memagent.wrap(bare)))
        for agent.arguments in before:
            await call(bare, form, agent)

    asyncio.run(with_and_without())

    assert provider.reminded == [3]
    for number in (0, 1, 3):
        ours, theirs = provider.requests[number], provider.requests[number + 4]
        assert (ours.path, ours.content, ours.headers) == (theirs.path, theirs.content, theirs.headers)
    field = "input" if api is Responses else "messages"
    reminded, original = provider.requests[2].body, provider.requests[6].body
    assert TAG in str(reminded[field].pop())
    assert reminded == original
    assert TAG not in str(agent.history)
    (history,) = stored()
    assert [len(step.reply.calls) for step in history.run.steps] == [2] * 4
    assert [(review.before_step, review.fault) for review in history.reviews] == [(2, ""), (3, ""), (4, "")]


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("form", [form for api, form in FORMS if api is Messages])
def test_a_reminder_that_shaped_signed_thinking_stays_in_its_place(provider, form, is_async):
    provider.memory = remind_at_review(1)
    client, agent = client_for(Messages, provider, is_async=is_async), Messages(**THINKING)

    @memagent.with_memory
    async def solve():
        for _ in range(4):
            agent.take(await call(client, form, agent))

    asyncio.run(solve())

    assert provider.reminded == [2, 3, 4]
    sent = [seen.body["messages"] for seen in provider.requests]
    assert len(sent) == 4
    assert sent[3][: len(sent[1])] == sent[1]
    assert TAG not in str(agent.history)
