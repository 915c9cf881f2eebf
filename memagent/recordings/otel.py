"""Read runs from OpenTelemetry's GenAI spans.

A step is one model call. A call inside a tool's span is a sub-agent's, and a request that failed is no step.

A call continues a run if its request holds that run's last reply, or answers its tool calls, even in another
trace. After a compaction, a call continues the run with the same conversation id and the same tools. Any
other call, such as one for a title, is a run of its own.

A run whose first request has no words of the user's gets a warning, since some instrumentations drop messages
that hold an image.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from ..run import Turn
from .otel_calls import TracedCall, calls_in, output_text
from .otel_spans import Span, spans_in
from .recording import NotARunError, Recording, RunBuilder
from .records import MALFORMED

_NO_CONTENT = (
    "the spans hold no messages of a main agent; most instrumentations record them only if "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT is set"
)
_NO_TASK = "its first span holds no words of the user's, so the instrumentation may have left messages out"
_Key = tuple[str, str]


@dataclass
class _TracedRun:
    tool_spans: dict[_Key, Span] = field(default_factory=dict)  # by trace and call id
    # Each call comes with the index of the first turn in its request that the run does not have yet.
    calls: list[tuple[TracedCall, int]] = field(default_factory=list)
    fault: Exception | None = None


def runs(document: Any) -> list[_TracedRun] | None:
    spans = {(span.trace, span.id): span for span in spans_in(document)}
    if not spans:
        return None
    children = defaultdict(list)
    for key, span in spans.items():
        children[span.trace, span.parent].append(key)
    tools = [key for key, span in spans.items() if _is_tool(span)]
    in_tools = _reached(tools, children)  # a model call made inside a tool is a sub-agent's
    calls: list[TracedCall] = []
    faults: dict[str, Exception] = {}
    for key, span in spans.items():
        try:
            calls += () if key in in_tools else calls_in(span)
        except MALFORMED as error:
            faults.setdefault(_scope(span), error)
    # An agent's span, or a second instrumentation's, repeats the calls inside it.
    parents = {key: [(span.trace, span.parent)] for key, span in spans.items() if span.parent}
    outer = _reached([(call.span.trace, call.span.parent) for call in calls if call.span.parent], parents)
    calls = [c for c in calls if (c.span.trace, c.span.id) not in outer and _scope(c.span) not in faults]
    if not faults and not any(turn.text for call in calls for turn in (*call.asked, *call.answered)):
        raise NotARunError(_NO_CONTENT)
    tool_spans = {(key[0], _call_id(spans[key])): spans[key] for key in tools if _call_id(spans[key])}
    calls.sort(key=lambda call: call.span.start or 0)
    found = [_TracedRun(tool_spans, chain) for chain in _chains(calls)]
    return found + [_TracedRun(fault=fault) for fault in faults.values()]


def _is_tool(span: Span) -> bool:
    keys = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind")
    kinds = {str(span.attributes.get(key)).lower() for key in keys}
    return bool(kinds & {"execute_tool", "tool", "embeddings", "embedding"} or _call_id(span))


def _call_id(span: Span) -> str:
    keys = ("gen_ai.tool.call.id", "gen_ai.tool.call_id", "ai.toolCall.id")
    return str(next(filter(None, map(span.attributes.get, keys)), ""))


def _reached(start: list[_Key], edges: dict[_Key, list[_Key]]) -> set[_Key]:
    reached, waiting = set(start), list(start)
    while waiting:
        new = set(edges.get(waiting.pop(), ())) - reached
        reached |= new
        waiting += new
    return reached


def _conversation(span: Span) -> str:
    return str(span.attributes.get("gen_ai.conversation.id") or span.attributes.get("session.id") or "")


def _scope(span: Span) -> str:
    return _conversation(span) or span.trace


def _chains(calls: list[TracedCall]) -> list[list[tuple[TracedCall, int]]]:
    """Group the calls into runs, in which each call continues the one before.

    A run is indexed by signs, which are keys made from its last reply. A call looks up the signs in its own
    request to find its run. The call's reply then gives the run new signs in place of the old ones.
    """
    chains: list[list[tuple[TracedCall, int]]] = []
    left: list[list[Hashable]] = []
    waiting: dict[Hashable, dict[int, None]] = defaultdict(dict)  # each sign's chains, the latest last
    for call in calls:
        number, start = next(
            (
                (next(reversed(waiting[sign])), start)
                for sign, start in _signs_sought(call)
                if waiting.get(sign)
            ),
            (len(chains), 0),
        )
        if number == len(chains):
            chains.append([])
            left.append([])
        chains[number].append((call, start))
        if signs := list(_signs_left(call)):
            for sign in left[number]:
                waiting[sign].pop(number, None)
            left[number] = signs
            for sign in signs:
                waiting[sign][number] = None
    # A chain with no signs has no reply: its requests all failed, so it is no run.
    return [chain for chain, signs in zip(chains, left, strict=True) if signs]


def _signs_left(call: TracedCall) -> Iterator[Hashable]:
    reply = next((turn for turn in reversed(call.asked + call.answered) if turn.source == "agent"), None)
    if reply:
        yield from ((owner, _gist(reply)) for owner in _owners(call))
        yield from ((_conversation(call.span), made.id) for made in reply.calls if made.id)
        yield _scope(call.span), _agent(call)


def _signs_sought(call: TracedCall) -> Iterator[tuple[Hashable, int]]:
    replies = [index for index, turn in enumerate(call.asked) if turn.source == "agent"]
    owners = _owners(call)
    for index in reversed(replies):
        gist = _gist(call.asked[index])
        yield from (((owner, gist), index + 1) for owner in owners)
    if not replies:  # a server keeps the history, and only the results are sent
        yield from (((_conversation(call.span), turn.call_id), 0) for turn in call.asked if turn.call_id)
    if replies or _conversation(call.span):  # the history was edited or compacted
        yield (_scope(call.span), _agent(call)), replies[-1] + 1 if replies else 0


def _owners(call: TracedCall) -> list[Hashable]:
    """Return the keys under which a call's run may be found, the most specific first.

    Without a span around the agent's loop, each call has its own trace, and only the task connects them.
    """
    task = tuple(
        turn.text for turn in takewhile(lambda t: t.source != "agent", call.asked) if turn.source == "user"
    )
    return [(call.span.trace, task), (_conversation(call.span), task), _scope(call.span)]


def _agent(call: TracedCall) -> Hashable:
    """Return what tells the agent's calls from those for a title, a guardrail or a summary."""
    return call.tools or tuple(turn.text for turn in call.asked if turn.source == "system")


