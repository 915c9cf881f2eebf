"""Under the default preset, the agent waits only for what cannot be undone."""

import pytest
from replaying import call, replayed, shell, sidecar, talk

from memagent import Answer, Sidecar, ToolCall
from memagent.memory import cues
from memagent.memory.sorting import draft_of
from memagent.models.prompt import build
from memagent.run import Turn

RULE = "Keep vendor/ as it is"
TASK = "Speed up the importer."
SILENT = ToolCall("stay_silent", {})


def edit(path, old="a", new="b"):
    return call("Edit", file_path=path, old_string=old, new_string=new)


class Memory:
    """Saves RULE with a cue when it first reads it, and reminds of it whenever `speaks` says so."""

    name = "scripted"

    def __init__(self, cue="", speaks=lambda question: False):
        self.cue, self.speaks, self.questions = cue, speaks, []

    def answer(self, question):
        self.questions.append(question)
        save = {"key": "vendor", "content": RULE, "quote": RULE, "cue": self.cue}
        is_new = RULE in question.text and not list(question.bank)
        remind = ToolCall("remind", {"text": "vendor/ is to stay as it is.", "keys": ["vendor"]})
        saves = [ToolCall("memory_save_knowledge", save)] * is_new
        return Answer([*saves, remind if self.speaks(question) else SILENT])


def held(history):
    return {
        review.before_step: review.cause for review in history.reviews if review.cause in ("draft", "cue")
    }


@pytest.mark.parametrize(
    "step",
    [
        shell("cd api && go test ./... 2>&1 | tail -5"),
        shell("uv run pytest -x && ruff check ."),
        shell("mise run fmt && mise run lint"),
        shell("npm run test:unit -- cart"),
        shell("git add -A && git status"),
        shell("gh pr view 12"),
        shell("sed -i s/a/b/ src/cart.py"),
        edit("/work/shop/cart.py"),
        call("TodoWrite", todos=[]),
        call("get_order", id="4417"),
    ],
    ids=lambda step: step.reply.calls[0].arguments,
)
def test_a_draft_that_can_be_undone_passes(step):
    assert draft_of(step.reply).reversible


@pytest.mark.parametrize(
    "step",
    [
        shell("pytest && git commit -am fix"),
        shell("git -C api push"),
        shell("echo $(git push)"),
        shell("bash -c 'rm -r data'"),
        shell("make test deploy"),
        shell("npm run build:prod"),
        shell("pip install requests"),
        shell("gh api -X DELETE repos/a/b"),
        shell("git branch -D old"),
        shell("sudo tee src/a.py"),
        shell("echo x >> ~/.bashrc"),
        shell("./unknown.sh"),
        edit("/etc/hosts"),
        edit(".env"),
        call("create_or_update_file", path="a.py", content="b"),
        call("refund", order="4417"),
        talk("All done.", ""),
    ],
    ids=lambda step: step.reply.text or step.reply.calls[0].arguments,
)
def test_any_other_draft_is_held(step):
    assert not draft_of(step.reply).reversible


@pytest.mark.parametrize(
    ("cue", "trips", "passes"),
    [
        ("vendor/", edit("/work/shop/vendor/lib.py"), edit("/work/shop/vendors.py")),
        ("*.lock", shell("sed -i s/1/2/ uv.lock"), shell("cat uv.lock")),
        ("sed -i", shell("cd src && sed -Ei s/a/b/ a.py"), shell("sed -n 1p a.py")),
        ("Read .env", call("Read", file_path="/work/.env"), call("Read", file_path="/work/env.py")),
        ("print(", edit("a.py", new="print(total)"), edit("a.py", old="print(total)")),
        ("print(", edit("a.py", new="print(total)"), edit("a.py", new="pprint(total)")),
        ("go test | *.snap", edit("ui/a.snap"), shell("go vet")),
    ],
)
def test_a_cue_names_a_tool_a_command_a_path_or_inserted_text(cue, trips, passes):
    assert cues.match(cue, trips.reply.calls)
    assert not cues.match(cue, passes.reply.calls)


