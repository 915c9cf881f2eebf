"""A small made-up log in each format. Each has two steps: `make` fails, and the agent answers."""

import json

TASK, OUTPUT, ANSWER = "Build it.", "no rule", "It has no rule."
MAKE = {"command": "make"}
FUNCTION = {"id": "c", "type": "function", "function": {"name": "bash", "arguments": json.dumps(MAKE)}}


def say(role, content, **more):
    return {"role": role, "content": content} | more


def text(words):
    return [{"type": "text", "text": words}]


def chat(call=FUNCTION):
    calls, result = say("assistant", "", tool_calls=[call]), say("tool", OUTPUT, tool_call_id="c", id="c")
    return [say("user", TASK), calls, result, say("assistant", ANSWER)]


def anthropic(task=TASK):
    use = {"type": "tool_use", "id": "c", "name": "bash", "input": MAKE}
    result = {"type": "tool_result", "tool_use_id": "c", "content": OUTPUT, "is_error": True}
    turns = [("user", text(task)), ("assistant", [use]), ("user", [result]), ("assistant", text(ANSWER))]
    return [say(*turn) for turn in turns]


def responses(call):
    output = {"type": f"{call['type']}_output", "call_id": "c", "output": OUTPUT}
    return [say("user", TASK, type="message"), call | {"call_id": "c"}, output, say("assistant", ANSWER)]


def rollout(items):
    return [{"type": "response_item", "payload": item} for item in items]


def opencode(key, role, *parts):
    return {"info": {"id": key, "role": role, "sessionID": "s"}, "parts": list(parts)}


def span(number, asked, answer):
    attributes = {"gen_ai.input.messages": asked, "gen_ai.output.messages": [answer]}
    return {
        "traceId": "1",
        "spanId": str(number),
        "startTimeUnixNano": 2e18 + number,
        "attributes": attributes,
    }


SHELL = {"type": "function_call", "name": "shell", "arguments": json.dumps(MAKE)}
SCRIPT = {
    "type": "custom_tool_call",
    "name": "exec",
    "input": 'text(await tools.exec_command({cmd: "make"}))',
}
RAN = {"type": "CommandExecution", "id": "exec-1", "command": ["sh", "-c", "make"], "exit_code": 2}
TOOL_PART = {"type": "tool", "tool": "bash", "callID": "c", "state": {"status": "error", "error": OUTPUT}}
GEMINI_CALL = {"id": "c", "name": "bash", "args": MAKE}
GEMINI_RESULT = {"functionResponse": {"id": "c", "name": "bash", "response": {"output": OUTPUT}}}
SDK_CALL = {"tool_name": "bash", "tool_call_id": "c"}

SAMPLES = {
    "openai": chat(),
    "anthropic": anthropic(),
    "openai-responses": responses(SHELL),
    "gemini": [
        {"role": "user", "parts": [{"text": TASK}]},
        {"role": "model", "parts": [{"functionCall": GEMINI_CALL}]},
        {"role": "user", "parts": [GEMINI_RESULT]},
        {"role": "model", "parts": [{"text": ANSWER}]},
    ],
    "atif": {
        "schema_version": "ATIF-v1.6",
        "steps": [
            {"source": "user", "message": TASK},
            {
                "source": "agent",
                "tool_calls": [{"function_name": "bash", "arguments": MAKE, "tool_call_id": "c"}],
                "observation": {"results": [{"source_call_id": "c", "content": OUTPUT}]},
            },
            {"source": "agent", "message": ANSWER},
        ],
    },
    "swe-agent": {
        "history": chat(),
        "trajectory": [{"action": "make", "observation": OUTPUT, "response": ""}],
    },
    "mini-swe-agent": {"trajectory_format": "mini-swe-agent-1.1", "messages": chat()},
    "openhands": [
        {"source": "user", "action": "message", "args": {"content": TASK}},
        {"source": "agent", "action": "run", "args": MAKE},
        {"source": "agent", "observation": "run", "content": OUTPUT, "extras": {"exit_code": 2}},
        {"source": "agent", "action": "message", "args": {"content": ANSWER}},
    ],
    "openhands sdk": [
        {"kind": "MessageEvent", "source": "user", "llm_message": say("user", TASK)},
        {"kind": "ActionEvent", "action": MAKE} | SDK_CALL,
        {"kind": "ObservationEvent", "observation": {"content": OUTPUT, "exit_code": 2}} | SDK_CALL,
        {"kind": "MessageEvent", "source": "agent", "llm_message": say("assistant", ANSWER)},
    ],
    "tau-bench": {"traj": chat()},
    "tau2-bench": {
        "task_id": "1",
        "termination_reason": "user_stop",
        "messages": chat({"id": "c", "name": "bash", "arguments": MAKE}),
    },
    "claude-code": [{"type": message["role"], "message": message} for message in anthropic()],
    "codex": rollout(responses(SHELL)),
    "codex script": [
        *rollout(responses(SCRIPT)[:2]),
        {"type": "event_msg", "payload": {"type": "item_completed", "item": RAN}},
        *rollout(responses(SCRIPT)[2:]),
    ],
    "codex exec": [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "item.completed", "item": {"type": "command_execution", "id": "c", "exit_code": 2} | MAKE},
        {"type": "item.completed", "item": {"type": "agent_message", "text": ANSWER}},
    ],
    "gemini-cli": [
        {"sessionId": "s", "projectHash": "p"},
        {"id": "1", "type": "user", "content": [{"text": TASK}]},
        {
            "id": "2",
            "type": "gemini",
            "content": "",
            "toolCalls": [GEMINI_CALL | {"result": [GEMINI_RESULT]}],
        },
        {"id": "3", "type": "gemini", "content": ANSWER},
    ],
    "gemini-cli stream": [
        {"type": "init", "session_id": "s"},
        say("assistant", "Building.", type="message"),
        {"type": "tool_use", "tool_name": "bash", "tool_id": "c", "parameters": MAKE},
        {"type": "tool_result", "tool_id": "c", "status": "error", "output": OUTPUT},
        say("assistant", ANSWER, type="message"),
    ],
    "opencode": [
        opencode("1", "user", *text(TASK)),
        opencode("2", "assistant", TOOL_PART),
        opencode("3", "assistant", *text(ANSWER)),
    ],
    "opencode run": [
        {"type": "tool_use", "sessionID": "s", "part": TOOL_PART | {"messageID": "2"}},
        {"type": "text", "sessionID": "s", "part": text(ANSWER)[0] | {"messageID": "3"}},
    ],
    "cline": anthropic(f'<user_input mode="act">{TASK}</user_input>'),
    "inspect": {
        "epoch": 1,
        "target": "",
        "messages": chat({"id": "c", "function": "bash", "arguments": MAKE}),
    },
    "sharegpt": {
        "conversations": [
            {"from": "human", "value": TASK},
            {"from": "function_call", "value": json.dumps({"name": "bash", "arguments": MAKE})},
            {"from": "observation", "value": OUTPUT},
            {"from": "gpt", "value": ANSWER},
        ]
    },
    "otel": [span(1, chat()[:1], chat()[1]), span(2, chat()[:3], chat()[3])],
}


def copy_of(name):
    return json.loads(json.dumps(SAMPLES[name]))


def containers(value):
    """Yield every object and list inside a JSON value, and the value itself."""
    if isinstance(value, dict | list):
        yield value
        for member in value.values() if isinstance(value, dict) else value:
            yield from containers(member)
