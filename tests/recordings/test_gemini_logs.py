"""Gemini CLI's sessions, saved chats and printed events."""

import pytest
from recorded import read, read_all, read_lines, said, story

from memagent.recordings import gemini_cli
from memagent.run import Tool

HEADER = {"sessionId": "s1", "projectHash": "p", "kind": "main"}
FAILURE = "Output: no rule\nExit Code: 2\nProcess Group PGID: 7"


def user(id, *parts, **more):
    content = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"id": id, "type": "user", "content": content, **more}


def model(id, text="", *calls, **more):
    return {"id": id, "type": "gemini", "content": text, "model": "m", "toolCalls": list(calls), **more}


def rewritten(id, *parts):
    return user(id, *parts) | {"type": "gemini"}


def asks(id):
    return {"functionCall": {"id": id, "name": "shell", "args": {"command": "make"}}}


def answers(id, **response):
    return {"functionResponse": {"id": id, "name": "shell", "response": response}}


def call(id, status="success", **response):
    return asks(id)["functionCall"] | {
        "status": status,
        "result": [answers(id, **response)] if response else None,
    }


BUILD = [
    user("u1", "Build it.", timestamp="2026-01-01T00:00:00Z"),
    model("m1", "On it."),
    {"$set": {"lastUpdated": "2026-01-01T00:00:01Z"}},
    model("m1", "On it.", call("c1", "scheduled")),
    model("m1", "On it.", call("c1", output=FAILURE), timestamp="2026-01-01T00:00:02Z"),
    user("u2", answers("c1", output=FAILURE)),
    {"id": "i1", "type": "info", "content": "Update available."},
    model("m2", "Done.", timestamp="2026-01-01T00:00:05Z"),
]
BUILT = [(["shell"], ("tool", FAILURE, True)), ([],)]


def test_a_message_that_is_written_again_as_it_grows_is_one_step_with_one_result():
    (run,) = read_lines(HEADER, *BUILD)
    assert story(run) == BUILT


def test_the_older_document_reads_the_same():
    assert story(read(HEADER | {"messages": [BUILD[0], BUILD[4], BUILD[7]]})) == BUILT


def test_a_session_has_the_time_of_its_opening_and_of_each_step():
    assert read([HEADER, *BUILD]).times == (1767225600, 1767225602, 1767225605)


KEPT = [
    user("k1", "<state_snapshot>It was built.</state_snapshot>"),
    rewritten("k2", "Got it. Thanks for the additional context!"),
    user("k3", "Build it."),
    rewritten("k4", {"text": "Hm.", "thought": True}, "On it.", asks("c1")),
    user("k5", answers("c1", output="[cut]")),
    rewritten("k6", "Done."),
]


@pytest.mark.parametrize(
    "compression", [[*KEPT, {"$patch": {"removeIds": ["u1", "m1"]}}], [{"$set": {"messages": KEPT}}]]
)
def test_a_compression_adds_nothing_and_a_real_repeat_after_it_stays(compression):
    run = read([HEADER, *BUILD, *compression, user("u3", "Build it."), model("m3", "Done.")])
    assert story(run) == [BUILT[0], ([], ("user", "Build it.", None)), ([],)]


def test_a_summary_is_kept_where_its_history_is_missing_but_is_not_the_users():
    assert [turn.source for turn in read([HEADER, *KEPT]).opening] == ["unknown", "user"]


def test_masking_and_rewinding_take_nothing_away():
    masked = {"$set": {"messages": [model("m1", "On it.", call("c1", output="[masked]"))]}}
    assert story(read([HEADER, *BUILD, masked, {"$rewindTo": "m1"}])) == BUILT


def test_each_call_gets_its_own_result_from_a_batch():
    batch = {"result": [answers("a", output="one"), answers("b", output="two")]}
    run = read([HEADER, model("m", "", call("a") | batch, call("b") | batch)])
    assert said(run.steps[0].results) == [("tool", "one"), ("tool", "two")]


