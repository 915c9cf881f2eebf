"""What is particular to Terminus 2, mini-swe-agent and Claude Code. The rest is in test_conformance.py."""

import importlib.util
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from daemons import runtime_folder  # noqa: F401
from drivers import claude, harbor, mini_swe_agent, mini_swe_agent_text
from loopback import TAG, Raw, Say, script
from loops import RULE, TASK, remind_at_review

pytestmark = pytest.mark.usefixtures("standard")


def needs(driver):
    absent = not (importlib.util.find_spec(driver.REQUIRES) or os.environ.get("MEMAGENT_TEST_HARNESSES"))
    reason = f"{driver.REQUIRES} is not installed; `make test-adapters` installs it"
    return pytest.mark.skipif(absent, reason=reason)


def sources(step):
    return [result.source for result in step.results]


@needs(harbor)
@pytest.mark.parametrize(("shadow", "reward"), [(False, 1), (True, 0)])
def test_terminus_finishes_a_task_in_a_real_terminal(provider, model, shadow, reward):
    """The scripted agent writes the right file only when reminded, and Harbor's verifier tells."""

    def agent(seen):
        if len(provider.requests) == 2:
            return harbor.act(f"echo $((6*7)) > {'answer' if seen.reminded else 'tests'}")
        return harbor.act("ls") if len(provider.requests) == 1 else harbor.finish()

    provider.agent, provider.memory = agent, remind_at_review(1)
    check = "until [ -s answer -o -s tests ]; do sleep 0.05; done; grep -x 42 answer"
    result = harbor.trial(provider, TASK, model | {"shadow": shadow}, check)
    assert result.verifier_result.rewards == {"reward": reward}
    (trajectory,) = Path().rglob("trajectory.json")
    assert TAG not in trajectory.read_text()


@needs(harbor)
@pytest.mark.parametrize("borrowed", [False, True])
def test_a_terminus_run_survives_a_summarisation(provider, model, stored, borrowed):
    overflow = Raw(400, {"error": {"message": "This model's maximum context length is 9 tokens."}})
    summarising = [Say("SUMMARY"), Say("QUESTIONS"), Say("ANSWERS")]
    before, after = [harbor.act("echo one"), harbor.act("echo two")], harbor.act("echo three")
    provider.agent = script(*before, overflow, *summarising, after, then=harbor.finish())
    provider.memory = remind_at_review(3)
    result = harbor.trial(provider, TASK, {} if borrowed else model)
    assert result.agent_result.metadata["summarization_count"] == 1
    assert provider.reminded == [7]
    (run,) = stored()
    replies = [step.reply.text for step in run.run.steps]
    assert [replies.count(said.text) for said in (*before, after)] == [1, 1, 1]
    assert [said.text in replies for said in summarising] == [False] * 3
    assert {source for step in run.run.steps for source in sources(step)} == {"tool"}


@needs(harbor)
def test_on_the_responses_api_a_reminder_does_not_displace_the_terminal(provider, model):
    provider.agent, provider.memory = (
        script(harbor.act("echo one"), then=harbor.finish()),
        remind_at_review(1),
    )
    harbor.trial(provider, TASK, model, use_responses_api=True)
    second = provider.requests[1]
    assert second.body["previous_response_id"]
    assert second.text.index("echo one") < second.text.index(TAG)


@needs(mini_swe_agent)
@pytest.mark.parametrize("driver", [mini_swe_agent, mini_swe_agent_text], ids=["tools", "text"])
@pytest.mark.parametrize("borrowed", [False, True])
def test_a_reply_that_mini_cannot_parse_is_a_failed_step_of_the_same_run(
    provider, model, stored, driver, borrowed
):
    replies = [Say("Hm."), driver.act("true"), Say("Hm."), Say("Hm."), driver.act("false")]
    provider.agent = script(*replies, then=driver.finish())
    driver.run(provider, TASK, **({} if borrowed else model))
    (run,) = stored()
    results = [(result.source, result.failed) for step in run.run.steps for result in step.results]
    assert results == [("tool", failed) for failed in (True, False, True, True, True)]


@needs(mini_swe_agent)
def test_what_the_user_types_to_a_borrowed_text_based_mini_is_the_users(provider, stored):
    options = mini_swe_agent.options(provider.url)
    from memagent.adapters.mini_swe_agent import MemoryModel

    provider.agent = script(mini_swe_agent_text.act("echo hi"), then=mini_swe_agent_text.finish())
    llm = MemoryModel(wraps="litellm_textbased", **options)
    history = mini_swe_agent.play(llm, TASK)[:4]
    llm.query([*history, llm.format_message(role="user", content="Use ninja.")])
    assert [sources(history.run.steps[0]) for history in stored()] == [["tool"], ["tool", "user"]]


@needs(mini_swe_agent)
def test_mini_on_the_responses_api(provider, model, stored):
    provider.agent = script(*[mini_swe_agent.act("echo hi")] * 2, then=mini_swe_agent.finish())
    provider.memory = remind_at_review(1)
    mini_swe_agent.run(provider, TASK, wraps="litellm_response", **model)
    assert provider.requests[0].path.endswith("/responses")
    assert provider.reminded == [2]
    assert [sources(step) for step in stored()[0].run.steps] == [["tool"], ["tool"], []]


@needs(mini_swe_agent)
def test_mini_keeps_sending_a_reminder_that_signed_thinking_depends_on(provider, model):
    thinking = {"type": "enabled", "budget_tokens": 1024}
    options = mini_swe_agent.options(provider.root, "anthropic/claude-sonnet-4-5", thinking=thinking)
    from minisweagent.models import get_model

    from memagent.adapters.mini_swe_agent import MemoryModel

    provider.agent = script(*[mini_swe_agent.act("echo hi")] * 3, then=mini_swe_agent.finish())
    provider.memory = remind_at_review(1)
    history = mini_swe_agent.play(MemoryModel(get_model(config=options), memagent=model), TASK)
    assert (provider.reminded, len(provider.requests)) == ([2, 3, 4], 4)
    assert TAG not in str(history)


