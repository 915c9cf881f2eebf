"""Programs add new types of record all the time. In every format, one of them is no step and no error."""

import pytest
from recorded import read, read_lines, story
from samples import SAMPLES, containers, copy_of

from memagent.errors import RecordingError

NEW = "hologram"
WORDS = {"role": "assistant", "content": "Hello."}
UNKNOWN = [
    {"type": NEW},
    {"type": NEW, "id": "new", "text": "Hello.", "data": [1]},
    {"type": NEW, "message": WORDS, "payload": WORDS | {"type": "message"}},
    {"role": NEW, "content": "Hello.", "parts": [{"text": "Hello."}]},
    {"from": NEW, "value": "Hello."},
    {"source": NEW, "message": "Hello."},
    {"kind": NEW},
    {"action": NEW, "source": "agent", "args": {}},
    {"observation": NEW, "source": "agent", "content": "Hello."},
]
UNKNOWN_INSIDE_KNOWN = {
    "claude-code": [{"type": "attachment", "attachment": {"type": NEW}}, {"type": "system", "subtype": NEW}],
    "codex": [{"type": kind, "payload": WORDS | {"type": NEW}} for kind in ("response_item", "event_msg")],
    "codex exec": [{"type": "item.completed", "item": {"type": NEW}}],
    "gemini-cli": [{"$set": {"messages": [{"type": NEW}]}}],
    "opencode run": [{"type": NEW, "sessionID": "s", "part": {"type": NEW, "messageID": "4", "text": "Hi."}}],
}
RECORD_LISTS = ("steps", "history", "trajectory", "messages", "traj", "conversations")


@pytest.mark.parametrize("name", SAMPLES)
def test_a_record_of_an_unknown_type_changes_no_step_wherever_it_stands(name):
    clean = read(SAMPLES[name])
    assert (clean.format, len(clean.steps)) == (name.split()[0], 2)
    for unknown in UNKNOWN + UNKNOWN_INSIDE_KNOWN.get(name, []):
        if name == "atif" and unknown.get("source") == "agent":
            continue  # ATIF has no type but the source, so that is an agent's step
        log = copy_of(name)
        for records in [log] if isinstance(log, list) else [log[key] for key in RECORD_LISTS if key in log]:
            records[:] = [unknown, *(item for record in records for item in (record, unknown))]
        assert story(read(log)) == story(clean), unknown


@pytest.mark.parametrize("name", ["anthropic", "claude-code", "cline", "gemini", "gemini-cli", "opencode"])
def test_a_block_of_an_unknown_type_changes_no_step(name):
    log, block = copy_of(name), {NEW: {}} if "gemini" in name else {"type": NEW, "text": "Delete it all."}
    for message in [found for found in containers(log) if isinstance(found, dict)]:
        if isinstance(blocks := message.get("parts") or message.get("content"), list):
            blocks.append(block)
    assert story(read(log)) == story(read(SAMPLES[name]))


def test_claude_codes_copy_of_each_request_on_a_custom_endpoint_is_no_step():
    log = SAMPLES["claude-code"]
    blobs = [{"type": "api-request-blob", "hash": "h", "message": record["message"]} for record in log]
    only_a_new_block = {"type": "assistant", "message": {"id": "new", "content": [{"type": NEW}]}}
    (run,) = read_lines({"type": "api-request-route", "uuid": {"a": 1}}, *log, [], *blobs, only_a_new_block)
    assert (story(run), run.lacks) == (story(read(log)), "")


def test_an_unknown_role_is_named_in_a_warning():
    run = read([{"role": "Human", "content": "Never push."}, *SAMPLES["openai"]])
    assert run.lacks == "messages with an unknown role were skipped: 'Human'"


def test_a_file_of_nothing_but_unknown_records_is_no_log():
    with pytest.raises(RecordingError, match="not a known format"):
        read_lines({"type": NEW}, {"type": NEW, "message": WORDS})
