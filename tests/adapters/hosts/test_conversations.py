"""What the hooks answer, and what they record. Claude Code's events stand for all, unless a test says so."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from daemons import wait_for
from loopback import SILENT, Raw, Say, remind, save
from sessions import Session, call, own_home, reply, results  # noqa: F401

from memagent import Store
from memagent.adapters.hosts import HOSTS
from memagent.adapters.hosts.steps import ALSO_STOPPED

RULE = "Never edit tests/."
TASK = f"Fix the build. {RULE}"
LASTING = "From now on, always indent with tabs."
EDIT = "echo x > tests/test_a.py"


@pytest.fixture
def session():
    session = Session()
    session.prompt(TASK)
    return session


@pytest.fixture
def watched(provider, model):
    """A session whose memory model objects to every draft, each time under a new key."""

    def memory(_seen):
        key = f"rule-{len(provider.reviews)}"
        return Say(calls=[save(key, RULE), remind("The user said to leave tests/ alone.", key)])

    provider.memory = memory
    session = Session(**model)
    session.prompt(TASK)
    return session


def checks(provider):
    """The memory calls that were about a draft. The review of a new rule runs in the background."""
    return [seen for seen in provider.reviews if "<draft n=" in seen.text]


def test_a_stop_denies_the_call_and_tells_the_person_in_one_line(session):
    output = session.send("PreToolUse", **call(EDIT))
    assert output["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert RULE in output["hookSpecificOutput"]["permissionDecisionReason"]
    assert RULE in output["systemMessage"]
    assert "\n" not in output["systemMessage"]


def test_a_call_that_passes_gets_no_word_of_permission(session):
    assert session.send("PreToolUse", **call("make")) == {}


@pytest.mark.parametrize("restarts", [False, True])
def test_an_entry_stops_once_in_a_turn_however_the_call_is_reworded(watched, restarts):
    stops = []
    for command in (EDIT, "make", "sed -i s/a/b/ tests/test_a.py", "make", "tee tests/test_a.py"):
        stops.append(len(watched.step(command)[0]))
        if restarts:
            watched.restart()
    assert stops == [1, 0, 0, 0, 0]


def test_the_try_after_a_stop_is_checked_for_other_rules_but_a_third_passes(session):
    session.prompt("Never edit docs/. Never edit setup.cfg.")
    stops = [session.step(command)[0] for command in (EDIT, "echo > docs/a.md", "echo > setup.cfg")]
    assert [len(reasons) for reasons in stops] == [1, 1, 0]
    assert "Never edit docs/." in stops[1][0]


def test_a_last_answer_just_after_a_stop_is_checked_and_offers_nothing_to_mute(session):
    session.step("pytest", result="Exit code 1\n1 failed in 0.05s")
    assert session.step(EDIT)[0]
    output = session.finish("All tests pass.")
    assert "the last run of the tests failed" in output["reason"]
    assert "mute" not in output["systemMessage"]


def test_it_may_stop_again_once_the_user_has_spoken(session):
    session.step(EDIT)
    session.finish()
    session.prompt("Go on.")
    assert session.step(EDIT)[0]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_stopped_call_is_no_step(session, stored, restarts):
    (stopped,) = session.draft(EDIT)
    session.write(
        results([stopped | {"tool_response": f"PreToolUse:Bash hook error: {session.ask(stopped)}"}])
    )
    if restarts:
        session.restart()
    session.step("make")
    assert [step.reply.calls[0].arguments for step in stored()[0].run.steps] == ["make"]


def test_a_parallel_batch_is_checked_once_and_stopped_whole(watched, provider):
    calls = watched.draft("touch a", EDIT, "touch b")
    with ThreadPoolExecutor() as pool:
        reasons = [*pool.map(watched.ask, calls)]
    assert ["tests/test_a.py" in seen.text for seen in checks(provider)] == [True]
    assert sorted(reason == ALSO_STOPPED for reason in reasons if reason) == [False, True, True]


def test_calls_that_only_read_cost_no_memory_call(watched, provider):
    assert watched.step("ls", "cat tests/test_a.py")[0] == []
    assert checks(provider) == []


def test_a_call_that_the_model_wrote_after_the_check_is_checked_too(session):
    first, second = session.draft("touch a", EDIT, written=False)
    assert session.ask(first) is None
    assert RULE in session.ask(second)


def test_a_held_call_is_judged_with_the_calls_of_its_batch_that_went_ahead(watched, provider):
    lint, commit = watched.draft("make lint", "git commit -a", written=False)
    watched.write(record := reply([lint]))
    assert watched.ask(lint) is None
    watched.write(record | {"message": reply([commit])["message"] | {"id": record["message"]["id"]}})
    note = watched.ask(commit)
    assert ["make lint" in seen.text for seen in checks(provider)] == [True]
    assert ("git commit" in note, "make lint" in note) == (True, False)


@pytest.mark.parametrize(("first", "is_stopped"), [("make lint", False), ("make docs", True)])
def test_a_check_earlier_in_the_batch_counts_for_a_commit(session, first, is_stopped):
    session.prompt("Always run `make lint` before you commit.")
    session.step("echo x > src/a.py")
    check, commit = session.draft(first, "git commit -a", written=False)
    session.write(record := reply([check]))
    assert session.ask(check) is None
    session.write(record | {"message": reply([commit])["message"] | {"id": record["message"]["id"]}})
    assert bool(session.ask(commit)) == is_stopped


def test_a_call_that_the_model_wrote_after_the_stop_is_stopped_too(session):
    first, second = session.draft(EDIT, "git commit -a", written=False)
    session.write(record := reply([first]))
    assert RULE in session.ask(first)
    session.write(record | {"message": reply([second])["message"] | {"id": record["message"]["id"]}})
    assert session.ask(second) == ALSO_STOPPED
    assert session.step(EDIT, "git commit -a")[0] == []


def test_the_last_answer_is_stopped_once(watched):
    assert watched.finish()["decision"] == "block"
    watched.step("ls")
    assert watched.finish() == {}


@pytest.mark.parametrize("fields", [{"stop_hook_active": True}, {"background_tasks": [{"id": "b"}]}])
def test_an_answer_is_not_checked_after_any_hooks_block_or_while_tasks_run(watched, provider, fields):
    assert watched.finish(**fields) == {}
    assert checks(provider) == []


def test_after_a_fault_the_agent_may_finish(watched, provider):
    provider.memory = lambda _seen: Raw(401)
    assert watched.finish() == {}


def test_a_memory_model_that_hangs_costs_the_deadline(provider, model):
    provider.memory = lambda _seen: provider.released.wait() and Say(calls=[SILENT])
    session = Session(deadline="0.1", **model)
    session.prompt(TASK)
    assert session.send("PreToolUse", **call("git push")) == {}


def test_the_last_answer_is_stored_at_once_and_becomes_a_step_with_the_next_prompt(session, stored):
    session.finish("All is well.")
    assert stored()[0].run.steps[-1].reply.text == "All is well."
    session.restart()
    session.prompt("Thanks.")
    assert [(s.reply.text, s.results[0].text) for s in stored()[0].run.steps] == [("All is well.", "Thanks.")]


@pytest.mark.parametrize("preset", ["check", "standard"])
@pytest.mark.parametrize("restarts", [False, True])
def test_one_copy_of_an_earlier_conversations_rule_is_enough(preset, restarts):
    first = Session("first")
    first.prompt(LASTING)
    first.restart()
    session, notes = Session(preset=preset), []
    for number in range(8):
        notes.append(session.prompt(f"Task {number}."))
        if restarts:
            session.restart()
    assert [LASTING in note for note in notes if note] == [True]
    assert notes[0]


@pytest.mark.parametrize("preset", ["check", "standard"])
@pytest.mark.parametrize("restarts", [False, True])
def test_each_compaction_brings_one_more_copy(preset, restarts):
    session = Session(preset=preset)
    session.prompt(TASK)
    session.step("ls")
    for _ in range(2):
        session.compact()
        notes = []
        for number in range(4):
            notes.append(session.prompt(f"Task {number}."))
            if restarts:
                session.restart()
        assert [RULE in note for note in notes if note] == [True]


def test_a_rule_that_the_summary_kept_is_not_recalled(session):
    session.compact(f"The user said: {RULE}")
    assert session.prompt("Go on.") is None


@pytest.mark.parametrize("source", ["system", "loop_wakeup", "schedule_wakeup", "a kind yet to come"])
def test_a_prompt_that_a_machine_sent_is_not_the_users(session, stored, source):
    session.prompt(f"{LASTING} Never edit setup.cfg.", source=source)
    assert session.step("echo > setup.cfg")[0] == []
    (history,) = stored()
    assert [turn.source for step in history.run.steps for turn in step.results] == ["unknown", "tool"]
    assert Store().entries("project") == []


@pytest.mark.parametrize("folder", ["subagents", "subagents/workflows/w1"])
def test_a_sub_agent_inherits_the_users_requirements(session, stored, folder):
    (log := Path("s", folder, "agent-a1.jsonl")).parent.mkdir(parents=True)
    session.write({"type": "user", "isSidechain": True, "message": {"content": f"Look. {LASTING}"}}, path=log)
    assert RULE in session.ask(call(EDIT), agent_id="a1")
    assert [history.run.task[:5] for history in stored()] == ["Fix t", "Look."]
    assert Store().entries("project") == []


def test_the_answer_of_a_helper_that_did_nothing_is_no_run(session, stored):
    assert session.send("SubagentStop", agent_id="summary", last_assistant_message="A summary.") == {}
    assert len(stored()) == 1


def test_a_rule_learned_in_a_worktree_outlives_it():
    git = ["git", "-C", "main", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    Path("main").mkdir()
    for arguments in ("init -q", "commit -q --allow-empty -m first", "worktree add -q ../side"):
        subprocess.run([*git, *arguments.split()], check=True)
    side = Session("side", folder="side")
    side.prompt(LASTING)
    side.restart()
    subprocess.run([*git, "worktree", "remove", "--force", "../side"], check=True)
    assert LASTING in Session(folder="main").prompt("Add a greeting.")


def test_repositories_that_share_a_store_do_not_share_a_scope(tmp_path):
    for folder in ("a/api", "b/api"):
        Path(folder, ".git").mkdir(parents=True)
    first = Session("first", folder="a/api", store=str(tmp_path / "all.db"))
    first.prompt(LASTING)
    first.restart()
    assert Session(folder="b/api", store=str(tmp_path / "all.db")).prompt("Add a greeting.") is None


def test_the_agent_does_not_wait_for_a_backlog_and_nothing_of_it_is_lost(provider, model, stored):
    begun = threading.Event()
    provider.memory = lambda _seen: (begun.set(), provider.released.wait(), Say(calls=[SILENT]))[-1]
    session = Session(deadline="600", **model)
    session.write({"type": "user", "message": {"content": TASK}})
    for number in range(40):
        made = call(f"echo {number}")
        session.write(reply([made]), results([made | {"tool_response": str(number)}]))
    assert session.prompt("Go on.") is None
    wait_for(begun.is_set)
    assert session.step("touch a") == ([], None)
    provider.released.set()
    wait_for(lambda: not session.hooks.is_behind)
    heard = [step.results[-1].text for step in stored()[0].run.steps]
    assert heard == [*map(str, range(40)), "Go on.", "ok"]


def test_rules_hold_at_the_first_call_after_a_restart_however_long_the_transcript_is(session):
    session.write({"type": "file-history-snapshot", "snapshot": "x" * 2_100_000})
    session.step("ls")
    session.restart()
    assert RULE in session.ask(call(EDIT))


def test_under_rules_a_call_waits_for_a_backlog_and_is_checked():
    session = Session()
    session.write({"type": "user", "message": {"content": TASK}})
    for made in (call(f"echo {number}") for number in range(40)):
        session.write(reply([made]), results([made | {"tool_response": "ok"}]))
    assert RULE in session.ask(call(EDIT))


@pytest.mark.parametrize("steps", [0, 2, 40])
@pytest.mark.parametrize("whole", [False, True])
def test_an_erased_rule_does_not_come_back_from_the_transcript_until_it_is_said_again(stored, whole, steps):
    session = Session()
    session.prompt("Hello.")
    for number in range(steps):
        session.step(f"ls {number}")
    session.prompt(LASTING)
    session.restart()
    Store().erase_scope("project") if whole else Store().forget(
        "project", Store().entries("project")[0]["key"]
    )
    session.prompt("Go on.")
    session.step("ls")
    assert "tabs" not in str(stored())
    assert Store().entries("project") == []
    session.prompt(LASTING)
    assert [entry["content"] for entry in Store().entries("project")] == [LASTING]


def test_a_damaged_line_of_the_transcript_costs_no_step(session, stored):
    with session.path.open("ab") as file:
        file.write(b'\0\0\0\n[1]\n{"type": "assistant"}\n\xff{\n')
    session.step("make")
    assert len(stored()[0].run.steps) == 1


class CodexSession(Session):
    host = HOSTS["codex"]


def test_codexs_results_are_one_step_with_the_exit_codes_of_its_transcript(stored):
    session, calls = CodexSession(), [call("make a"), call("make b")]
    session.send("UserPromptSubmit", prompt=TASK)
    for made in calls:
        arguments = json.dumps({"cmd": made["tool_input"]["command"], "workdir": "."})
        item = {"type": "function_call", "name": "exec_command", "call_id": made["tool_use_id"]}
        session.write({"type": "response_item", "payload": item | {"arguments": arguments}})
    for code, made in enumerate(calls):
        item = {
            "type": "CommandExecution",
            "id": made["tool_use_id"],
            "exit_code": code,
            "aggregated_output": "x",
        }
        session.write({"type": "event_msg", "payload": {"type": "item_completed", "item": item}})
        session.send("PostToolUse", **made, tool_response="x")
    (step,) = stored()[0].run.steps
    assert [made.arguments for made in step.reply.calls] == ["make a", "make b"]
    assert [result.failed for result in step.results] == [False, True]


class GeminiSession(Session):
    host = HOSTS["gemini"]


def test_geminis_calls_have_no_ids_and_a_batch_is_still_stopped_whole_and_once():
    session, commands = GeminiSession(), ["touch a", EDIT]
    session.send("BeforeAgent", prompt=TASK)
    decisions = []
    for message in ("first", "second"):
        calls = [
            {"id": f"{message} {c}", "name": "run_shell_command", "args": {"command": c}} for c in commands
        ]
        session.write({"id": message, "type": "gemini", "content": "", "model": "m", "toolCalls": calls})
        for made in calls:
            output = session.send("BeforeTool", tool_name=made["name"], tool_input=made["args"])
            decisions.append(output.get("decision"))
    assert decisions == ["deny", "deny", None, None]


def test_our_own_note_that_gemini_sends_back_as_a_prompt_begins_no_turn(provider, model, stored):
    provider.memory = lambda _seen: Say(calls=[save("rule", RULE), remind("Leave tests/ alone.", "rule")])
    session = GeminiSession(**model)
    session.send("BeforeAgent", prompt=TASK)
    reason = session.send("AfterAgent", prompt_response="Done.")["reason"]
    session.send("BeforeAgent", prompt=reason)
    assert session.send("AfterAgent", prompt_response="Done.\nDone again.") == {}
    assert [step.results for step in stored()[0].run.steps] == [()]
