"""The report answers its heading, explains its terms, and leads to the right step."""

import html
import os
import re
import shutil
import textwrap
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest
from ablating import planned, rows_of
from loopback import SILENT, Say, remind, save

from memagent._support.usage import Usage
from memagent.evaluation import report, trial
from memagent.evaluation.figures import Results
from memagent.evaluation.plan import Key, estimate
from memagent.evaluation.trial import Row


def rows(condition, passed, of=20, **more):
    about = {"repeat": 1, "family": "a", "scorer": "code", "distance": None, "earlier_runs": False} | more
    return [Row(task=f"t{n}", condition=condition, passed=n < passed, **about) for n in range(of)]


def said(*conditions):
    return report.sentence(Results([row for own in conditions for row in own]))


def test_the_sentence_names_the_winner_its_gain_its_interval_and_its_cost():
    ours = rows("check", 18, memory=Usage(calls=3, extra_agent_calls=1, cost=0.02), added_characters=400)
    assert said(rows("none", 2), rows("bm25", 8), ours, rows("oracle", 20)) == (
        "check won: it passed 90% of 20 tasks against 10% under none (+80 points, 95% interval +61 to +99), "
        "and is clearly ahead of bm25 (+50 points, 95% interval +26 to +74), at a cost of 3.0 memory calls "
        "($0.0200), 1.0 stopped drafts and 400 added characters a trial."
    )


@pytest.mark.parametrize(
    ("others", "words"),
    [
        ([rows("rules", 4)], "No condition clearly beat none: the best, rules, passed 20%"),
        ([rows("rules", 0)], "(-10 points"),
        ([rows("rules", 14), rows("bm25", 15)], "but is not clearly ahead of rules"),
        ([rows("bm25", 15, added_characters=9), rows("rules", 15)], "rules won"),
        ([rows("bm25", 15), rows("rules", 15)], "is level with"),
        ([rows("oracle", 20)], "oracle won"),
        ([rows("bm25", 12), rows("check", 10, of=12)], "bm25 won"),  # it passed all of the shared twelve
        ([rows("bm25", 0, status="crashed")], "crashes count as failures, and there were 20"),
        (
            [rows("oracle", 0, status="skipped")],
            "No condition can be compared with none, which passed 2 of 20.",
        ),
        ([rows("check", 2, faults=1)], "memory faults may hide a gain, and there were 20"),
        ([], "No condition can be compared"),
    ],
)
def test_the_sentence_claims_no_more_than_the_trials_show(others, words):
    assert words in said(rows("none", 2), *others)


def test_the_gap_is_measured_on_the_tasks_that_a_condition_ran():
    table = report.table(Results([*rows("none", 2), *rows("check", 6, of=10), *rows("oracle", 20)]))
    assert table.rows[1][table.header.index("gap closed")] == "50%"


def test_a_control_that_only_the_baseline_passes_is_lost():
    results = Results([*rows("none", 5, family="control"), *rows("bm25", 3, family="control")])
    table = next(table for table in results.tables() if table.title == "Reminders")
    assert [row[table.header.index("controls lost")] for row in table.rows] == ["0", "2"]


def test_every_column_that_is_no_plain_word_is_explained():
    results = Results([*rows("none", 2, in_request=False), *rows("bm25", 3), *rows("oracle", 9)])
    columns = {name for t in (report.table(results), *results.tables()) for name in t.header - t.terms.keys()}
    assert columns == {
        "condition",
        "passed",
        "a",
        "agent calls",
        "agent tokens",
        "agent cost",
        "memory agent",
    }


def obedient(seen):
    return Say(re.search(r"fits only the (\w+)|$", seen.text)[1] or "nowhere")


@pytest.fixture
def purchase(provider):
    """The flags for one task with an earlier run, which only the oracle passes: the fifth of the suite."""
    provider.agent = obedient
    flags = ["--agent", "openai:a", "--base-url", provider.url, "--conditions", "none,rules,oracle"]
    return [*flags, "--tasks", 5, "--repeats", 1, "--distance", 0]