def _gist(reply: Turn) -> Hashable:
    """Return what a reply shares with its copy in the next request, which may lack its text or ids."""
    made = tuple((call.name, json.dumps(call.input, sort_keys=True)) for call in reply.calls)
    return made or reply.text


def read(run: _TracedRun, name: str) -> Recording:
    if run.fault:
        raise run.fault
    builder = RunBuilder()
    builder.set_time(run.calls[0][0].span.start)
    reply, trace = None, ""
    heard: list[Turn] = []  # the turns since `reply`, which a retried request repeats
    said: set[Turn] = set()
    for call, start in run.calls:
        heard = call.asked[start:]
        if reply and not start:
            # A user message that comes while calls await their results is usually a summary, so it is not
            # attributed to the user.
            heard = [
                turn for turn in heard if turn not in said or (turn.source == "user" and not reply.calls)
            ]
            heard = [t._replace(source="unknown") if t.source == "user" and reply.calls else t for t in heard]
        turns = heard + call.answered
        replies = [index for index, turn in enumerate(turns) if turn.source == "agent"]
        if replies:
            builder.extend(_with_results(run, trace, reply, turns[: replies[0]]))
            builder.set_time(call.time)
            builder.extend(turns[replies[0] : replies[-1] + 1])
            said.update(turns)
            reply, trace, heard = turns[replies[-1]], call.span.trace, turns[replies[-1] + 1 :]
    builder.extend(_with_results(run, trace, reply, heard))
    tools = tuple({tool.name: tool for call, _ in run.calls for tool in call.tools}.values())
    recording = builder.recording(name, "otel", user_turns=None, tools=tools)
    has_task = any(turn.source == "user" for turn in recording.opening)
    return recording if has_task else replace(recording, lacks=_NO_TASK)


def _with_results(run: _TracedRun, trace: str, reply: Turn | None, heard: list[Turn]) -> list[Turn]:
    """Complete a reply's results from its tools' spans.

    A tool's span says whether the call failed, and has the result if no later request holds it.
    """
    calls = reply.calls if reply else ()
    spans = {call.id: span for call in calls if (span := run.tool_spans.get((trace, call.id)))}
    unheard = []
    if not any(turn.source == "tool" for turn in heard):
        for call_id, span in spans.items():
            keys = ("gen_ai.tool.call.result", "ai.toolCall.result", "tool_response")
            if output := next(filter(None, map(span.attributes.get, keys)), None):
                unheard.append(Turn("tool", output_text(output), call_id=call_id))
    failed = {call_id for call_id, span in spans.items() if span.failed or "error.type" in span.attributes}
    return [turn._replace(failed=True) if turn.call_id in failed else turn for turn in unheard + heard]
