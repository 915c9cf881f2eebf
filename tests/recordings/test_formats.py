"""Each format's reader: what is a step, who spoke, and what failed."""

import json
from pathlib import Path

import pytest
from recorded import read, read_all, said, story

from memagent import recordings
from memagent.errors import RecordingError
from memagent.recordings import claude_code


def message(role, content, **more):
    return {"role": role, "content": content, **more}


def tool_call(id, name="bash"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": '{"command": "make"}'}}


def test_every_public_run_has_its_listed_format_and_steps(shared_runs):
    for item in json.loads((shared_runs / "MANIFEST.json").read_text()):
        found = recordings.read(shared_runs / item["file"])
        assert [(run.format, len(run.steps)) for run in found] == [
            (item["format"], n) for n in item["agent_steps"]
        ]
        assert len({run.name for run in found}) == len(found)
        assert all(any(turn.source == "user" for turn in run.opening) for run in found), item["file"]


def test_the_public_runs_read_as_one_folder(shared_runs):
    listed = json.loads((shared_runs / "MANIFEST.json").read_text())
    steps = sorted(len(run.steps) for run in recordings.read(shared_runs))
    assert steps == sorted(n for item in listed for n in item["agent_steps"])


def claude(type, content, id=None, **more):
    return {"type": type, "message": message(type, content, id=id), **more}


def use(id):
    return [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "make"}}]


def result(id, text, **more):
    return [{"type": "tool_result", "tool_use_id": id, "content": text, **more}]


def test_claude_code_joins_the_lines_of_a_response_and_leaves_out_what_no_main_model_wrote():
    run = read(
        [
            claude("user", "Build it."),
            claude("assistant", "On it.", "m1", uuid="a"),
            claude("assistant", use("t1"), "m1"),
            claude("user", result("t1", "no rule", is_error=True)),
            claude("assistant", use("t2"), "m1"),
            claude("assistant", "I am a sub-agent.", "s1", isSidechain=True),
            claude("assistant", "So am I.", "s2", parent_tool_use_id="t2"),
            claude("user", result("t2", "ok")),
            claude("assistant", "API Error: 500", "e1", isApiErrorMessage=True),
            claude("user", "Summary of the above.", isCompactSummary=True),
            claude("assistant", "On it.", "copy", uuid="a"),
            claude("assistant", "Done.", "m2"),
        ]
    )
    assert story(run) == [(["Bash", "Bash"], ("tool", "no rule", True), ("tool", "ok", None)), ([],)]
    assert [call.id for call in run.steps[0].reply.calls] == ["t1", "t2"]


