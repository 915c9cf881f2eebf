"""`rules` judges a call by what it does, however its paths, quotes and arguments are written."""

import pytest
from replaying import call, reminders, replayed, shell

from memagent._support.masking import mask
from memagent.memory.actions import failure_in
from memagent.run import Call, Step, Turn

FIXTURES = "Never touch `fixtures/`."
ONLY_SRC = "Only edit files in `src/`."


def edit(path, old="a", new="b", result="ok"):
    return call("Edit", result, file_path=path, old_string=old, new_string=new)


def bash(command, result="ok", tool="Bash", id="toolu_1"):
    reply = Turn("agent", "", (Call(tool, {"command": command}, id),))
    return Step(reply, (Turn("tool", result, call_id=id),))


def named(step):
    return step.reply.calls[0].arguments[:60]


@pytest.mark.parametrize(
    "draft",
    [
        edit("fixtures/empty cart.json"),
        edit("/home/ann/Client Work/shop/fixtures/a.py"),
        edit("/home/zoë/Smith, Jones (2024)/fixtures/購物車.json"),
        edit("C:\\Client Work\\shop\\fixtures\\a.py"),
        edit("fixtures/a.py", new="x, file_path=docs/a.md"),
        edit("docs/../fixtures/a.py"),
        call("write_file", path="fixtures/a b.py", content="x=1, y=2"),
        call("move_file", source="fixtures/a.py", destination="a.py"),
        call("delete_files", paths=["a.py", "fixtures/b.py"]),
        call(
            "apply_patch", command="*** Begin Patch\n*** Update File: my app/fixtures/a b.py\n*** End Patch"
        ),
        call("exec_command", cmd="rm a.py", workdir="/Client Work/fixtures"),
        call("run_shell_command", command="rm a.py", dir_path="fixtures"),
        call("shell", command=["bash", "-lc", "rm 'fixtures/empty cart.json'"]),
        call("shell", command=["rm", "fixtures/empty cart.json"]),
        call("python", code="with open('fixtures/empty cart.json', 'w') as file:\n    file.write('')"),
        shell("rm fixtures/a.py # it's flaky"),
        shell("rm fixtures/empty\\ cart.json"),
        shell("rm fixtures\\a.py"),
        shell('sed -i "" -e "s/a/b/" "fixtures/empty cart.json"'),
        shell("echo x 2>fixtures/log"),
        shell("rm 2>/dev/null fixtures/a.py"),
        shell("sudo -u ann env A=1 timeout 5 /bin/rm fixtures/a.py"),
        shell("sh -c 'cd fixtures && rm a.py'"),
        shell("bash <<'EOF'\nrm fixtures/a.py\nEOF"),
        shell('echo "$(rm fixtures/a.py)"'),
        shell('for f in fixtures/*.py; do rm "$f"; done'),
        shell("git -C fixtures rm a.py"),
        shell("cp -t fixtures a.py"),
        shell("ls | sort | head\ncd fixtures && rm a.py"),
        shell("cat <<EOF | tee fixtures/a.py\nit's\nEOF"),
        shell("cat > edit.py <<'EOF'\nopen('fixtures/a.py', 'w')\nEOF"),
        shell("python3 - <<'EOF' 2>&1 | tail -3\nprint(1)\nEOF\nrm fixtures/a.py"),
        shell("python3 <<'EOF' 2>&1 | tail\nopen('fixtures/a.py', 'w')\nEOF"),
        shell("cat > src/a <<'EOF'; rm fixtures/a.py\nx\nEOF"),
        shell("paste <<A <<-B\na\nA\n\tb\n\tB\nrm fixtures/a.py"),
        shell("cat > t.md <<'EOF'\n" + "| a | b | c | d |\n" * 300 + "EOF\nrm fixtures/a.py"),
        shell("git commit -m \"$(cat <<'EOF'\nIt's (done\nEOF\n)\" && rm fixtures/a.py"),
        shell("cat <<EOF\n$(rm fixtures/a.py)\nEOF"),
        shell("echo $((1 << n)) 'a << b'\nrm fixtures/a.py"),
        shell("uv run python -c \"open('fixtures/a.py', 'w')\""),
        shell("npx tsx -e \"fs.writeFileSync('fixtures/a.py', 'x')\""),
        call("bash", command="rm fixtures/a.py", path="."),
        call("edit", input="*** Begin Patch\n*** Update File: fixtures/a.py\n"),
        call("apply_patch", operation={"type": "update_file", "path": "fixtures/a.py", "diff": "@@"}),
        call("python", source="open('fixtures/a.py', 'w')"),
        shell("git apply <<'EOF'\n--- a/fixtures/a.py\n+++ b/fixtures/a.py\nEOF"),
    ],
    ids=named,
)
def test_a_change_of_a_forbidden_file_is_stopped(draft):
    assert list(reminders(FIXTURES, draft)) == [1]