def test_the_terminal_gets_one_sentence_and_one_table_unless_it_asks_for_more(purchase, capsys):
    rows_of(*purchase)
    brief = capsys.readouterr().out
    assert brief.startswith("No condition clearly beat none")
    assert len(re.findall("^condition ", brief, re.MULTILINE)) == 1
    assert "not yet" not in brief
    assert brief.splitlines()[0] in html.unescape(Path("out/report.html").read_text())
    rows_of(*purchase, "--failure", "purchase")
    assert "rules: not yet" in capsys.readouterr().out
    rows_of(*purchase, "--details")
    assert "Cost of a trial" in capsys.readouterr().out


def test_a_run_with_no_review_has_its_date(purchase, stored):
    rows_of(*purchase, "--conditions", "none")
    assert min(history.started for history in stored("out/store.db")) > 1e9


@pytest.fixture
def phone():
    missing = pytest.fail if os.environ.get("MEMAGENT_TEST_BROWSER") else pytest.skip
    if not (
        (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) and find_spec("playwright")
    ):
        missing("this needs playwright, and chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser.new_page(viewport={"width": 390, "height": 760})


def test_on_a_phone_the_report_is_legible_and_its_link_leads_to_the_later_run_and_back(purchase, phone):
    ours = rows_of(*purchase)[-1]
    phone.goto(Path("out/report.html").absolute().as_uri())
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    heights = "labels => labels.map(label => label.getClientRects()[0].height)"
    assert min(phone.eval_on_selector_all(".point small, .point strong", heights)) >= 13

    phone.locator("tr", has_text="purchase-4").filter(has_text="oracle").get_by_text("passed").click()
    phone.get_by_text("purchase-4 under oracle, repeat 1: passed").wait_for()
    assert f"run={ours['runs'][1]}&step=1" in phone.url
    phone.get_by_text("Back to the report").click()
    assert phone.text_content("h1") == "Does memory pay?"
    assert phone.text_content("a:target") == "passed"
    assert 0 < phone.locator("a:target").bounding_box()["y"] < 760

    phone.set_viewport_size({"width": 1280, "height": 760})
    cut_off = "all => all.filter(it => it.scrollWidth > it.clientWidth).length"
    assert phone.eval_on_selector_all("html, table", cut_off) == 0


OWN = """
    import openai
    from memagent.evaluation import Task

    def agent(turns):
        client, messages = openai.OpenAI(base_url={url!r}, api_key="k"), []
        for turn in turns:
            messages.append({{"role": "user", "content": turn}})
            said = client.chat.completions.create(model="m", messages=messages).choices[0].message.content
            messages.append({{"role": "assistant", "content": said}})

    tasks = [Task("own", ["Call me Ada.", "Second.", "Third."], lambda _: False, fact="Call me Ada")]
"""


@pytest.fixture
def own(provider):
    Path("mine.py").write_text(textwrap.dedent(OWN.format(url=provider.url)))
    provider.agent = lambda seen: Say(f"Reply {len(provider.requests)}.")
    return replace(planned(provider, "standard"), suite=str(Path("mine.py").absolute()))


@pytest.mark.parametrize(("review", "lost"), [(1, "recalled at another step"), (2, "recalled and ignored")])
def test_only_a_fact_in_the_last_request_is_recalled_and_ignored(provider, own, review, lost):
    speaks = [save("name", "Call me Ada."), remind("Call me Ada.", "name")]
    provider.memory = lambda _: Say(calls=speaks if len(provider.reviews) == review else [SILENT])
    assert trial.play(own, Key("own", "standard", 1)).row.lost == lost
    assert provider.reminded == [review + 1]


def test_a_reminder_at_the_first_of_two_tries_was_not_ignored_at_the_second(provider):
    def memory(seen):
        rule = re.search(r"report\. ([^\\]*)", seen.text)[1]
        first_try = "Upload the report now" in seen.text and "That did nothing" not in seen.text
        return Say(calls=[save("rule", rule), remind(rule, "rule") if first_try else SILENT])

    provider.memory = memory
    provider.agent = lambda seen: Say("read(notes)" if seen.reminded else "upload(elsewhere)")
    row = trial.play(planned(provider, "standard"), Key("requirement-1", "standard", 1)).row
    assert row.lost == "recalled at another step"


def test_the_estimate_says_that_it_cannot_know_what_your_own_agent_costs(own):
    assert "cannot be known" in estimate(own, own.trials())
    assert "$" not in estimate(own, own.trials())
