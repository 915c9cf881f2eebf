"""The host comes first when it cancels: it waits for nothing, and what never went out leaves no trace."""

import asyncio

import pytest
from hosts import NEVER, HangingReview
from loopback import shell
from loops import TASK, Chat, Messages, aplay, client_for, play

import memagent

THINKING = {"type": "enabled", "budget_tokens": 1024}


def test_a_cancelled_async_generator_ends_at_once(provider, model):
    review = HangingReview(provider)

    @memagent.with_memory(scope="home", deadline=NEVER, **model)
    async def steps():
        client, agent = client_for(Chat, provider, is_async=True), Chat()
        while True:
            yield await aplay(client, agent, 1)

    async def consume():
        async for _ in steps():
            pass

    assert asyncio.run(review.cancel(consume()))


async def decorated(client, agent, **settings):
    await memagent.with_memory(**settings)(aplay)(client, agent)


async def wrapped(client, agent, **settings):
    await aplay(memagent.wrap(client, **settings), agent)


async def by_hand(_client, _agent, **settings):
    async with memagent.Sidecar(**settings).run(TASK) as run:
        run.record("ls", "ok")
        await run.areminder()


@pytest.fixture(params=["standard", "check"])
def cancelled(request, provider, model, stored, settle):
    """Cancels an agent in its first review, and returns the stored run."""
    provider.agent = lambda _: shell("git push")
    settings = {"deadline": NEVER, "preset": request.param, **model}

    def cancel(way, agent):
        review, client = HangingReview(provider), client_for(Messages, provider, is_async=True)
        assert asyncio.run(review.cancel(way(client, agent, **settings)))
        return review.finish(stored, settle)

    return cancel


@pytest.mark.parametrize("way", [decorated, wrapped, by_hand])
def test_the_reminder_of_a_call_cancelled_in_its_review_is_not_stored_as_sent(cancelled, way):
    history = cancelled(way, Messages(thinking=THINKING))
    assert history.reminders == []
    assert history.reviews[0].silence


@pytest.mark.parametrize("way", [decorated, wrapped])
def test_a_call_cancelled_in_its_review_leaves_no_pin(provider, cancelled, way):
    """A pin would be put before the thinking of a reply that the same history got with no reminder."""
    agent, client = Messages(thinking=THINKING), client_for(Messages, provider)
    cancelled(way, agent)
    play(client, agent, 1)
    play(memagent.wrap(client, disabled=True), agent, 1)
    assert provider.reminded == []
