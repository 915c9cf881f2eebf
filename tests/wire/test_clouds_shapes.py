"""What Gemini, Converse and Ollama can hold beyond a plain tool loop."""

import json

import pytest
from clouds import _frames

from memagent.wire import converse, gemini, ollama, reader, wire_for
from memagent.wire.events import AWS_FRAMES, JSON_LINES, events_in

ARN = "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc"


def user(*parts):
    return {"role": "user", "parts": list(parts)}


def model(*parts):
    return {"role": "model", "parts": list(parts)}


def answer(name, response, **more):
    return {"function_response": {"name": name, "response": response, **more}}


def concluded(wire, body, path=""):
    return wire.conclude(wire.read(body), body, path)


@pytest.mark.parametrize(
    ("path", "wire"),
    [
        ("/v1/projects/p/locations/l/endpoints/123:streamGenerateContent", gemini),
        (f"/model/{ARN}/converse-stream", converse),
        ("/v1beta/models/gemini-3:countTokens", None),
        ("/guardrail/g/version/1/apply", None),
        ("/api/embed", None),
    ],
)
def test_paths(path, wire):
    assert wire_for(path) is wire


def test_gemini_results_find_their_calls_by_id_or_name_and_an_error_is_a_failure():
    calls = [{"function_call": {"name": name, "id": id}} for name, id in ["ax", "ay", "bz"]]
    answers = [answer("b", {"error": "no"}), answer("a", {"n": 1}, id="y"), answer("a", {"output": "one"})]
    turns = gemini.read({"contents": [user({"text": "Go"}), model(*calls), user(*answers)]}).turns
    assert [call.id for call in turns[1].calls] == ["0", "1", "2"]
    assert [(turn.call_id, turn.text) for turn in turns[2:]] == [("2", "no"), ("1", '{"n": 1}'), ("0", "one")]
    assert [turn.failed for turn in turns[2:]] == [True, None, None]


def test_gemini_thoughts_are_not_read_and_its_own_code_is_a_hosted_tool():
    ran = {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "NameError"}}
    parts = {"text": "Hm.", "thought": True}, {"executableCode": {"code": "x"}}, ran, {"text": "It failed."}
    reply = gemini.reply({"candidates": [{"content": model(*parts)}]})
    assert reply.hosted
    assert reply.turns[0].text == "It failed."
    assert [(result.text, result.failed) for result in reply.results] == [("NameError", True)]


def test_a_gemini_stream_without_sse_is_one_array():
    chunks = [{"candidates": [{"content": model({"text": text})}]} for text in ("Hel", "lo")]
    assert gemini.reply(chunks).turns[0].text == "Hello"


def test_a_gemini_reply_with_nothing_in_it():
    assert gemini.reply({"candidates": [{"content": model({"text": ""}), "finishReason": "STOP"}]}).blank
    assert gemini.reply({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}).turns == []
    assert gemini.completes({"promptFeedback": {"blockReason": "SAFETY"}})


def test_several_gemini_candidates_are_not_asked_for_again():
    body = {"contents": [user({"text": "Go"})], "generationConfig": {"candidateCount": 2}}
    assert not concluded(gemini, body).can_ask_again


@pytest.mark.parametrize(
    ("wire", "body"),
    [
        (gemini, {"contents": [user({"text": "Go"}), model({"text": "Well,"})]}),
        (
            converse,
            {"messages": [{"role": role, "content": [{"text": "a"}]} for role in ("user", "assistant")]},
        ),
        (ollama, {"messages": [{"role": role, "content": "a"} for role in ("user", "assistant")]}),
    ],
)
def test_a_prefilled_reply_takes_no_note(wire, body):
    assert not concluded(wire, body).changeable


def test_a_long_gemini_history_is_read_from_where_it_grew():
    contents, kept = [user({"text": "x" * 20_000})], reader.Reader()
    for step in range(3):
        contents += [model({"text": "St"}), model({"text": f"ep {step}"}, {"functionCall": {"name": "a"}})]
        contents.append(user(answer("a", {"output": "ok"})))
        content = json.dumps({"contents": contents}).encode()
        read, whole = (one.read(gemini, content).request.turns for one in (kept, reader.Reader()))
        assert [turn._replace(position=0) for turn in read] == [turn._replace(position=0) for turn in whole]
    assert [turn.text for turn in read if turn.source == "agent"] == ["Step 0", "Step 1", "Step 2"]


def test_converse_reads_json_documents_guarded_text_and_a_failure():
    content = [{"json": {"n": 1}}, {"document": {"source": {"text": "Terms"}}}, {"image": {}}]
    result = {"toolResult": {"toolUseId": "t", "content": content, "status": "error"}}
    guarded = {"guardContent": {"text": {"text": "Go on"}}}
    tool, said = converse.read({"messages": [{"role": "user", "content": [result, guarded]}]}).turns
    assert tool.text == '{"n": 1}\nTerms\n[image]'
    assert tool.failed
    assert said.text == "Go on"


def test_a_converse_note_goes_after_the_cache_point_and_a_profile_may_be_claude():
    blocks, path = [{"text": "Go"}, {"cachePoint": {"type": "default"}}], f"/model/{ARN}/converse"
    body = {"messages": [{"role": "user", "content": blocks}]}
    placed = converse.place(body, "Note", inside=True, path=path)
    assert placed["messages"] == [{"role": "user", "content": [*blocks, {"text": "Note"}]}]
    assert concluded(converse, body, path).signs


@pytest.mark.parametrize(
    ("framing", "stream"),
    [
        (AWS_FRAMES, b"".join(_frames([("a", {"n": "é"}), ("b", {})]).body)),
        (JSON_LINES, '{"a": {"n": "é"}}\n\n{"b": {}}\n'.encode()),
    ],
    ids=["aws", "lines"],
)
def test_a_stream_may_be_cut_anywhere(framing, stream):
    frames, rest = [], b""
    for byte in stream:
        whole, rest = framing.cut(rest + bytes([byte]))
        frames += whole
    assert events_in(frames) == [{"a": {"n": "é"}}, {"b": {}}]
    assert b"".join(frame.raw for frame in frames) + rest == stream


def test_bytes_that_are_no_aws_frame_end_the_reading():
    with pytest.raises(ValueError, match="no AWS event frame"):
        AWS_FRAMES.cut(bytes(16))
