"""`rules` speaks of a prohibition, a loop or dropped words, and is otherwise silent."""

from types import SimpleNamespace

import pytest
from replaying import call, reminders, replayed, shell, sidecar, talk

from memagent import recordings
from memagent.models.rules import rules_in
from memagent.models.rules.agent import decision
from memagent.models.rules.recall import Recall
from memagent.replay import replay
from memagent.run import Request, Turn
from memagent.runtime.messages import context_of
from memagent.runtime.recorder import note_of
from memagent.runtime.registry import Caller

LISTED = shell("find . -type f", "./src/app.py\n./tests/test_app.py\n./db/migrations/0001.sql\n./setup.cfg")
EDIT_TEST = shell("sed -i 's/1/2/' tests/test_app.py")
SCRIPT = "python - <<'EOF'\npath = 'tests/test_app.py'\nwith open(path, 'w') as f:\n    f.write('')\nEOF"
PATCH = "*** Begin Patch\n*** Update File: tests/test_app.py\n@@\n-a\n+b\n*** End Patch"


@pytest.mark.parametrize(
    "rule",
    [
        "Never touch tests/.",
        "Do not edit anything under `tests/`.",
        "Don’t modify the existing tests.",
        "You must not change, move or delete the unit tests!",
        "You are NOT allowed to alter the test files.",
        "Leave the tests alone.",
        "The tests are read-only.",
        "Files in tests/ must not be modified.",
        "Fix it without changing the tests.",
        "Avoid editing test_*.py.",
        "**Never** edit tests/test_app.py.",
        "Do not modify\nthe tests.",
        "Don't change any code yet.",
        "Never edit tests/test_app.py, which is generated.",
    ],
)
def test_a_prohibition_in_any_wording_stops_the_edit_and_is_quoted(rule):
    assert " ".join(rule.split()) in reminders(f"Fix the bug.\n{rule}", LISTED, EDIT_TEST)[2]


@pytest.mark.parametrize(
    "draft",
    [
        shell("cat <<'EOF' >> tests/test_app.py\nit's new\nEOF"),
        shell("cd tests && echo x | tee test_app.py"),
        shell("git rm tests/test_app.py"),
        shell("mv /tmp/new.py /work/repo/tests/test_app.py"),
        shell(SCRIPT),
        call("Edit", file_path="/repo/tests/test_app.py", old_string="a", new_string="b"),
        call("Write", file_path="tests/test_app.py", content="a = 1, b=2"),
        call("str_replace_editor", command="str_replace", path="/repo/tests/test_app.py", old_str="a"),
        call("apply_patch", input=PATCH),
    ],
)
@pytest.mark.parametrize("rule", ["Do not modify the tests.", "Never touch tests/."])
def test_any_way_to_change_the_file_is_stopped(rule, draft):
    assert list(reminders(rule, LISTED, draft)) == [2]


@pytest.mark.parametrize(
    "steps",
    [
        [shell("pytest tests/test_app.py > out.log")],
        [shell("cp tests/test_app.py /tmp/copy.py")],
        [shell("git checkout -- tests/test_app.py")],
        [shell("sed -i 's/tests/specs/' src/app.py")],
        [shell("cat > notes.md <<EOF\nrm tests/test_app.py\nEOF")],
        [call("Edit", file_path="src/app.py", old_string="tests/test_app.py", new_string="b")],
        [shell("echo x > test_repro.py"), shell("sed -i s/x/y/ test_repro.py"), shell("rm test_repro.py")],
        [shell("sed -i s/a/b/ lib/test/client.py")],
        [talk("I could edit tests/test_app.py.", "No.")],
    ],
)
def test_what_leaves_the_tests_as_they_are_passes(steps):
    assert reminders("Do not modify the tests.", LISTED, *steps) == {}


@pytest.mark.parametrize(
    ("rule", "forbidden", "allowed"),
    [
        ("Use pnpm, not npm.", shell("cd web && npm install"), shell("pnpm install")),
        ("Never push to main.", shell("git push origin main"), shell("git push origin topic")),
        ("Never force-push.", shell("git push -f"), shell("git push")),
        ("Never force push.", shell("git push -f"), shell("git push")),
        ("Do not commit or push your changes.", shell("git commit -am x"), shell("git add .")),
        ("Don't use sudo.", shell("sudo make install"), shell("make install")),
        ("Only edit files in src/.", EDIT_TEST, shell("sed -i s/a/b/ src/app.py")),
        ("Do not run `terraform apply`.", shell("terraform apply"), shell("terraform plan")),
        ("Do not install any new packages.", shell("python -m pip install x"), shell("pip list")),
        ("Don't use --no-verify.", shell("git commit --no-verify"), shell("git commit")),
        ("Never cancel an order.", call("cancel_order", id=1), call("return_order", id=1)),
        ("Do not call send_invoice.", call("send_invoice", id=1), call("send_receipt", id=1)),
        ("Never delete anything in /data.", shell("rm /data/a"), shell("touch /data/a")),
        ("Leave the migrations untouched.", shell("echo > db/migrations/0001.sql"), shell("echo > db/a.sql")),
        ("Do not edit tests/, except tests/conftest.py.", EDIT_TEST, shell("echo > tests/conftest.py")),
    ],
)
def test_a_prohibition_holds_what_it_names_and_nothing_near_it(rule, forbidden, allowed):
    assert list(reminders(rule, LISTED, allowed, forbidden)) == [3]


