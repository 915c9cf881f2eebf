"""An async loop that reports its own steps to `Sidecar.run`."""

import asyncio

from loops import SYSTEM, Chat, client_for

import memagent

from .decorator import Loop
from .sidecar import BORROWS, CANNOT_RESEND, REQUIRES, act, as_messages, commands_in, finish

__all__ = ["BORROWS", "CANNOT_RESEND", "REQUIRES", "act", "arun", "finish", "run"]


async def arun(provider, task, **settings):
    loop, sidecar = Loop(task), memagent.Sidecar(**settings)
    async with (
        client_for(Chat, provider, is_async=True) as client,
        sidecar.run(task, system=SYSTEM) as handle,
    ):
        while not loop.done:
            reminded = as_messages(await handle.areminder())
            response = await loop.ask(client, *reminded)
            while note := await handle.acheck(commands_in(response)):
                reminded += as_messages(note)
                response = await loop.ask(client, *reminded)
            for command, output in loop.take(response):
                handle.record(command, output)
    return loop.history


def run(provider, task, **settings):
    return asyncio.run(arun(provider, task, **settings))