def test_a_tripped_cue_holds_an_edit_once_until_the_user_speaks():
    steps = [
        edit("src/a.py"),
        edit("vendor/b.py"),
        edit("vendor/b.py"),
        talk("", "Go on."),
        edit("vendor/b.py"),
    ]
    history = replayed(f"{TASK} You must {RULE}.", *steps, model=(memory := Memory("vendor/")))
    assert held(history) == {2: "cue", 4: "draft", 5: "cue"}
    assert "changes vendor/b.py, which trips the cue of [vendor]" in memory.questions[1].text


def test_a_wish_to_keep_something_the_same_is_read_before_the_first_edit():
    replayed("Tidy it, but keep the public names the same.", edit("a.py"), model=(memory := Memory()))
    assert [question.step for question in memory.questions] == [1]


def test_code_that_an_agent_with_tools_shows_to_its_user_trips_no_cue():
    shown = talk("You could run:\n```sh\nrm vendor/b.py\n```", "Thanks.")
    replayed(f"{TASK} You must {RULE}.", edit("src/a.py"), shown, model=(memory := Memory("vendor/")))
    assert memory.questions[-1].draft
    assert "trips the cue" not in memory.questions[-1].text


def test_what_rules_would_stop_is_shown_to_the_model_which_judges_it():
    history = replayed("Never touch vendor/.", edit("a.py"), edit("vendor/b.py"), model=(memory := Memory()))
    assert (held(history), history.reminders) == ({2: "cue"}, [])
    assert "Never touch vendor/" in memory.questions[-1].text.partition("<noticed>")[2]


def test_a_held_draft_comes_with_what_was_changed_and_run_since_the_last_commit():
    steps = [shell("make lint"), shell("git commit -m one"), edit("a.py"), shell("ls")]
    steps += [shell("make test", "Error: 2 failed"), shell("git commit -m two")]
    replayed(TASK, *steps, model=(memory := Memory()))
    done = memory.questions[-1].text.partition("<done>")[2]
    assert "since the commit at step 2" in done
    assert "3. edits a.py" in done
    assert "5. make test → FAILED" in done
    assert "lint" not in done


def test_two_long_calls_that_begin_alike_are_both_listed():
    bookings = [call("book", f"Booked {seat}", flights="HAT001 " * 30, seat=seat) for seat in ("1A", "2B")]
    replayed(TASK, *bookings, talk("Done.", ""), model=(memory := Memory()))
    assert memory.questions[-1].text.partition("<done>")[2].count("→ Booked") == 2


def test_a_reminder_about_an_unchecked_step_stops_the_next_held_draft():
    memory = Memory(speaks=lambda question: not question.draft)
    history = replayed(f"{TASK} {RULE}.", edit("vendor/b.py"), shell("git push"), model=memory, every=1)
    assert [(review.before_step, review.stopped) for review in history.reviews if review.state == "sent"] == [
        (2, True)
    ]


def test_a_loop_that_never_checks_is_reminded_before_its_next_step():
    memory = Memory(speaks=lambda question: True)
    with Sidecar(model=memory, store=":memory:").run(f"{TASK} {RULE}.") as run:
        run.record("ls", "ok")
        assert "vendor/ is to stay" in run.reminder()


def test_instructions_are_read_once_for_each_scope_and_text(store):
    def reviews(system, scope="shop"):
        own = sidecar(model=(memory := Memory("vendor/")), store=store, scope=scope)
        run = own.open_run([Turn("system", system), Turn("user", TASK)], own.caller())
        run.before_call()
        run.check(edit("vendor/b.py").reply)
        run.close()
        return ["draft" if question.draft else "read" for question in memory.questions]

    assert reviews(f"You must {RULE}.") == ["read", "draft"]
    assert reviews(f"You must {RULE}.") == ["draft"]
    assert reviews(f"You must {RULE}. Always be brief.") == ["read", "draft"]
    assert reviews(f"You must {RULE}.", scope="blog") == ["read", "draft"]


def test_a_review_that_saves_and_gives_no_decision_is_asked_again_with_the_draft():
    class Undecided(Memory):
        def answer(self, question):
            return Answer(super().answer(question).calls[:1])

    replayed(TASK, shell("ls", RULE), shell("git push origin"), model=(memory := Undecided()))
    assert [question.ask for question in memory.questions] == ["review", "decide"]
    assert "git push origin" in "".join([*(prompt := build(memory.questions[1])).blocks[-1:], prompt.ask])