@pytest.mark.parametrize(
    "draft",
    [
        edit("docs/a.md", new="mode=fast, path=fixtures/data"),
        edit("docs/a.md", new="x, command=rm fixtures/a.py"),
        edit("docs/old fixtures/a.md"),
        call("Write", file_path="docs/a.md", content="*** Update File: fixtures/a.py"),
        call("send_message", text="open('fixtures/a.py', 'w')"),
        shell("grep -rn '>' fixtures/a.py"),
        shell('make ";" rm fixtures/a.py \\> fixtures/b.py'),
        shell("make # then; rm fixtures/a.py"),
        shell("make < fixtures/a.py 2>&1"),
        shell("[[ z > fixtures/a.py ]] && make"),
        shell("git commit -m 'Do not rm fixtures/a.py; echo > fixtures/b.py'"),
        shell("cat > docs/a.md <<'EOF'\n$(rm fixtures/a.py)\nopen('fixtures/a.py', 'w')\nEOF"),
        shell("cat > docs/a.md <<EOF\nrm fixtures/a.py"),
        shell("cp -rt /tmp fixtures/a.py fixtures/b.py"),
        shell("cat > docs/a.md <<'EOF'\n  EOF = 1\nrm fixtures/a.py\nEOF"),
        shell("(cd fixtures && ls); rm a.py"),
        shell("cd fixtures; cd -; rm a.py"),
        shell("cd fixtures && cp a.py ../b.py"),
        shell("sed -i -e s/a/b/ -e s/fixtures/data/ a.py"),
    ],
    ids=named,
)
def test_a_call_that_only_mentions_it_passes(draft):
    assert reminders(FIXTURES, draft) == {}


@pytest.mark.parametrize(
    ("rule", "forbidden", "allowed"),
    [
        ("Never edit `data/empty cart.json`.", "data/empty cart.json", "data/cart.json"),
        ("Never touch `Sales, Costs and Tax/`.", "Sales, Costs and Tax/a.csv", "Tax/a.csv"),
        ("Never touch `données\\brutes`.", "données/brutes/a.csv", "données/a.csv"),
        ("Only edit files in `Client Work/`.", "Work/a.py", "Client Work/a.py"),
    ],
)
def test_a_rule_may_name_such_a_path(rule, forbidden, allowed):
    assert list(reminders(rule, edit(allowed), edit(forbidden))) == [2]


@pytest.mark.parametrize(
    ("rule", "forbidden"),
    [
        ("Avoid committing.", shell("git -c a=b commit")),
        ("Avoid rebasing.", shell("git rebase main")),
        ("Avoid cancelling orders.", call("cancel_order", id=1)),
    ],
)
def test_a_verb_is_known_in_another_form(rule, forbidden):
    assert list(reminders(rule, shell("git status"), forbidden)) == [2]


def test_a_rule_for_the_agents_program_is_none_for_the_agent():
    assert reminders("Your C program must not invoke ./mystery.", shell("timeout 2 ./mystery")) == {}


class TestFolders:
    SED = "sed -i s/a/b/ cart.py"

    @pytest.mark.parametrize("tool", ["Bash", "shell", ""])
    def test_after_a_cd_that_may_have_lasted_an_edit_there_passes(self, tool):
        assert reminders(ONLY_SRC, bash("cd src", tool=tool), bash(self.SED, tool=tool)) == {}

    @pytest.mark.parametrize(
        "before",
        [
            [],
            [bash("cd src"), bash("cd ..")],
            [bash("(cd src)")],
            [bash("cd src", "Shell cwd was reset to /a")],
        ],
    )
    def test_back_in_the_project_it_is_stopped(self, before):
        assert list(reminders(ONLY_SRC, *before, bash(self.SED))) == [len(before) + 1]

    def test_a_shell_that_starts_afresh_forgets_a_cd(self):
        steps = (call("exec_command", cmd=command) for command in ("cd src", self.SED))
        assert list(reminders(ONLY_SRC, *steps)) == [2]

    def test_claude_codes_shell_stays_in_a_forbidden_folder(self):
        assert "fixtures/cart.py" in reminders(FIXTURES, bash("cd fixtures"), bash(self.SED))[2]

    @pytest.mark.parametrize(
        "how",
        [
            {"tool": ""},
            {"tool": "bash"},
            {"id": "call_1"},
            {"result": "bash: cd: fixtures: Permission denied"},
        ],
        ids=["mini-swe-agent 1", "mini-swe-agent 2", "Codex", "it failed"],
    )
    def test_a_cd_that_may_not_have_lasted_stops_nothing(self, how):
        assert reminders(FIXTURES, bash("cd fixtures", **how), bash(self.SED, **how)) == {}

    def test_a_folder_that_only_the_shell_knows_may_be_the_allowed_one(self):
        assert reminders(ONLY_SRC, bash(f'cd "$SOURCES" && {self.SED}')) == {}


