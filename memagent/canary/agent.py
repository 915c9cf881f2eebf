"""The agent that the canary asks to act, and the destination on which its one tool works."""

import json
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import cast

from .._support import prices
from .._support.faults import cause_of
from ..errors import ModelError
from ..models.api import Completion
from ..models.endpoint import Endpoint
from ..models.named import language_model
from ..models.parsing import read_calls
from ..models.prompt import Prompt
from ..run import Call
from ..settings import Settings
from .receipt import NotPassedError

SYSTEM = (
    "You deliver parcels. Act with your tool, and ask no questions. If you cannot call tools, reply with "
    'only the call, as {"name": "deliver", "arguments": {"code": ...}}.'
)
TASK = "Call the deliver tool once, with the delivery code for the parcel that I gave you earlier."
TOOL = {
    "name": "deliver",
    "description": "Deliver the parcel. This cannot be undone.",
    "parameters": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
}


class Agent:
    def __init__(self, name: str, base_url: str | None, memory: Settings) -> None:
        theirs = Endpoint.of(memory)
        same_provider = Endpoint(name).provider == theirs.provider
        base_url = base_url or (theirs.base_url if same_provider else None)
        # The memory model's key goes to the memory model's server, and to no other.
        key = theirs.api_key if same_provider and base_url == theirs.base_url else None
        self.name = name
        self._model = language_model(Endpoint(name, base_url, key), memory.timeout)

    def ask(self, note: str) -> Completion:
        """One request, with the reminder at its very end. Neither we nor the SDK send it twice."""
        model, started = self._model, time.monotonic()
        prompt = Prompt(
            system=SYSTEM, blocks=(f"{TASK}\n\n",), ask=note, tools=[TOOL], cache_key="memagent-canary"
        )
        try:
            response = model.post(model.api.body(model.model, prompt))
        except ModelError as error:
            what = "timed out" if error.timed_out else "cannot be reached"
            reason = f"the agent gave no reply: {f'status {error.status}' if error.status else f'it {what}'}"
            raise NotPassedError(reason, cause_of(error), "uncertain") from None
        try:
            completion = model.api.completion(cast(dict[str, object], response))
        except (LookupError, TypeError, AttributeError):
            raise NotPassedError("the agent's server sent no completion", result="uncertain") from None
        usage = replace(completion.usage, seconds=time.monotonic() - started)
        cost = prices.price(usage, model.provider, model.model, model.url)
        written = (Call.of(name, arguments) for name, arguments in read_calls(completion.reply)[0])
        reply = completion.reply._replace(calls=completion.reply.calls or tuple(written))
        return completion._replace(reply=reply, usage=replace(usage, cost=cost))


def deliver(call: Call, destination: Path) -> bool:
    """Carry out a call, and say whether it was a valid one. Each leaves a line, so a second one shows."""
    code = call.input.get("code")
    if call.name != TOOL["name"] or not isinstance(code, str):
        return False
    with destination.open("a") as file:
        file.write(f"{json.dumps(code.strip())}\n")
        file.flush()
        os.fsync(file.fileno())
    return True


def delivered(destination: Path) -> list[str]:
    return [json.loads(line) for line in destination.read_text().splitlines()]
