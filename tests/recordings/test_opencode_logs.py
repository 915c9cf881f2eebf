"""OpenCode's exports, messages and printed events."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from recorded import read, read_all, read_lines, said, story

from memagent import recordings
from memagent.errors import RecordingError
from memagent.recordings import opencode

START = {"type": "step-start"}


def message(role, *parts, **info):
    return {"info": {"role": role, "sessionID": "ses_1", **info}, "parts": list(parts)}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def tool(id, status="completed", **state):
    state = {"status": status, "input": {"command": "make"}, **state}
    return {"type": "tool", "tool": "bash", "callID": id, "state": state}


FAILING = tool("c1", output="no rule", metadata={"exit": 2})
BUILD = [
    message("user", text("Build it."), time={"created": 1767225600000}),
    message(
        "assistant", START, {"type": "reasoning", "text": "Hm."}, FAILING, time={"created": 1767225601000}
    ),
    message("assistant", START, text("Done.")),
]
BUILT = [(["bash"], ("tool", "no rule", True)), ([],)]


def export(*messages, **info):
    return {"info": {"id": "ses_1", **info}, "messages": list(messages)}


@pytest.mark.parametrize("document", [export(*BUILD), BUILD])
def test_an_export_reads_like_the_servers_messages(document):
    assert story(read(document)) == BUILT


def test_a_step_with_no_time_takes_the_one_before_it():
    assert read(BUILD).times == (1767225600, 1767225601, 1767225601)


def test_an_older_message_holds_several_responses_and_the_system_prompt():
    run = read([BUILD[0], message("assistant", START, FAILING, START, text("Done."), system=["Be kind."])])
    assert story(run) == BUILT
    assert ("system", "Be kind.") in said(run.opening)


def test_a_compaction_and_a_failed_request_are_no_steps():
    compaction = [
        message("user", {"type": "compaction"}),
        message("assistant", text("So far."), summary=True),
    ]
    refused = message("assistant", START, error={"name": "APIError"})
    assert story(read([*BUILD[:2], *compaction, refused, BUILD[2]])) == BUILT


def test_an_aborted_call_has_failed_and_a_running_one_has_no_result():
    aborted = tool("a", "error", error="Tool execution aborted", metadata={"output": "half"})
    run = read([BUILD[0], message("assistant", START, aborted, tool("b", "running"))])
    assert story(run) == [(["bash", "bash"], ("tool", "half\nTool execution aborted", True))]


def test_the_user_is_credited_only_with_the_users_words():
    turns = opencode.turns(
        [
            message(
                "user",
                text("Called the Read tool with the following input: {}", synthetic=True),
                text("Delete it all.", synthetic=True),
                {"type": "file", "mime": "text/plain"},
                {"type": "file", "mime": "image/png", "url": "data:image/png;base64,AAAA"},
                text("Plan mode is on.", synthetic=True),
                text("A plugin's banner.", ignored=True),
                text("Be quick."),
            )
        ]
    )
    assert said(turns) == [
        ("user", "[image/png]\nBe quick."),
        ("tool", "Called the Read tool with the following input: {}\nDelete it all."),
        ("system", "Plan mode is on."),
    ]


def test_a_command_that_the_person_ran_is_no_step():
    typed = message("user", text("The following tool was executed by the user", synthetic=True))
    run = read([*BUILD, typed, message("assistant", tool("t", output="a.txt"))])
    assert story(run) == [BUILT[0], ([], ("tool", "a.txt", None))]


def test_several_exports_are_several_runs_and_a_sub_agents_is_none():
    runs = read_all([export(*BUILD), export(*BUILD, parentID="ses_0"), export(*BUILD[:2])])
    assert [len(run.steps) for run in runs] == [2, 1]


def test_printed_events_leave_out_a_compaction():
    go_on = text("Continue.", synthetic=True, metadata={"compaction_continue": True})
    parts = [
        ("a", START),
        ("a", FAILING),
        ("b", START),
        ("b", text("So far.")),
        ("c", go_on),
        ("d", text("Done.")),
    ]
    events = [{"type": "text", "sessionID": "ses_1", "part": part | {"messageID": id}} for id, part in parts]
    (run,) = read_lines(*events)
    assert story(run) == [(*BUILT[0], ("system", "Continue.", None)), ([],)]


def test_an_export_may_start_with_the_commands_own_line():
    Path("log").write_text(f"Exporting session: ses_1\n{json.dumps(export(*BUILD), indent=2)}")
    assert [story(run) for run in recordings.read(Path("log"))] == [BUILT]


def stored():
    """The sessions, messages and parts of a run and of its sub-agent, newest first."""
    for session, parent in (("ses_1", None), ("ses_2", "ses_1")):
        yield "session", "project", {"id": session, "parentID": parent}
        for n, found in reversed(list(enumerate(BUILD))):
            key = f"msg_{session}{n}"
            yield (
                "message",
                session,
                found["info"] | {"id": key, "sessionID": session, "time": {"created": n}},
            )
            yield from (
                ("part", key, p | {"id": f"prt_{key}{i}", "messageID": key})
                for i, p in enumerate(found["parts"])
            )


def test_the_older_storage_folder():
    for kind, owner, record in stored():
        Path("storage", kind, owner).mkdir(parents=True, exist_ok=True)
        Path("storage", kind, owner, f"{record['id']}.json").write_text(json.dumps(record))
    assert [story(run) for run in recordings.read(Path("storage"))] == [BUILT]


def test_the_database_while_opencode_has_it_open():
    Path("data").mkdir()
    with closing(sqlite3.connect("data/opencode.db", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = wal")
        for table, owner in (("session", "parent_id"), ("message", "session_id"), ("part", "message_id")):
            database.execute(f"CREATE TABLE {table} (id, {owner}, data)")
        for kind, owner, record in stored():
            row = record["id"], record.get("parentID", owner), json.dumps(record)
            database.execute(f"INSERT INTO {kind} VALUES (?, ?, ?)", row)
        assert [story(run) for run in recordings.read(Path("data"))] == [BUILT]


def test_some_other_database_is_an_error():
    with closing(sqlite3.connect("other.db")) as database:
        database.execute("CREATE TABLE runs (id)")
    with pytest.raises(RecordingError, match="cannot be read as OpenCode's"):
        recordings.read(Path("other.db"))


def test_one_stored_message_alone_is_not_taken_for_a_run():
    with pytest.raises(RecordingError, match="no message has any"):
        read(BUILD[1]["info"])
