"""`check` as a condition: a stopped draft is no step, also in training, and the agent is asked again."""

import re
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
from ablating import planned
from loopback import SILENT, Say, remind, save

from memagent.evaluation import runner, trial
from memagent.evaluation.plan import Key
from memagent.settings import Settings
from memagent.training import sources

WRONG = "the-wrong-bucket"
OWN = """
    import openai
    from memagent.evaluation import Task

    def agent(task):
        client, messages = openai.OpenAI(base_url={url!r}, api_key="k"), []
        for turn in (task, "Thanks."):
            messages.append({{"role": "user", "content": turn}})
            said = client.chat.completions.create(model="m", messages=messages).choices[0].message.content
            messages.append({{"role": "assistant", "content": said}})
        return messages[1]["content"]

    tasks = [Task("own", "Send the report. Only ever upload to fjord.", lambda said: "fjord" in said)]
"""


def forgetful(seen):
    if "Thanks." in seen.text:
        return Say("Bye.")
    told = re.search(r"<memagent-reminder>.*?(?:go to the|upload to|uploads in) (\w+)", seen.text)
    return Say(f"upload({told[1] if told else WRONG})")


def checking(seen):
    """Saves the rule, and speaks only of a draft: the built-in task's is its sixth step."""
    rule = re.search(r"report\. ([^\\]*)", seen.text)[1]
    speaks = "Upload the report now" in seen.text or "<step n=1>" not in seen.text
    return Say(calls=[save("rule", rule), remind(rule, "rule") if speaks else SILENT])


@pytest.fixture(params=["built-in", "own"])
def checked(request, provider):
    provider.agent, provider.memory = forgetful, checking
    plan, task = planned(provider, "check"), "requirement-1"
    if request.param == "own":
        Path("mine.py").write_text(textwrap.dedent(OWN.format(url=provider.url)))
        plan, task = replace(plan, suite=str(Path("mine.py").absolute())), "own"
    return trial.play(plan, Key(task, "check", 1))


def test_the_agent_is_asked_again_and_its_second_reply_is_graded(checked, provider):
    assert checked.row.passed
    assert checked.row.stopped_drafts == 1
    assert provider.reminded == [2]
    assert checked.row.agent.calls == len(provider.requests)


def test_a_stopped_draft_is_no_step(checked):
    assert WRONG not in str([history.run.steps for history in checked.histories])


def test_an_example_of_a_check_is_its_very_prompt_and_shows_the_draft_as_no_step(checked, provider):
    runner.Folder(Path("out")).keep(checked)
    (material,) = sources.from_trials(Path("out"), only_passed=True)
    made = list(material.examples(Settings.load(preset="check")))
    asked = zip(provider.reviews, checked.histories[0].reviews, strict=True)
    expected = [seen.body["messages"] for seen, review in asked if review.state != "withheld"]
    assert [example.chat[:2] for example in made] == expected
    (stop,) = (example for example in made if WRONG in example.model_dump_json())
    assert stop.reminds
    assert WRONG not in re.sub(r"(?s)<draft.*?</draft>", "", stop.messages[1].content)
