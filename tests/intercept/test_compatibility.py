"""The SDKs' rows of the compatibility table, and that no cell claims what no suite runs."""

import asyncio
import re
from functools import partial
from types import SimpleNamespace

import cloud_loops
import framework_drivers
import loops
from clouds import cloud  # noqa: F401
from compatible import claims, hold, table


class Recording:
    """The loops do not pass a call's arguments to their tool, so it reads them from the history."""

    def __init__(self, api, shell):
        self.agent = api(output=lambda: shell(self._command()))

    def _command(self):
        return re.findall(r"""command["']: ["']([^"']+)""", str(self.agent.history))[-1]

    @property
    def done(self):
        return "Done." in str(self.agent.history)


def classic(api, root, shell):
    run, client = Recording(api, shell), loops.quick_client(api, SimpleNamespace(root=root, url=f"{root}/v1"))
    while not run.done:
        loops.play(client, run.agent, 1)


def newer(api, root, shell):
    run, client = Recording(api, shell), api.client(root)
    while not run.done:
        asyncio.run(run.agent.play(client, 1))


DRIVERS = {
    "openai: Chat Completions": partial(classic, loops.Chat),
    "openai: Responses": partial(classic, loops.Responses),
    "anthropic: Messages": partial(classic, loops.Messages),
    "anthropic: InvokeModel": partial(newer, cloud_loops.AnthropicBedrock),
    "boto3: Converse": partial(newer, cloud_loops.Converse),
    "boto3: InvokeModel": partial(newer, cloud_loops.Invoke),
    "google-genai: Gemini": partial(newer, cloud_loops.Gemini),
    "google-genai: Gemini on Vertex": partial(newer, cloud_loops.Vertex),
    "ollama: Ollama": partial(newer, cloud_loops.Ollama),
}


@claims(DRIVERS)
def test_the_cell_holds(row, column, cloud, stored, caplog):
    hold(row, column, DRIVERS[row.name], cloud, stored, caplog)


def test_each_row_has_a_driver():
    rows = table()
    assert sorted(row.name for row in rows) == sorted([*DRIVERS, *framework_drivers.DRIVERS])