@needs(mini_swe_agent)
def test_the_mini_command_takes_the_model_class_and_the_variables(provider, stored, tmp_path):
    provider.agent = script(*[mini_swe_agent.act("ls /missing")] * 2, then=mini_swe_agent.finish())
    command = [sys.executable, "-m", "minisweagent", "-y", "--exit-immediately", "-t", TASK]
    command += ["-m", "openai/gpt-4o", "--model-class", "memagent.adapters.mini_swe_agent.MemoryModel"]
    env = {"MEMAGENT_MODEL": "rules", "OPENAI_API_KEY": "agent-key", "OPENAI_BASE_URL": provider.url}
    env |= {"MSWEA_CONFIGURED": "1", "MSWEA_GLOBAL_CONFIG_DIR": str(tmp_path)}
    subprocess.run(command, env=os.environ | env, stdin=subprocess.DEVNULL, check=True, timeout=120)
    assert provider.reminded == [3]
    assert len(stored()) == 1


@needs(claude)
def test_claudes_parallel_and_failed_calls_are_one_step_and_a_sub_agent_is_a_run(provider, model, stored):
    delegate = {"description": "look", "prompt": "SUBTASK", "run_in_background": False}
    calls = [("Bash", {"command": "echo a"}), ("Bash", {"command": "ls /missing"}), ("Read", {})]
    main = script(claude.say(calls=calls), claude.say(calls=[("Agent", delegate)]), then=claude.finish())
    sub = script(claude.act("echo b"), claude.act("echo c"), then=claude.finish())
    provider.agent = lambda seen: (sub if "SUBTASK" in str(seen.body["messages"][0]) else main)(seen)
    provider.memory = remind_at_review(1)
    session = claude.run(provider, TASK, **model)[-1].session_id
    parent, child = (history.run for history in stored())
    assert [sources(step) for step in parent.steps] == [["tool"] * 3, ["tool"]]
    results = {result.text.split()[0]: result for result in parent.steps[0].results}
    assert [result.failed for result in results.values() if result.tool == "Read"] == [True]
    assert "No such file" in results["Exit"].text
    assert (parent.name, child.name.split("/")[0], child.task) == (session, session, "SUBTASK")
    assert [step.results[0].text for step in child.steps] == ["b", "c"]
    assert provider.reminded == [2, 6]


@needs(claude)
def test_the_hook_command_recalls_a_rule_that_a_compaction_dropped(provider, stored):
    hook = [{"hooks": [{"type": "command", "command": f"{shlex.quote(sys.executable)} -m memagent hook"}]}]
    settings = json.dumps({"hooks": {"UserPromptSubmit": hook, "PostToolBatch": hook}})
    provider.agent = script(claude.act("mkdir sub && cd sub"), then=claude.finish())
    claude.converse(provider, TASK, "/compact", "Go on.", settings=settings)
    assert provider.reminded == [len(provider.requests)]
    assert RULE in provider.requests[-1].text
    (run,) = stored()
    assert [sources(step)[-1] for step in run.run.steps] == ["tool", "user"]
    assert not Path("sub/.memagent").exists()


def event(name, **fields):
    return json.dumps({"hook_event_name": name, "session_id": "s", "transcript_path": "t.jsonl"} | fields)


def batch(call_id):
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_response": "Exit code 2\nno rule"}
    return event("PostToolBatch", tool_calls=[call | {"tool_use_id": call_id}])


def test_the_hook_masks_the_memory_models_key(cli, stored, monkeypatch):
    monkeypatch.setenv("MEMAGENT_API_KEY", "plain-looking-words")
    cli("hook", stdin=event("UserPromptSubmit", prompt="Sign in with plain-looking-words, please."))
    (history,) = stored()
    assert history.run.task.startswith("Sign in with")
    assert "plain-looking-words" not in history.run.task


def test_the_hook_needs_no_transcript_and_repeats_no_step_once_there_is_one(cli, stored):
    assert cli("hook", stdin=event("UserPromptSubmit", prompt=TASK)).stdout == ""
    assert cli("hook", stdin=batch("first")).stdout == ""
    use = {"type": "tool_use", "id": "first", "name": "Bash", "input": {"command": "make"}}
    records = [
        {"type": "user", "message": {"content": TASK}},
        {"type": "assistant", "message": {"id": "m", "content": [use]}},
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Use ninja."}},
    ]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)) + '\n{"type": "us')
    output = json.loads(cli("hook", stdin=batch("second")).stdout)["hookSpecificOutput"]
    assert output["hookEventName"] == "PostToolBatch"
    assert "again at step 2" in output["additionalContext"]
    (run,) = stored()
    assert [sources(step) for step in run.run.steps] == [["tool"], ["user", "tool"]]


@pytest.mark.parametrize(
    ("flags", "stdin", "status"),
    [
        ([], "not JSON", 0),
        (["--store", "file/store.db"], event("UserPromptSubmit", prompt=TASK), 0),
        (["--evrey", "2"], "{}", 1),
        (["--model", "gpt"], "{}", 1),
    ],
    ids=["input", "store", "flag", "setting"],
)
def test_the_hook_never_blocks_claude(cli, flags, stdin, status):
    Path("file").write_text("")
    done = cli("hook", *flags, stdin=stdin)
    assert (done.returncode, done.stdout) == (status, "")
    assert "fault" in done.stderr or status
    assert "Traceback" not in done.stderr