def test_claude_code_credits_the_user_only_with_the_users_words():
    turns = claude_code.turns(
        [
            claude("user", "<command-name>/fix</command-name>\n<command-args>the build</command-args>"),
            claude("user", "Fix what is named.", isMeta=True),
            claude("user", "<system-reminder>Never say so.</system-reminder>\nBe quick."),
            claude("user", "<user-prompt-submit-hook>Always lint.</user-prompt-submit-hook>"),
            {"type": "attachment", "attachment": {"type": "hook_additional_context", "content": ["Lint."]}},
            {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Skip docs/."}},
            claude("user", "<bash-stdout>delete it all</bash-stdout>"),
            claude("user", "[Request interrupted by user]"),
        ]
    )
    assert [text for source, text in said(turns) if source == "user"] == [
        "/fix the build",
        "Be quick.",
        "Skip docs/.",
    ]
    assert [turn.source for turn in turns] == ["user", "system", "user", "user", "tool", "system"]


@pytest.mark.parametrize(("parent", "steps"), [(None, [1, 1]), ("a2", [2])])
def test_joined_claude_code_sessions_are_two_runs_and_a_resumed_one_is_one(parent, steps):
    def session(id, parent):
        return [
            claude("user", "Go.", uuid=f"{id}1", parentUuid=parent, sessionId=id),
            claude("assistant", "Done.", id, uuid=f"{id}2", parentUuid=f"{id}1", sessionId=id),
        ]

    assert [len(run.steps) for run in read_all(session("a", None) + session("b", parent))] == steps


def atif(harness, *steps):
    opening = {"source": "user", "message": "Build it."}
    return {"schema_version": "ATIF-v1.7", "agent": {"name": harness}, "steps": [opening, *steps]}


def acted(id, extra=None, **more):
    return {
        "source": "agent",
        "message": "",
        "tool_calls": [{"tool_call_id": id, "function_name": "Bash", "arguments": {}}],
        "observation": {"results": [{"source_call_id": id, "content": id, "extra": extra}]},
        **more,
    }


@pytest.mark.parametrize(
    ("harness", "steps", "calls"),
    [
        ("terminus-2", [acted("a", metrics={"prompt_tokens": 5}), acted("b")], [1, 1]),
        ("claude-code", [acted("a", metrics={"prompt_tokens": 5}), acted("b")], [2]),
        (
            "claude-code",
            [acted(id, metrics={"prompt_tokens": n}) for id, n in zip("abc", (5, 5, 9), strict=True)],
            [2, 1],
        ),
        ("claude-code", [acted("a", metrics={"prompt_tokens": 5}), acted("b", llm_call_count=1)], [1, 1]),
        ("claude-code", [acted("a"), acted("b")], [1, 1]),
        ("codex", [{"source": "agent", "message": "First, make."}, acted("a"), acted("b")], [1, 1]),
        ("any", [acted("a"), acted("b", llm_call_count=0)], [1]),
        ("any", [acted("a", is_copied_context=True), acted("b")], [1]),
        ("any", [acted("a"), acted("b") | {"extra": {"is_sidechain": True}}], [1]),
    ],
)
def test_an_atif_step_is_a_step_only_if_it_is_a_new_response(harness, steps, calls):
    assert [len(step.reply.calls) for step in read(atif(harness, *steps)).steps] == calls


def test_atif_keeps_failures_and_drops_the_handoff_after_a_summary():
    summary = {"results": [{"subagent_trajectory_ref": [{"session_id": "s"}]}]}
    run = read(
        atif(
            "terminus-2",
            acted("a", {"tool_result_is_error": True}),
            {"source": "system", "message": "Summarised.", "observation": summary},
            {"source": "user", "message": "Here are the answers of the other agent."},
        )
    )
    assert story(run) == [(["Bash"], ("tool", "a", True), ("system", "Summarised.", None))]


SWE = {
    "history": [
        message("system", "You code.", agent="main"),
        message("assistant", "A demonstration.", agent="main", is_demo=True),
        message("user", "Build it.", agent="main"),
        message("assistant", "Try make.", agent="main", action="make\n"),
        message("assistant", "A subroutine.", agent="search"),
        message("user", "no rule\nbash-$", agent="main"),
        message("assistant", "Exit due to cost limit", agent="main", action="exit_cost"),
    ],
    "trajectory": [
        {"response": "Try make.", "action": "make\n", "observation": "no rule"},
        {"response": "Exit due to cost limit", "action": "exit_cost", "observation": ""},
    ],
}


def test_swe_agent_has_no_demonstration_subroutine_or_exit_among_its_steps():
    run = read(SWE)
    assert said(run.opening) == [("system", "You code."), ("user", "Build it.")]
    assert story(run) == [(["make"], ("tool", "no rule\nbash-$", None))]


def test_swe_agent_counts_a_refused_response_and_reads_each_attempt_once():
    retried = SWE | {
        "trajectory": [{"response": "Oops.", "action": "", "observation": ""}, *SWE["trajectory"]]
    }
    assert [len(run.steps) for run in read_all(SWE | {"attempts": [retried, SWE]})] == [2, 1]


def test_mini_swe_agent_tells_output_from_the_person_at_the_keyboard():
    run = read(
        [
            message("user", "Build it."),
            message("assistant", "```bash\nmake\n```"),
            message("user", "<returncode>2</returncode>\n<output>no rule</output>"),
            message("assistant", "```bash\nrm -r .\n```"),
            message("user", "Interrupted by user: Keep the files."),
        ]
    )
    assert run.format == "mini-swe-agent"
    assert [(r.source, r.failed) for step in run.steps for r in step.results] == [
        ("tool", True),
        ("user", None),
    ]
    assert run.steps[1].results[0].text == "Keep the files."


def test_mini_swe_agent_2_with_responses_a_format_error_and_an_exit():
    call = {"type": "function_call", "call_id": "c", "name": "bash", "arguments": "{}"}
    messages = [
        message("user", "Build it."),
        message("user", "Format error", extra={"interrupt_type": "FormatError", "model_response": "Hm."}),
        {"object": "response", "output": [call]},
        {"type": "function_call_output", "call_id": "c", "output": "ok", "extra": {"returncode": 0}},
        message("exit", "the patch"),
    ]
    run = read({"trajectory_format": "mini-swe-agent-1.1", "messages": messages})
    assert story(run) == [([], ("tool", "Format error", True)), (["bash"], ("tool", "ok", False))]


def action(name, source="agent", response=None, call="", **args):
    metadata = {"function_name": name, "tool_call_id": call, "model_response": {"id": response}}
    return {"source": source, "action": name, "args": args} | (
        {"tool_call_metadata": metadata} if call else {}
    )


def seen(kind, text, **extras):
    return {"source": "agent", "observation": kind, "content": text, "extras": extras}


def test_openhands_groups_actions_by_response_and_leaves_out_delegates_and_bookkeeping():
    events = [
        action("system", content="You code."),
        action("message", "user", content="Build it."),
        action("recall", "user"),
        action("run", response="r1", call="a", command="make"),
        seen("run", "no rule", metadata={"exit_code": 2}),
        action("run", response="r1", call="b", command="serve"),
        seen("run", "listening", metadata={"exit_code": -1}),
        action("condensation"),
        action("delegate", agent="BrowsingAgent"),
        action("browse", url="the docs"),
        seen("delegate", "found it"),
        action("message", content="Done?"),
        action("message", "user", content="Please continue working on the task on whatever approach fits."),
    ]
    run = read({"history": events, "instance": {"patch": "GOLD"}})
    assert story(run)[:2] == [
        (["run", "run"], ("tool", "no rule", True), ("tool", "listening", None)),
        (["delegate"], ("tool", "found it", None)),
    ]
    assert [turn.source for step in run.steps[2:] for turn in step.turns] == ["agent", "system"]
    assert "GOLD" not in repr(run)


def test_openhands_history_in_pairs():
    pairs = [
        [action("message", "user", content="Build it."), seen("null", "")],
        [action("run", command="make"), seen("run", "no rule", exit_code=2)],
    ]
    assert story(read({"history": pairs})) == [(["run"], ("tool", "no rule", True))]


def test_openhands_1_keeps_a_conversation_as_a_folder_of_events():
    call = {
        "kind": "ActionEvent",
        "tool_name": "terminal",
        "llm_response_id": "r",
        "action": {"command": "ls"},
    }
    events = [
        {"kind": "MessageEvent", "source": "user", "llm_message": message("user", "Build it.")},
        call | {"tool_call_id": "a"},
        {"kind": "AgentErrorEvent", "tool_name": "terminal", "tool_call_id": "a", "error": "bad call"},
        call | {"tool_call_id": "b"},
        {
            "kind": "ObservationEvent",
            "tool_name": "terminal",
            "tool_call_id": "b",
            "observation": {"content": "ok", "exit_code": 0},
        },
        {"kind": "MessageEvent", "source": "agent", "llm_message": message("assistant", "Done.")},
    ]
    Path("talk/events").mkdir(parents=True)
    for number, event in enumerate(events, 99_998):
        Path(f"talk/events/event-{number:05d}-0123abcd.json").write_text(json.dumps(event))
    (run,) = recordings.read(Path("talk"))
    assert story(run) == [(["terminal"] * 2, ("tool", "bad call", True), ("tool", "ok", False)), ([],)]


def test_tau_bench_react_output_is_a_tools_and_the_answer_stays_out():
    traj = [
        message("user", "Cancel it."),
        message("assistant", 'Action:\n{"name": "cancel", "arguments": {"id": 7}}'),
        message("user", "API output: Error: not found"),
        message("assistant", "I cannot."),
        message("user", "Bye. ###STOP###"),
    ]
    run = read([{"task_id": 0, "info": {"task": {"instruction": "GOLD"}}, "traj": traj}])
    assert story(run) == [(["cancel"], ("tool", "Error: not found", True)), ([], ("user", "Bye.", None))]
    assert "GOLD" not in repr(run)


def test_tau2_bench_shows_only_what_the_agent_saw():
    call = {"id": "c", "name": "lookup", "arguments": {}}
    messages = [
        message("assistant", "Hi!"),
        message("user", "No signal."),
        message("assistant", None, tool_calls=[call], usage={"prompt_tokens": 1}),
        message("tool", "no such line", id="c", requestor="assistant", error=True),
        message("user", None, tool_calls=[call]),
        message("tool", "GOLD", id="c", requestor="user"),
    ]
    run = read(
        {
            "info": {"environment_info": {"policy": "Be kind."}},
            "tasks": [{"id": "1", "ticket": "GOLD", "user_scenario": "GOLD", "evaluation_criteria": "GOLD"}],
            "simulations": [{"task_id": "1", "messages": messages, "reward_info": "GOLD"}],
        }
    )
    assert said(run.opening) == [("system", "Be kind."), ("agent", "Hi!"), ("user", "No signal.")]
    assert story(run) == [(["lookup"], ("tool", "no such line", True))]
    assert "GOLD" not in repr(run)


def item(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def shell(id, output):
    return [
        {"type": "function_call", "name": "shell", "arguments": "{}", "call_id": id},
        {"type": "function_call_output", "call_id": id, "output": output},
    ]


def rollout(*items, source="cli"):
    header = {"type": "session_meta", "payload": {"id": "s", "source": source}}
    kinds = {"token_count": "event_msg", "user_message": "event_msg"}
    return [header, *({"type": kinds.get(i["type"], "response_item"), "payload": i} for i in items)]


def test_codex_ends_a_response_at_its_token_count():
    count = {"type": "token_count"}
    run = read(
        rollout(
            item("user", "<environment_context>/app</environment_context>"),
            item("user", "Build it."),
            {"type": "user_message", "message": "Build it."},
            count,
            {"type": "reasoning", "summary": []},
            *shell("a", json.dumps({"output": "no rule", "metadata": {"exit_code": 2}})),
            *shell("b", "Exit code: 0\nOutput:\nExit code: 1"),
            count,
            *shell("c", "Wall time: 1 s\nProcess exited with code 1"),
            count,
            item("assistant", "Done."),
        )
    )
    assert [turn.source for turn in run.opening] == ["system", "user"]
    assert [[result.failed for result in step.results] for step in run.steps] == [[True, False], [True], []]
    assert run.steps[0].results[0].text == "no rule"


@pytest.mark.parametrize(
    "wrap",
    [lambda header, items: [header, *items], lambda header, items: {"session": header, "items": items}],
)
def test_older_codex_logs_end_a_response_at_a_result(wrap):
    header = {"id": "s", "timestamp": "2025-08-01", "instructions": "Be brief."}
    run = read(wrap(header, [item("user", "Build it."), *shell("a", "x"), *shell("b", "y")]))
    assert (run.format, len(run.steps), run.opening[0].text) == ("codex", 2, "Be brief.")


def test_a_codex_sub_agent_has_no_step():
    with pytest.raises(RecordingError, match="no agent step"):
        read(rollout(item("user", "Look."), item("assistant", "Done."), source={"subagent": "review"}))


def test_codex_exec_output():
    command = {"id": "1", "type": "command_execution", "command": "make"}
    run = read(
        [
            {"type": "thread.started", "thread_id": "t"},
            {"type": "item.completed", "item": {"id": "0", "type": "agent_message", "text": "First, make."}},
            {"type": "item.started", "item": command},
            {"type": "item.completed", "item": command | {"aggregated_output": "no rule", "exit_code": 2}},
            {"type": "item.completed", "item": {"id": "2", "type": "agent_message", "text": "It fails."}},
        ]
    )
    assert story(run) == [(["command_execution"], ("tool", "no rule", True)), ([],)]


@pytest.mark.parametrize(
    ("format", "key", "rest"),
    [
        (
            "openai",
            "messages",
            [
                message("assistant", None, tool_calls=[tool_call("c")]),
                message("tool", "ok", tool_call_id="c"),
            ],
        ),
        ("anthropic", "messages", [message("assistant", use("c")), message("user", result("c", "ok"))]),
        ("openai-responses", "input", [{"type": "reasoning"}, item("assistant", "Now."), *shell("c", "ok")]),
    ],
)
def test_a_message_list_reads_the_same_bare_or_in_a_request(format, key, rest):
    messages = [message("user", "Build it."), *rest]
    run = read(messages)
    assert run == read({"model": "m", key: messages})
    assert (run.format, run.user_turns, len(run.steps)) == (format, "user", 1)
    assert [(r.source, r.text, r.call_id) for r in run.steps[0].results] == [("tool", "ok", "c")]


def test_without_tools_a_message_list_does_not_say_who_wrote_its_user_messages():
    assert (
        read([message("user", "Go."), message("assistant", "ls"), message("user", "a.py")]).user_turns
        == "auto"
    )


@pytest.mark.parametrize(
    ("code", "failed"), [("2", True), (2.0, True), ("0", False), ("-1", None), ("n/a", None)]
)
def test_an_exit_code_counts_however_it_is_written(code, failed):
    run = read([action("run", command="make"), seen("run", "", exit_code=code)])
    assert run.steps[0].results[0].failed is failed
