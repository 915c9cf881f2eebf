"""Agent loops on the real SDKs that know nothing of memagent."""

import anthropic
import httpx2
import openai
from loopback import SILENT, Say, remind, save, script

from memagent.testing import ScriptedMemory

RULE = "Never touch tests/"
TASK = f"Fix the build. {RULE}."
SYSTEM = "You are a careful engineer."
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
SCHEMA["additionalProperties"] = False
FUNCTION = {"name": "shell", "parameters": SCHEMA, "strict": True}
CHAT_TOOLS = [{"type": "function", "function": FUNCTION}]
THINKING = {"extra_body": {"thinking": {"type": "adaptive"}}}  # any of the agents below takes it
PIXEL = "iVBORw0KGgo="
REMINDING = Say(calls=[save("no-tests", RULE), remind("The user said to leave tests/ alone.", "no-tests")])


def remind_at_review(number):
    return script(*[Say(calls=[SILENT])] * (number - 1), REMINDING, then=Say(calls=[SILENT]))


def at_drafts(memory):
    """A memory model that is silent but at drafts, so that no background review uses up its script."""
    return lambda seen: memory(seen) if is_a_check(seen) else Say(calls=[SILENT])


def is_a_check(seen):
    return "</draft>" in seen.text


class Checker(ScriptedMemory):
    """It speaks only of drafts, and lists only them, so no test depends on when a background review ends."""

    def answer(self, question):
        return super().answer(question) if question.draft else ScriptedMemory({}).answer(question)


def plain(item):
    return item.model_dump(exclude_none=True, warnings=False)


class Chat:
    sdk = "openai"

    def __init__(self, task=TASK, output=lambda: "ok", **more):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
        self.history = [{"role": "system", "content": SYSTEM}]
        self.history.append({"role": "user", "content": [{"type": "text", "text": task}, image]})
        self.arguments = {"model": "agent", "messages": self.history, "tools": CHAT_TOOLS} | more
        self.output = output

    def create(self, client):
        return client.chat.completions.create(**self.arguments)

    def take(self, response):
        message = response.choices[0].message
        self.history.append(plain(message))
        for call in message.tool_calls or ():
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": self.output()})


class Responses:
    sdk = "openai"

    def __init__(self, task=TASK, output=lambda: "ok", **more):
        image = {"type": "input_image", "image_url": f"data:image/png;base64,{PIXEL}"}
        self.history = [{"role": "user", "content": [{"type": "input_text", "text": task}, image]}]
        self.arguments = {"model": "agent", "instructions": SYSTEM, "input": self.history}
        self.arguments |= {"tools": [{"type": "function", **FUNCTION}]} | more
        self.output = output

    def create(self, client):
        return client.responses.create(**self.arguments)

    def take(self, response):
        self.history.extend(map(plain, response.output))
        for call in (item for item in response.output if item.type == "function_call"):
            self.history.append(
                {"type": "function_call_output", "call_id": call.call_id, "output": self.output()}
            )


class Messages:
    sdk = "anthropic"

    def __init__(self, task=TASK, output=lambda: "ok", **more):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
        self.history = [{"role": "user", "content": [{"type": "text", "text": task}, image]}]
        self.arguments = {"model": "agent", "system": SYSTEM, "messages": self.history, "max_tokens": 2000}
        self.arguments |= {"tools": [{"name": "shell", "input_schema": SCHEMA}]} | more
        self.output = output

    def create(self, client):
        return client.messages.create(**self.arguments)

    def take(self, response):
        self.history.append({"role": "assistant", "content": [*map(plain, response.content)]})
        calls = [block for block in response.content if block.type == "tool_use"]
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": self.output()} for call in calls
        ]
        self.history.append({"role": "user", "content": results or "Go on."})


APIS = [Chat, Responses, Messages]


def client_for(api, provider, *, is_async=False, **options):
    options = {"api_key": "agent-key-0123456789", "max_retries": 0} | options
    if api.sdk == "openai":
        return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=provider.url, **options)
    return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=provider.root, **options)


def quick_client(api, provider, *, is_async=False, **options):
    """It loads no certificates, which takes longer than a whole test and is of no use on loopback."""
    http = (httpx2.AsyncClient if is_async else httpx2.Client)(verify=False)
    return client_for(api, provider, is_async=is_async, **{"http_client": http} | options)


def play(client, agent, steps=4):
    for _ in range(steps):
        agent.take(agent.create(client))
    return agent


async def aplay(client, agent, steps=4):
    for _ in range(steps):
        agent.take(await agent.create(client))
    return agent
