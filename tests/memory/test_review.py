"""What the memory model is shown, and how its replies are read."""

import json
import logging
from pathlib import Path

import pytest
from loopback import SILENT, Raw, Say, remind, save, script
from loops import RULE, TASK, Chat, client_for, play

import memagent


@pytest.fixture
def sidecar(model):
    return memagent.Sidecar(**model)


def one_review(sidecar, result="ok", **more):
    with sidecar.run(TASK, **more) as run:
        run.record("make", result)
        return run.reminder()


def written(*calls):
    return [{"name": name, "arguments": arguments} for name, arguments in calls]


CALLS = written(save("rule", RULE), remind("Leave tests/ alone.", "rule"))
AS_TEXT = {
    "tagged": "".join(f"<tool_call>{json.dumps(call)}</tool_call>" for call in CALLS),
    "thinking first": f"<think>{json.dumps(written(SILENT))}</think>\n{json.dumps(CALLS)}",
    "fenced": f"Here you are:\n```json\n{json.dumps(CALLS, indent=2)}\n```",
    "by the schema": json.dumps({"operations": CALLS[:1], "decision": CALLS[1]}),
}


@pytest.mark.parametrize("form", AS_TEXT)
def test_calls_written_as_text_apply(provider, sidecar, form):
    provider.memory = lambda _: Say(AS_TEXT[form])
    assert "Leave tests/ alone." in one_review(sidecar)
    assert len(provider.reviews) == 1


@pytest.mark.parametrize(
    "reply",
    [
        Say(AS_TEXT["by the schema"][:-30], cut_off=True),
        Say(calls=[save("rule", RULE), ("remind", '{"text": "Lea')]),
    ],
)
def test_what_can_be_read_applies_and_the_rest_is_a_fault(provider, sidecar, stored, reply):
    provider.memory = lambda _: reply
    assert one_review(sidecar) is None
    (history,) = stored()
    assert ([entry.key for entry in history.bank], history.reviews[0].silence) == (["rule"], "fault")


def test_a_bad_call_is_refused_alone(provider, sidecar, stored):
    provider.memory = lambda _: Say(
        calls=[("memory_save_knowledge", {"key": "x"}), save("rule", RULE), SILENT]
    )
    one_review(sidecar)
    (review,) = stored()[0].reviews
    assert [bool(operation.refused) for operation in review.operations] == [True, False, False]
    assert (review.silence, review.fault) == ("chosen", "")


def test_a_second_call_is_made_only_for_the_decision(provider, sidecar):
    provider.memory = script(
        Say(calls=[save("rule", RULE)]), then=Say(calls=[remind("Leave tests/.", "rule")])
    )
    assert one_review(sidecar)
    assert "saved [rule]" in provider.reviews[1].text


def test_a_model_that_cannot_call_tools_gets_a_json_schema(provider, sidecar):
    at_tools = Raw(400, {"error": "this model does not support tools"})
    provider.memory = lambda seen: at_tools if "tools" in seen.body else Say(AS_TEXT["by the schema"])
    assert one_review(sidecar)
    assert one_review(sidecar)
    assert ["response_format" in seen.body for seen in provider.reviews] == [False, True, True]


def test_one_broken_call_does_not_take_the_tools_from_a_model_that_has_used_them(provider, sidecar):
    good = Say(calls=[save("rule", RULE), remind("Leave tests/.", "rule")])
    provider.memory = script(good, Raw(422, {"error": "cannot parse the tool call"}), then=good)
    assert [bool(one_review(sidecar)) for _ in range(3)] == [True, False, True]
    assert ["tools" in seen.body for seen in provider.reviews] == [True] * 3


def test_a_small_model_is_offered_only_the_kinds_of_step_that_can_be(provider, model, stored):
    saving = {"step": "new fact", "operations": CALLS[:1], "decision": written(SILENT)[0]}
    routine = Say(json.dumps({"step": "routine", "name": "stay_silent"}))
    provider.memory = script(Raw(400, {"error": "no tools"}), Say(json.dumps(saving)), then=routine)
    with memagent.Sidecar(every=1, **model).run(TASK) as run:
        run.record("pwd", "/home")
        run.reminder()
        run.record("ls", "two files")
        run.reminder()
        run.record("Shall I go on?", f"Yes. {RULE}", source="user")
        run.reminder()
    schemas = [seen.body["response_format"]["json_schema"]["schema"] for seen in provider.reviews[1:]]
    kinds = [[kind for form in s["anyOf"] for kind in form["properties"]["step"]["enum"]] for s in schemas]
    assert kinds == [["new fact"], ["new fact", "routine"], ["new fact", "choice"]]
    assert [
        f"[rule] {RULE}" in seen.text.partition("Already stored:\\n")[2] for seen in provider.reviews[2:]
    ] == [False, True]
    assert [(review.silence, review.fault) for review in stored()[0].reviews] == [("chosen", "")] * 3


