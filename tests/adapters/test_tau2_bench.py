"""Real retail tasks, graded by τ²-bench. All models are scripted, so this proves only the plumbing."""

import json
import os
import re
from pathlib import Path

import pytest
from ablating import ablate, shipped
from loopback import TAG, Provider, Say, remind, save

from memagent import SettingsError

CHECKOUT = os.environ.get("MEMAGENT_TEST_TAU2")
pytestmark = pytest.mark.skipif(not CHECKOUT, reason="point MEMAGENT_TEST_TAU2 at a checkout of τ²-bench")

PLAN = shipped("tau2-sonnet").replace('["airline", "retail", "telecom"]', '["retail"]')
JUDGED = "retail-2"


class Shop:
    """τ²-bench's other two models, on a server of their own, and an agent that knows the answers."""

    def __init__(self):
        self.tasks = json.loads(Path(CHECKOUT, "data/tau2/domains/retail/tasks.json").read_bytes())
        self.verdict = True  # None for a reply that holds none
        self.users, self.judges = [], []

    def other(self, seen):
        prompt = seen.body["messages"][0]["content"]
        if "expected outcomes" in prompt:
            self.judges.append(seen)
            result = {"expectedOutcome": "", "reasoning": "", "metExpectation": self.verdict}
            return Say(json.dumps({} if self.verdict is None else {"results": [result]}))
        self.users.append(seen)
        if "All done" in seen.text:
            return Say("###STOP###")
        reasons = [task["user_scenario"]["instructions"]["reason_for_call"] for task in self.tasks]
        number = next(n for n, reason in enumerate(reasons) if reason in prompt)
        return Say(f"Please be quick with case {number}.")

    def reference_agent(self, seen):
        actions = self.tasks[int(re.search(r"with case (\d+)", seen.text)[1])]["evaluation_criteria"][
            "actions"
        ]
        done = len(re.findall(r'"role": "tool"|"type": "tool_result"', seen.text))
        return (
            Say(calls=[(a["name"], a["arguments"]) for a in actions[done : done + 1]])
            if actions[done:]
            else Say("All done.")
        )


@pytest.fixture
def shop(provider, monkeypatch):
    shop, server = Shop(), Provider()
    server.agent, provider.agent = shop.other, shop.reference_agent
    provider.memory = lambda _: Say(
        calls=[save("haste", "Please be quick"), remind("They are in a hurry.", "haste")]
    )
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "key-0123456789")
    yield shop
    server.close()


def run(provider, *flags, api="anthropic"):
    models = ["--agent", f"{api}:claude-sonnet-4-5", "--model", f"{api}:memory"]
    url = provider.root if api == "anthropic" else provider.url
    return ablate(PLAN, "--checkout", CHECKOUT, *models, "--base-url", url, "--tasks", 3, *flags)


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_the_reference_actions_pass_with_and_without_memory_and_only_the_agent_is_reminded(
    provider, shop, capsys, api
):
    rows = run(provider, api=api)
    assert len(rows) == 6
    for (task, condition), row in rows.items():
        criteria = shop.tasks[int(task.removeprefix("retail-"))]["evaluation_criteria"]
        assert (row["passed"], row["error"], row["faults"], len(row["runs"])) == (True, "", 0, 1)
        assert (row["reminders"] > 0) == (condition == "paper")
        assert row["agent_calls"] == len(criteria["actions"]) + 1
        assert row["scorer"] == ("judge" if task == JUDGED else "code")
    assert len(provider.reminded) == sum(row["reminders"] for row in rows.values())
    assert (len(shop.users), len(shop.judges)) == (12, 2)
    assert not any(seen.reminded for seen in shop.users + shop.judges)

    (question,) = shop.tasks[2]["evaluation_criteria"]["nl_assertions"]
    hidden = [question, shop.tasks[2]["user_scenario"]["instructions"]["known_info"]]
    assert all(any(text in seen.text for seen in shop.users + shop.judges) for text in hidden)
    assert not any(text in seen.text for seen in provider.requests + provider.reviews for text in hidden)

    kept = [file.read_text() for file in Path("out/benchmark").glob("*/simulation.json")]
    assert [json.loads(text)["reward_info"]["reward"] for text in kept] == [1] * 6
    assert not any(TAG in text for text in kept)
    shown = capsys.readouterr().out
    assert re.search(r"paper +this run +3 +100.0% +100.0% *\n *paper +the paper +278 +78.0% +58.8%", shown)


def test_an_agent_that_does_nothing_fails(provider, shop):
    provider.agent = lambda _: Say("All done.")
    assert [(row["passed"], row["status"]) for row in run(provider).values()] == [(False, "done")] * 6


@pytest.mark.parametrize(
    ("verdict", "status", "error"),
    [(False, "done", ""), (None, "crashed", "the judge answered 0 of 1 question")],
)
def test_a_judge_that_says_no_or_nothing_gives_no_pass(provider, shop, verdict, status, error):
    shop.verdict = verdict
    row = run(provider, "--conditions", "none")[JUDGED, "none"]
    assert (row["passed"], row["status"], row["error"]) == (False, status, error)


@pytest.mark.parametrize(
    ("unset", "who"), [(["API_KEY", "BASE_URL"], "simulated user"), (["API_KEY"], "judge")]
)
def test_a_missing_key_is_reported_before_anything_is_spent(provider, shop, monkeypatch, unset, who):
    for name in unset:
        monkeypatch.delenv(f"OPENAI_{name}")
    with pytest.raises(SettingsError, match=f"{who}, .* needs a key: set OPENAI_API_KEY"):
        run(provider)
    assert (provider.requests, Path("out").exists()) == ([], False)


def test_missing_data_is_reported_in_one_line(cli):
    Path("partial/data/tau2/domains/retail").mkdir(parents=True)
    for part in ("src", "data/tau2/domains/retail/tasks.json", "data/tau2/domains/retail/split_tasks.json"):
        Path("partial", part).symlink_to(Path(CHECKOUT, part))
    Path("plan.toml").write_text(PLAN, encoding="utf-8")
    done = cli("ablate", "--plan", "plan.toml", "--checkout", "partial", "--out", "out")
    assert done.returncode == 1
    assert re.fullmatch(r"memagent: τ²-bench's retail data is incomplete: .*db\.json\n", done.stderr)
