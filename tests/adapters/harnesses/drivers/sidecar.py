"""A loop that reports its own steps to `Sidecar.run`."""

import json

from loops import SYSTEM, Chat, client_for

import memagent

from .decorator import CANNOT_CANCEL, REQUIRES, Loop, act, finish

__all__ = ["CANNOT_CANCEL", "REQUIRES", "act", "finish", "run"]

BORROWS = False
CANNOT_RESEND = "it only returns a text, and the loop makes the model call"


def as_messages(reminder):
    return [{"role": "user", "content": reminder}] if reminder else []


def commands_in(response):
    message = response.choices[0].message
    return (
        "; ".join(json.loads(c.function.arguments)["command"] for c in message.tool_calls or ())
        or message.content
    )


def run(provider, task, **settings):
    loop = Loop(task)
    with (
        client_for(Chat, provider) as client,
        memagent.Sidecar(**settings).run(task, system=SYSTEM) as handle,
    ):
        while not loop.done:
            reminded = as_messages(handle.reminder())
            response = loop.ask(client, *reminded)
            while note := handle.check(commands_in(response)):
                reminded += as_messages(note)
                response = loop.ask(client, *reminded)
            for command, output in loop.take(response):
                handle.record(command, output)
    return loop.history