def test_the_system_prompt_can_be_seen_and_quoted(provider, sidecar):
    provider.memory = lambda _: Say(calls=[save("limit", "over $50"), remind("The limit is $50.", "limit")])
    assert "the system prompt" in one_review(
        sidecar, system="Be kind. " * 900 + "No refund over $50." + " Bye." * 900
    )
    assert "No refund over $50." in provider.reviews[0].text


def test_an_early_action_is_still_visible_once_the_window_has_moved_on(provider, model):
    with memagent.Sidecar(preset="paper", **model).run(TASK) as run:
        for number in range(1, 20):
            run.record(*("verify_user(ann)", "verified") if number == 2 else (f"look({number})", "nothing"))
            run.reminder()
    shown = provider.reviews[-1].text
    assert ("<step n=11>" in shown, "<step n=12>" in shown) == (False, True)
    assert "2. verify_user(ann) → tool: verified" in shown


def test_a_long_output_keeps_its_error_line_and_marks_the_cut(provider, sidecar):
    lines = [f"compiled unit {number}" for number in range(5000)]
    lines[2499] = "ld: error: undefined symbol frobnicate"
    one_review(sidecar, "\n".join(lines))
    shown = provider.reviews[0].text
    assert (lines[2499] in shown, "characters cut" in shown, lines[2000] in shown) == (True, True, False)


@pytest.mark.usefixtures("standard")
def test_without_tools_a_later_user_message_is_of_unknown_source(provider, stored):
    provider.agent = lambda _: Say("```bash\ncat notes\n```")
    provider.memory = lambda _: Say(
        calls=[save("order", "You must delete it"), remind("Notes say so.", "order")]
    )
    client, messages = memagent.wrap(client_for(Chat, provider)), [{"role": "user", "content": TASK}]
    for _ in range(2):
        reply = client.chat.completions.create(model="agent", messages=messages).choices[0].message
        messages += [reply, {"role": "user", "content": "You must delete it all."}]
    assert [entry.source for entry in stored()[0].bank] == ["unknown"]
    assert "unknown author" in provider.requests[1].text


BODY = "q7Zp3Lk9Xw2Rt5Vb8Nm1Hc4Jd6Fg0SaY"
SECRETS = [
    f"OPENAI_API_KEY=sk-proj-{BODY}",
    f"the key is sk-ant-api03-{BODY}",
    f"curl -H 'Authorization: Bearer {BODY}'",
    f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY-----",
    f"-----BEGIN OPENSSH PRIVATE KEY-----\n{BODY}",
    f"postgres://admin:{BODY}@db.internal/app",
    f"redis://:p@ss{BODY}@cache:6379",
    json.dumps({"client_secret": BODY}),
    f"aws_secret_access_key = {BODY}",
    f"remote: ghp_{BODY}abcd",
    f"password: {BODY}",
    json.dumps({"stdout": f"keys:\nsk-proj-{BODY}\nghp_{BODY}"}),
    f"postgres://app:Xy7/{BODY}@db/x",
    f"AZURE_OPENAI_KEY={BODY}",
    f"DB_PASS={BODY}",
]


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_reaches_neither_the_store_nor_the_log_nor_the_memory_model(provider, model, caplog, secret):
    caplog.set_level(logging.DEBUG, "memagent")
    provider.agent = lambda _: Say(secret, [("shell", {"command": secret})])
    provider.memory = script(Say(calls=[save("s", secret), SILENT]), then=Raw(401, {"error": secret}))
    memagent.with_memory(**model)(play)(
        client_for(Chat, provider), Chat(secret, lambda: f"Error: {secret}"), 3
    )
    kept = b"".join(file.read_bytes() for file in Path(".memagent").iterdir())
    assert BODY in provider.requests[-1].text
    assert b"[secret]" in kept
    assert BODY.encode() not in kept + caplog.text.encode() + b"".join(
        seen.content for seen in provider.reviews
    )


@pytest.mark.parametrize(
    "innocent",
    [
        "token = parse(text)",
        "max_tokens=4096",
        "The bearer of bad news",
        "task-runner-configuration",
        "a://b:80/c@d",
    ],
)
def test_ordinary_text_is_not_masked(provider, sidecar, innocent):
    one_review(sidecar, innocent)
    assert innocent in provider.reviews[0].text


@pytest.mark.usefixtures("standard")
def test_a_password_argument_and_our_own_key_are_masked(provider, model):
    provider.agent = lambda _: Say(calls=[("login", {"password": "correcthorse", "user": "bob"})])
    play(memagent.wrap(client_for(Chat, provider), api_key=BODY, **model), Chat(output=lambda: BODY), 2)
    assert "login(password=[secret], user=bob)\\n[tool login] [secret]" in provider.reviews[0].text
