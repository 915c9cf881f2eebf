"""Agent loops on Google's, Amazon's and Ollama's SDKs that know nothing of memagent.

Each keeps its history as the provider's JSON, so that `over_http` can send it with no SDK.
"""

import inspect
import json
from functools import cache

import anthropic
import httpx2
from clouds import AWS_ID, AWS_SECRET, AWS_TOKEN, CLAUDE, GEMINI, KEY, LLAMA
from forms import call, settled
from loops import SCHEMA, SYSTEM, TASK, Messages, plain


async def each(stream):
    """The events of a sync or an async stream."""
    stream = await settled(stream)
    if hasattr(stream, "__aiter__"):
        async for event in stream:
            yield event
    else:
        for event in stream:
            yield event


class Loop:
    pins = False  # whether its replies are signed over the history
    has_async = True

    def __init__(self, task=TASK, output=lambda: "ok"):
        self.output, self.arguments = output, self.opening(task)
        self.history = self.arguments.get("contents") or self.arguments["messages"]

    async def play(self, client, steps=4, *, stream=False):
        """One body serves sync and async clients."""
        for _ in range(steps):
            await self.step(client, stream)
        return self

    def on_text(self, text):
        """Is given each piece of a stream's text as it arrives."""

    async def listed(self, stream, text_of):
        return [self.on_text(text_of(event) or "") or event async for event in each(stream)]

    def over_http(self, http, root):
        url, body = self.raw(root)
        response = http.post(url, json=body, headers={"authorization": f"Bearer {KEY}"})
        self.take_json(response.raise_for_status().json())


class Gemini(Loop):
    def opening(self, task):
        tools = [{"functionDeclarations": [{"name": "shell", "parametersJsonSchema": SCHEMA}]}]
        contents = [{"role": "user", "parts": [{"text": task}]}]
        return {"contents": contents, "systemInstruction": {"parts": [{"text": SYSTEM}]}, "tools": tools}

    @classmethod
    def client(cls, root, is_async=False, *, quick=True, **options):
        """A quick one loads no certificates."""
        from google import genai

        http = {
            "httpx_client": httpx2.Client(verify=False),
            "httpx_async_client": httpx2.AsyncClient(verify=False),
        }
        client = genai.Client(**cls.sign_in(), http_options={"base_url": root} | (http if quick else options))
        client.is_async = is_async
        return client

    @staticmethod
    def sign_in():
        return {"api_key": KEY}

    async def step(self, client, stream):
        models = client.aio.models if client.is_async else client.models
        config = {name: value for name, value in self.arguments.items() if name != "contents"}
        config["automaticFunctionCalling"] = {"disable": True}
        create = models.generate_content_stream if stream else models.generate_content
        got = create(model=GEMINI, contents=self.history, config=config)
        chunks = await self.listed(got, _gemini_text) if stream else [await settled(got)]
        self.take(*(c.model_dump(mode="json", by_alias=True, exclude_none=True) for c in chunks))

    def take(self, *chunks):
        """As the SDK's chats do, it keeps each chunk as a content of its own."""
        contents = [chunk["candidates"][0]["content"] for chunk in chunks]
        calls = [part["functionCall"] for c in contents for part in c["parts"] if "functionCall" in part]
        self.history += contents
        answers = [
            {"functionResponse": {"name": c["name"], "response": {"result": self.output()}}} for c in calls
        ]
        self.history.append({"role": "user", "parts": answers or [{"text": "Go on."}]})

    take_json = take

    def raw(self, root):
        return f"{root}/v1beta/models/{GEMINI}:generateContent", self.arguments


def _gemini_text(chunk):
    return "".join(part.text or "" for part in chunk.parts or ())


class Vertex(Gemini):
    @staticmethod
    def sign_in():
        from google.oauth2.credentials import Credentials

        return {"vertexai": True, "project": "p", "location": "europe-west4", "credentials": Credentials(KEY)}


@cache
def aws():
    import boto3

    return boto3.Session(AWS_ID, AWS_SECRET, AWS_TOKEN, "us-east-1")


