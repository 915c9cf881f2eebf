"""smolagents: `CodeAgent(tools, model=MemoryModel(model))`."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from smolagents import models  # type: ignore[import-untyped]

from memagent.run import Call, Tool, Turn
from memagent.settings import Options
from memagent.wire.events import Content
from memagent.wire.shapes import Reply, text_of, with_text

from ._bridge import Asked, Bridge, Dialect, Events, HarnessCall, dropped_reply, usage

__all__ = ["MemoryModel"]

_PLANNING = ["<end_plan>"]  # the stop sequences of a planning call, whose prompt is not the run's history
_INTERPRETER = "python_interpreter"


class MemoryModel:
    """Stand in for any smolagents model. Only `generate` and `generate_stream` differ from that model's."""

    def __init__(self, wrapped: models.Model, /, **settings: Unpack[Options]) -> None:
        self.wrapped = wrapped
        # In an HTTP request, observations and tasks are both user messages, and calls are text.
        dialect = Dialect(
            _read, _write, _extend, user_turns="user", reread=lambda messages, _: _read(messages)
        )
        self._bridge = Bridge(dialect, settings)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "wrapped"), name)
        # `generate_stream` is not a method here, because an agent takes any model that has it for one that
        # streams.
        return partial(self._stream, found) if name == "generate_stream" else found

    def generate(self, messages: list[Any], stop_sequences: Any = None, *args: Any, **options: Any) -> Any:
        def send(sent: list[Any]) -> Any:
            return self.wrapped.generate(sent, stop_sequences, *args, **options)

        if stop_sequences == _PLANNING:
            return send(messages)
        call = self._prepare(messages, stop_sequences, options, cuts=True)
        return call.run(send, partial(self._reply, stop_sequences, options))

    __call__ = generate

    def _stream(
        self,
        generate: Callable[..., Iterator[Any]],
        messages: list[Any],
        stop_sequences: Any = None,
        *args: Any,
        **options: Any,
    ) -> Iterator[Any]:
        def send(sent: list[Any]) -> Iterator[Any]:
            return generate(sent, stop_sequences, *args, **options)

        def reply(deltas: list[Any]) -> Reply:
            return self._reply(stop_sequences, options, models.agglomerate_stream_deltas(deltas))

        def content_of(delta: Any) -> Content:
            return Content(bool(delta.content), bool(delta.tool_calls), delta.content or "")

        if stop_sequences == _PLANNING:
            yield from send(messages)
        else:
            call = self._prepare(messages, stop_sequences, options, cuts=False)
            yield from call.stream(send, Events(content_of, _join, reply))

    def _prepare(
        self, messages: list[Any], stop: list[str] | None, options: dict[str, Any], *, cuts: bool
    ) -> HarnessCall[Any]:
        """`cuts` says whether smolagents ends a reply at a stop sequence for a model that cannot."""
        tools = (Tool(tool.name, tool.description) for tool in options.get("tools_to_call_from") or ())
        every_option = getattr(self.wrapped, "kwargs", {}) | options

        def as_kept(reply: Turn) -> Turn:
            if cuts and not getattr(self.wrapped, "supports_stop_parameter", True):
                reply = reply._replace(text=models.remove_content_after_stop_sequences(reply.text, stop))
            return _as_kept(stop, options, reply)

        writes_code = not options.get("tools_to_call_from")  # a CodeAgent's text is its call
        return self._bridge.prepare(
            Asked(messages, tools=tools, options=every_option, as_kept=as_kept, acts_in_text=writes_code)
        )

    def _reply(self, stop: list[str] | None, options: dict[str, Any], message: models.ChatMessage) -> Reply:
        reply, used = Reply([_as_kept(stop, options, _turn(message))]), message.token_usage
        model = str(getattr(self.wrapped, "model_id", "")).rpartition("/")[2]
        return (
            reply._replace(model=model, usage=usage(used.input_tokens, used.output_tokens)) if used else reply
        )


def _join(_shown: list[Any], _held: list[Any], second: list[Any], gap: str) -> list[Any]:
    has_text = any(delta.content for delta in second)
    return [models.ChatMessageStreamDelta(content=gap), *second] if has_text else second


def _read(messages: Sequence[Any]) -> list[Turn]:
    turns: list[Turn] = []
    for message in map(_message, messages):
        role, text = message.role, text_of(message.content)
        replying = bool(turns) and turns[-1].source == "agent"
        if role == "assistant":
            turns.append(Turn("agent", text))
        elif role == "tool-call":
            turns.append((turns.pop() if replying else Turn("agent", ""))._replace(calls=_calls(text)))
        elif role == "tool-response":
            if text.startswith("Error:") and not (replying and turns[-1].text):
                # A ToolCallingAgent drops a call that raised, but that call was still a step.
                before = turns[:-1] if replying else turns
                turns = [*before, dropped_reply(before)]
            turns.append(Turn("tool", text, failed=text.startswith(("Error:", "Call id:")) or None))
        elif role == "system":
            turns.append(Turn("system", text))
        else:  # screenshots and the framework's own prompts are user messages too
            task = text.startswith("New task:") or all(turn.source == "system" for turn in turns)
            turns.append(Turn("user" if task else "unknown", text))
    return turns


def _calls(text: str) -> tuple[Call, ...]:
    """Read the calls in a "tool-call" message, except a CodeAgent's, which repeats the reply's code."""
    calls = ((call["function"], call["id"]) for call in ast.literal_eval(text.partition("\n")[2]))
    return tuple(Call.of(f["name"], f["arguments"], id) for f, id in calls if f["name"] != _INTERPRETER)


def _turn(message: models.ChatMessage) -> Turn:
    calls = (Call.of(c.function.name, c.function.arguments, c.id) for c in message.tool_calls or ())
    return Turn("agent", text_of(message.content), tuple(calls))


def _as_kept(stop: list[str] | None, options: dict[str, Any], reply: Turn) -> Turn:
    """Return a reply as the next request will show it: with its calls sorted by id, and its code closed."""
    text = reply.text
    if stop and text and not (options.get("tools_to_call_from") or options.get("response_format")):
        closing = stop[2] if len(stop) > 2 else "```"
        text += "" if text.strip().endswith(closing) else closing
    return reply._replace(text=text, calls=tuple(sorted(reply.calls, key=lambda call: call.id)))


def _message(message: Any) -> models.ChatMessage:
    return models.ChatMessage.from_dict(dict(message)) if isinstance(message, dict) else message


def _write(note: str) -> Any:
    return models.ChatMessage(models.MessageRole.USER, [{"type": "text", "text": note}])


def _extend(message: Any, note: str) -> Any:
    return replace(_message(message), content=with_text(_message(message).content, note, "text"))