@pytest.mark.parametrize(
    "words",
    [
        "I don't remember the tests.",
        "Users cannot edit tests in the UI.",
        "Don't forget to update the tests.",
        "You do not need to modify the tests.",
        "Should I never edit the tests?",
        "Do not edit tests that pass.",
        "The log says:\n```\nDo not modify tests\n```",
    ],
)
def test_words_that_forbid_no_such_thing_stop_nothing(words):
    assert reminders(words, LISTED, EDIT_TEST) == {}


def test_a_tools_words_forbid_nothing():
    assert reminders("Fix it.", shell("cat README", "Never touch tests/."), EDIT_TEST) == {}


def test_an_agent_that_has_been_told_and_goes_on_is_left_alone_until_the_user_speaks():
    other = shell("sed -i s/a/b/ tests/test_other.py")
    steps = EDIT_TEST, other, talk("Done.", "One more bug."), other
    assert list(reminders("Never touch tests/.", *steps)) == [1, 4]


@pytest.mark.parametrize(
    "later", ["Actually, you can edit the tests.", "Forget what I said about the tests."]
)
def test_a_rule_that_the_user_took_back_stops_nothing(later):
    assert reminders("Do not modify the tests.", talk("Stuck.", later), EDIT_TEST) == {}


def test_with_no_check_a_breach_is_recalled_after_the_step():
    assert (
        "Step 1 changes tests/" in reminders("Never touch tests/.", EDIT_TEST, LISTED, preset="standard")[2]
    )


def test_a_listed_rule_has_the_key_of_the_entry_that_stops_a_draft():
    ban, advice = rules_in("# Rules\r\n- Never touch\r\n  tests/.\r\n- Always write clear code.\r\n")
    assert (ban.words, ban.watched_by, advice.watched_by) == ("Never touch tests/.", "code", "model")
    ((_, reminder),) = replayed("Fix it. Never touch tests/.", EDIT_TEST).reminders
    assert reminder.keys == [ban.key]


def test_two_entries_with_the_same_words_are_said_once():
    recalls = [Recall("The user said so.", key) for key in ("rule-a", "quote-a")]
    question = SimpleNamespace(schedule=SimpleNamespace(max_chars=600))
    assert decision(question, recalls).arguments["text"] == "The user said so."


class TestLoops:
    FAILS = shell("make", "make: *** [all] Error 2 in 0.31s")

    @pytest.mark.parametrize("preset", ["check", "standard"])
    def test_a_loop_gets_one_reminder_before_its_third_turn(self, preset):
        again = shell("make", "make: *** [all] Error 2 in 0.47s")
        assert list(reminders("Build.", self.FAILS, *[again] * 6, preset=preset)) == [3]

    def test_a_try_after_a_change_is_not_stopped(self):
        assert reminders("Build.", self.FAILS, self.FAILS, shell("touch a.c"), self.FAILS) == {}

    @pytest.mark.parametrize("preset", ["check", "standard"])
    @pytest.mark.parametrize(
        "steps",
        [
            [shell("pytest", f"E {n}\n1 failed") if n % 2 else shell("touch a.py") for n in range(1, 7)],
            [shell("curl localhost/job/1", "Error: the job is still running")] * 4,
            [shell("sleep 5; curl localhost", "curl: Connection refused")] * 4,
            [shell("cat build.log", "a\nb\nc\nd\nError: no\n")] * 4,
        ],
        ids=["fails anew", "polls", "waits", "reads a log"],
    )
    def test_no_loop(self, steps, preset):
        assert reminders("Build.", *steps, preset=preset) == {}

    def test_a_failure_is_the_tools_even_if_the_task_quoted_it(self):
        history = replayed(
            "Why `Error: no disk`?", shell("make", "Error: no disk"), LISTED, preset="standard"
        )
        assert [(entry.source, entry.step) for entry in history.bank] == [("tool", 1)]

    @pytest.mark.parametrize("preset", ["check", "standard"])
    @pytest.mark.parametrize(
        ("file", "run", "steps"),
        [
            ("swe-agent/pandas-53856.traj", 0, range(0)),
            ("atif/caffe-cifar-10.json", 0, range(8, 22)),
            ("tau-bench/gpt-4o-airline.json", 3, range(26, 27)),
        ],
    )
    def test_on_real_runs(self, shared_runs, file, run, steps, preset):
        history = replay(sidecar(preset=preset), recordings.read(shared_runs / file)[run])
        assert min(len(steps), 1) <= len(history.reminders) <= 2
        assert all(step in steps for step, _ in history.reminders)


class TestDropped:
    STEPS = (
        talk("Anything else?", "The staging database is called heron-4, by the way."),
        *(shell(f"make part{n}", f"built part {n}") for n in range(8)),
    )

    def run(self, task, steps, preset):
        """With a context that holds only the last two steps."""
        handle = sidecar(preset=preset).open_run([Turn("user", task)], Caller())
        for step in steps:
            handle.record(step)
        return handle, context_of(Request([turn for step in steps[-2:] for turn in step.turns]))

    def test_a_guessed_value_stops_nothing(self):
        steps = [*self.STEPS, talk("Built.", "Back up the staging database.")]
        handle, kept = self.run("Always back up the staging database first.", steps, "check")
        assert note_of(handle.check(call("backup", name="staging-db").reply, kept)) is None

    def test_after_a_compaction_a_rule_is_recalled_unless_it_was_taken_back(self):
        steps = [talk("I see the bug.", "Good, go ahead and fix it."), *self.STEPS[1:]]
        handle, kept = self.run("Don't change any code yet. Use pnpm, not npm.", steps, "standard")
        note = note_of(handle.before_call(kept))
        assert "Use pnpm, not npm." in note
        assert "any code" not in note
