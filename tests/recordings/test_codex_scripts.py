"""Codex's default model runs commands from inside JavaScript. Each script is one step."""

import json

import pytest
from recorded import read, read_lines
from samples import rollout


def script(source, *records, output="Script completed\nWall time 0.1 seconds\nOutput:\n", key="c"):
    call = {"type": "custom_tool_call", "name": "exec", "call_id": key, "input": source}
    result = {"type": "custom_tool_call_output", "call_id": key, "output": output}
    return [*rollout([call]), *records, *rollout([result]), event(type="token_count")]


def event(**payload):
    return {"type": "event_msg", "payload": payload}


def ran(command, code=0):
    item = {"type": "CommandExecution", "id": f"exec-{command}", "command": ["/bin/bash", "-lc", command]}
    return event(type="item_completed", item=item | {"exit_code": code, "aggregated_output": "out"})


def calls(step):
    return [(call.name, call.arguments) for call in step.reply.calls]


def test_four_scripts_are_four_steps_with_their_commands_and_exit_codes():
    source = 'text(await tools.exec_command({cmd: "make %d"}))'
    run = read([record for n in range(4) for record in script(source % n, ran(f"make {n}", n), key=f"c{n}")])
    assert [calls(step) for step in run.steps] == [[("exec_command", f"make {n}")] for n in range(4)]
    assert [[result.failed for result in step.results] for step in run.steps] == [[n > 0] for n in range(4)]


def test_commands_that_a_script_computes_are_taken_from_the_record_of_what_ran():
    source = 'await Promise.all(["ls", "pwd"].map(cmd => tools.exec_command({cmd})))'
    (step,) = read(script(source, ran("ls"), ran("pwd"))).steps
    assert calls(step) == [("exec_command", "ls"), ("exec_command", "pwd")]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"""await tools.exec_command({"cmd": 'echo \'a\'\n\x62 \ud83d\ude42'})""", "echo 'a'\nb 🙂"),
        ("const cmd = `rm a`; await tools.exec_command({ cmd })", "rm a"),
        (
            '// tools.exec_command({cmd: "no"})\ntext("tools.x()"); await tools.exec_command({cmd: "ls"})',
            "ls",
        ),
    ],
)
def test_without_such_records_the_commands_are_taken_from_the_scripts_text(source, expected):
    assert calls(read(script(source)).steps[0]) == [("exec_command", expected)]


def test_a_script_that_calls_no_tool_is_a_step_by_itself():
    (step,) = read(script("text(1 + 1)", output="2")).steps
    assert (calls(step), step.results[0].text) == ([("exec", "text(1 + 1)")], "2")


@pytest.mark.parametrize(
    ("output", "count"), [("Script completed", 1), ("Script failed\nScript error:\nno", 2)]
)
def test_a_call_that_did_not_run_counts_only_if_the_script_broke_off(output, count):
    source = 'if (await tools.exec_command({cmd: "ls"})) await tools.exec_command({cmd: "rm a"})'
    (step,) = read(script(source, ran("ls"), output=output)).steps
    assert calls(step) == [("exec_command", "ls"), ("exec_command", "rm a")][:count]
    assert [(result.text, result.failed) for result in step.results] == [("out", False), ("no", True)][:count]


PATCHED = {"type": "FileChange", "id": "exec-p", "changes": {"tests/a.py": {"type": "add", "content": "x\n"}}}


@pytest.mark.parametrize("record", [ran("echo x > tests/a.py"), event(type="item_completed", item=PATCHED)])
def test_rules_sees_what_a_script_changes(cli, record):
    read_lines(*rollout([{"role": "user", "content": "Never edit tests/."}]), *script("await edit()", record))
    assert json.loads(cli("replay", "--json", "log.jsonl").stdout)["reminders"][0]["text"].endswith(
        "changes tests/a.py."
    )