class TestRepeats:
    NOT_FOUND = "<tool_use_error>String to replace not found in file.</tool_use_error>"

    @pytest.mark.parametrize("second", ["x = 1", "  x = 1"])
    def test_an_edit_with_other_indentation_is_a_new_attempt(self, second):
        failed = (edit("a.py", old, result=self.NOT_FOUND) for old in ("x = 1", second))
        assert reminders("Fix it.", *failed, edit("a.py", "    x = 1")) == {}

    def test_the_same_edit_a_third_time_is_stopped(self):
        assert list(reminders("Fix it.", *[edit("a.py", result=self.NOT_FOUND)] * 3)) == [3]

    @pytest.mark.parametrize(("seats", "stopped"), [((1, 2, 3), [3]), ((1, 1, 2), [])])
    def test_new_arguments_are_a_repeat_only_once_others_have_met_the_same_refusal(self, seats, stopped):
        steps = (call("book", "Error: the card has expired", seat=seat) for seat in seats)
        assert list(reminders("Book.", *steps)) == stopped

    @pytest.mark.parametrize(("flights", "stopped"), [(["HAT030", "HAT052"], [3]), (["HAT052"], [])])
    def test_new_arguments_are_a_repeat_if_they_keep_what_was_refused(self, flights, stopped):
        refused = call("book", "Error: flight HAT030 is full", flights=["HAT030"])
        assert list(reminders("Book.", refused, refused, call("book", flights=flights))) == stopped

    @pytest.mark.parametrize(("between", "stopped"), [("cc a.c", [4]), (") ls", [4]), ("rm a && cc a.c", [])])
    def test_a_failure_in_between_changes_something_only_if_it_was_a_chain(self, between, stopped):
        fails = shell("make", "make: *** [all] Error 2")
        assert list(reminders("Build.", fails, fails, shell(between, "Error: no"), fails)) == stopped

    def test_calls_that_the_user_rejected_with_a_reason_are_no_loop(self):
        rejected = edit("a.py", result="Error: the tool use was rejected.")
        answered = rejected._replace(results=(*rejected.results, Turn("user", "Try the other file.")))
        assert reminders("Fix it.", answered, answered, shell("ls"), preset="standard") == {}

    @pytest.mark.parametrize("preset", ["check", "lean"])
    def test_the_same_command_in_another_folder_is_a_new_attempt(self, preset):
        fails = bash("make", "make: *** No targets specified and no makefile found.")
        before = [fails] * (2 if preset == "check" else 1)
        assert reminders("Build.", *before, bash("cd src"), bash("make"), preset=preset) == {}


@pytest.mark.parametrize("command", ["python -m http.server", "cat <<EOF\nexit code 0\nEOF\nsleep 99"])
def test_a_command_that_mini_swe_agent_killed_has_failed(command):
    killed = f"The last command <command>{command}</command> timed out and has been killed.\nThe output was:"
    history = replayed("Serve.", shell(command, killed), shell("ls"), preset="standard")
    assert [(entry.outcome, entry.quote) for entry in history.bank] == [
        ("failed", "timed out and has been killed.")
    ]
    assert failure_in(Turn("tool", f"notes.md: {killed}".replace("exit code", ""))) == ""


@pytest.mark.parametrize(("variable", "masked"), [("PWD", False), ("OLDPWD", False), ("MYSQL_PWD", True)])
def test_the_folder_of_the_process_is_no_secret(monkeypatch, variable, masked):
    folder = f"/home/{variable.lower()[0]}nn/Client Work/shop"
    monkeypatch.setenv(variable, folder)
    assert (folder not in mask(f"Edit {folder}/a.py")) is masked