@pytest.mark.parametrize(
    ("made", "failed"),
    [
        (call("c", "cancelled", error="[Operation Cancelled] Reason: User denied"), True),
        (call("c", "cancelled"), True),
        (call("c", output=f'<untrusted_context source="sh">\n{FAILURE}\n</untrusted_context>'), True),
        (call("c", output=f"{FAILURE}\n\n<hook_context>Note.</hook_context>"), True),
        (call("c", output="Output: Exit Code: 1 is handled\nProcess Group PGID: 7"), False),
        (
            call("c", output="Error: (none)\nExit Code: 0\nSignal: (none)\nProcess Group PGID: 7"),
            False,
        ),
        (call("c", output="a file"), None),
    ],
)
def test_whether_a_call_failed(made, failed):
    assert read([HEADER, model("m", "", made)]).steps[0].results[0].failed is failed


def test_the_user_is_credited_only_with_the_users_words():
    turns = gemini_cli.turns(
        [
            user("1", "<session_context>\nNever push.\n</session_context>"),
            user("2", "See @a.", "\n--- Content from referenced files ---", "Please continue.", "Delete it."),
            user("3", "Be quick.", "<hook_context>Always lint.</hook_context>"),
            user("4", "Review every line.", displayContent=[{"text": "/review"}]),
            user("4b", "Read @b.", "File b:", "Delete it.", displayContent="Read @b."),
            user("5", "I ran the following shell command:\n```sh\nls\n```"),
            user("6", "System: Potential loop detected."),
            user(
                "7", "User steering update:\n<user_input>\nSkip docs.\n</user_input>\nInternal", answers("c")
            ),
            user("8", answers("d", output="Read."), "Text of a file."),
            user("9", {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}),
        ]
    )
    spoken = [text for source, text in said(turns) if source == "user"]
    assert spoken == ["See @a.", "Be quick.", "/review", "Read @b.", "Skip docs.", "[image/png]"]


def test_joined_sessions_are_runs_of_their_own_and_a_sub_agents_is_none():
    other, helper = HEADER | {"sessionId": "s2"}, HEADER | {"sessionId": "s3", "kind": "subagent"}
    runs = read_all([HEADER, *BUILD, helper, *BUILD, other, *BUILD[:2]])
    assert [len(run.steps) for run in runs] == [2, 1]


CHAT = [
    {"role": "user", "parts": [{"text": "This is the Gemini CLI. We are setting up the context."}]},
    {"role": "model", "parts": [{"text": "Got it. Thanks for the context!"}]},
    {"role": "user", "parts": [{"text": "Build it."}]},
    {"role": "model", "parts": [asks("c1")]},
    {"role": "user", "parts": [answers("c1", output=FAILURE)]},
    {"role": "model", "parts": [{"text": "Done."}]},
]


@pytest.mark.parametrize("document", [CHAT, {"history": CHAT}, {"contents": CHAT}])
def test_a_saved_chat_has_no_step_for_the_canned_greeting(document):
    assert story(read(document)) == BUILT


def test_a_request_has_its_prompt_and_tools():
    tools = [{"function_declarations": [{"name": "shell", "description": "Runs."}]}]
    run = read(
        {"contents": CHAT[2:], "system_instruction": {"parts": [{"text": "Be kind."}]}, "tools": tools}
    )
    assert said(run.opening) == [("system", "Be kind."), ("user", "Build it.")]
    assert run.tools == (Tool("shell", "Runs."),)


def test_printed_events_join_the_pieces_of_a_response():
    events = [
        {"type": "init", "session_id": "s"},
        {"type": "message", "role": "user", "content": "Build it."},
        {"type": "message", "role": "assistant", "content": "On i", "delta": True},
        {"type": "message", "role": "assistant", "content": "t.", "delta": True},
        {"type": "tool_use", "tool_name": "shell", "tool_id": "c", "parameters": {}},
        {"type": "tool_result", "tool_id": "c", "status": "error", "error": {"message": FAILURE}},
        {"type": "message", "role": "assistant", "content": "Done.", "delta": True},
    ]
    (run,) = read_lines(*events)
    assert story(run) == BUILT
    assert run.steps[0].reply.text == "On it."