class Converse(Loop):
    model, pins, has_async = CLAUDE, True, False

    def opening(self, task):
        tools = {"tools": [{"toolSpec": {"name": "shell", "inputSchema": {"json": SCHEMA}}}]}
        messages = [{"role": "user", "content": [{"text": task}]}]
        thinking = {"additionalModelRequestFields": {"thinking": {"type": "adaptive"}}} if self.pins else {}
        return {"messages": messages, "system": [{"text": SYSTEM}], "toolConfig": tools} | thinking

    @staticmethod
    def client(root, is_async=False, *, signed=True):
        from botocore import UNSIGNED
        from botocore.config import Config

        config = Config(retries={"total_max_attempts": 1}, signature_version=None if signed else UNSIGNED)
        client = aws().client("bedrock-runtime", endpoint_url=root, config=config)
        if not signed:
            client.meta.events.register(
                "request-created",
                lambda request, **_: request.headers.add_header("Authorization", f"Bearer {KEY}"),
            )
        return client

    async def step(self, client, stream):
        if not stream:
            return self.take_json(client.converse(modelId=self.model, **self.arguments))
        blocks = {}
        for event in client.converse_stream(modelId=self.model, **self.arguments)["stream"]:
            if start := event.get("contentBlockStart"):
                blocks[start["contentBlockIndex"]] = {"toolUse": start["start"]["toolUse"] | {"input": ""}}
            elif piece := event.get("contentBlockDelta"):
                block, delta = blocks.setdefault(piece["contentBlockIndex"], {}), piece["delta"]
                if "toolUse" in delta:
                    block["toolUse"]["input"] += delta["toolUse"]["input"]
                elif "text" in delta:
                    self.on_text(delta["text"])
                    block["text"] = block.get("text", "") + delta["text"]
                else:
                    thought = block.setdefault("reasoningContent", {"reasoningText": {}})
                    thought["reasoningText"] |= delta["reasoningContent"]
        for use in (block["toolUse"] for block in blocks.values() if "toolUse" in block):
            use["input"] = json.loads(use["input"])
        return self.take_json({"output": {"message": {"role": "assistant", "content": [*blocks.values()]}}})

    def take_json(self, response):
        message = response["output"]["message"]
        self.history.append(message)
        ids = [block["toolUse"]["toolUseId"] for block in message["content"] if "toolUse" in block]
        results = [{"toolResult": {"toolUseId": id, "content": [{"text": self.output()}]}} for id in ids]
        self.history.append({"role": "user", "content": results or [{"text": "Go on."}]})

    def raw(self, root):
        return f"{root}/model/{self.model}/converse", self.arguments


class ConverseLlama(Converse):
    model, pins = LLAMA, False


class Invoke(Loop):
    """Claude's own body, through boto3."""

    pins, has_async = True, False
    client = staticmethod(Converse.client)

    def opening(self, task):
        arguments = Messages(task).arguments | {"thinking": {"type": "adaptive"}}
        del arguments["model"]
        return arguments | {"anthropic_version": "bedrock-2023-05-31"}

    async def step(self, client, stream):
        from anthropic.types import RawMessageStreamEvent
        from forms import assembled
        from pydantic import TypeAdapter

        given = {"modelId": CLAUDE, "body": json.dumps(self.arguments)}
        if not stream:
            return self.take_json(json.load(client.invoke_model(**given)["body"]))
        chunks = client.invoke_model_with_response_stream(**given)["body"]
        read = TypeAdapter(RawMessageStreamEvent).validate_json
        events = (read(chunk["chunk"]["bytes"]) for chunk in chunks)
        events = await self.listed(events, lambda event: getattr(getattr(event, "delta", None), "text", ""))
        return self.take_json(plain(assembled(None, events)))

    def take_json(self, response):
        self.history.append({"role": "assistant", "content": response["content"]})
        ids = [block["id"] for block in response["content"] if block["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": id, "content": self.output()} for id in ids]
        self.history.append({"role": "user", "content": results or "Go on."})

    def raw(self, root):
        return f"{root}/model/{CLAUDE}/invoke", self.arguments


class AnthropicBedrock(Invoke):
    has_async = True

    @staticmethod
    def client(root, is_async=False, *, signed=True):
        make = anthropic.AsyncAnthropicBedrock if is_async else anthropic.AnthropicBedrock
        http = (httpx2.AsyncClient if is_async else httpx2.Client)(verify=False)
        return make(base_url=root, http_client=http, max_retries=0, api_key=None if signed else KEY)

    async def step(self, client, stream):
        agent = Messages()
        agent.arguments = {k: v for k, v in self.arguments.items() if k != "anthropic_version"} | {
            "model": CLAUDE
        }
        self.take_json(plain(await call(client, "messages.create" + "+stream" * stream, agent)))


class Ollama(Loop):
    def opening(self, task):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
        tools = [{"type": "function", "function": {"name": "shell", "parameters": SCHEMA}}]
        return {"model": "qwen3", "messages": messages, "tools": tools}

    @staticmethod
    def client(root, is_async=False):
        import ollama

        return (ollama.AsyncClient if is_async else ollama.Client)(root, verify=False)

    async def step(self, client, stream):
        got = client.chat(**self.arguments, stream=stream)
        chunks = await self.listed(got, lambda c: c.message.content) if stream else [await settled(got)]
        pieces = [plain(chunk.message) for chunk in chunks]
        message = {name: value for piece in pieces for name, value in piece.items()}
        self.take_json({"message": message | {"content": "".join(piece["content"] for piece in pieces)}})

    def take_json(self, response):
        self.history.append(response["message"])
        names = [made["function"]["name"] for made in response["message"].get("tool_calls", ())]
        results = [{"role": "tool", "tool_name": name, "content": self.output()} for name in names]
        self.history += results or [{"role": "user", "content": "Go on."}]

    def raw(self, root):
        return f"{root}/api/chat", self.arguments | {"stream": False}


LOOPS = [Gemini, Vertex, Converse, ConverseLlama, Invoke, AnthropicBedrock, Ollama]


def unsigned(api, root):
    """A client whose requests the proxy may change."""
    signs = "signed" in inspect.signature(api.client).parameters
    return api.client(root, **{"signed": False} if signs else {})
