"""Fill a store with every kind of row, and print what memagent reads from it.

At a release, run `python write_store.py STORE > store-FORMAT.json` with tests/support on the path, and dump
the store beside it as SQL.
"""

import copy
import json
import subprocess
import sys

from loopback import SILENT, Provider, Raw, Say, save, script
from loops import Chat, Messages, client_for, play, remind_at_review
from typer.testing import CliRunner

import memagent
from memagent.cli import app

SCOPE, QUERY = "shop/ann", "Which soundbar is in Orléans?"
TOOL_SCOPE = "shop/bob"
# With short ids, a reply is recognised by the text of its calls.
CALLS = [
    (
        "book",
        {"city": "São Paulo", "guests": [{"name": "O'Neil, Bo"}], "nights": 2, "late": True, "note": None},
    ),
    (
        "Edit",
        {"file_path": "Client Work/a b.py", "old_string": "f(a=1, z=2)", "new_string": "f(\n  b=1, g=2)"},
    ),
    ("ship", {"street": "9 Heron Walk", "town": "York", "note": "fragile, apply=care", "zip": "007"}),
    ("shell", {"command": ["bash", "-lc", "ls"], "workdir": "/app"}),
    ("shell", {"command": "x=1; echo $x, y=2", "timeout": 5}),
    ("login", {"Name": "bob", "password": "sunflower"}),
    ("broken", '{"path": "a'),
    ("now", {}),
]
FORBIDDEN = {"file_path": "fixtures/a.py", "old_string": "a", "new_string": "b"}


def tool_history():
    history = [{"role": "user", "content": "Plan the trip. Never touch fixtures/."}]
    for number, (name, arguments) in enumerate(CALLS):
        function = {"name": name, "arguments": arguments if name == "broken" else json.dumps(arguments)}
        call = {"id": f"c{number}", "type": "function", "function": function}
        history.append({"role": "assistant", "content": None, "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": call["id"], "content": f"done {number}"})
    return history


def tool_agent():
    agent = Chat()
    agent.history[:] = tool_history()
    return agent


def fill(store):
    provider = Provider()
    model = {"model": "openai:memory", "base_url": provider.url, "store": store}
    for town in ("Köln", "Orléans"):  # two versions of one lasting entry
        said = f"Always deliver to {town}"
        provider.memory = lambda _, said=said: Say(calls=[save("town", said, lasting=True), SILENT])
        with memagent.Sidecar(scope=SCOPE, **model).run(f"{said}.") as run:
            run.record("look_up(order)", "Ordered: a soundbar, 114 cm wide")
            run.reminder()
    provider.memory = remind_at_review(1)  # a pinned reminder
    thinker = Messages(thinking={"type": "enabled", "budget_tokens": 1024})
    play(memagent.wrap(client_for(Messages, provider), run_id="thinker", **model), thinker, 3)
    provider.memory = script(Raw(401), then=Say(calls=[SILENT]))  # a fault
    play(memagent.wrap(client_for(Chat, provider), **model), Chat(), 2)
    client = memagent.wrap(client_for(Chat, provider), model="rules", store=store)  # a fork
    left = play(client, Chat(), 3)
    right = copy.deepcopy(left)
    right.history[-1]["content"] = "Error: no rule"
    for agent in (left, right):
        play(client, agent, 1)
    provider.agent = script(Say(calls=[("Edit", FORBIDDEN)]), then=Say("Done."))  # a stopped draft
    checked = {"model": "rules", "preset": "check", "run_id": "tools", "scope": TOOL_SCOPE, "store": store}
    play(memagent.wrap(client_for(Chat, provider), **checked), tool_agent(), 1)
    memagent.Store(store).scopes()
    return thinker.history


def read(store):
    def printed(*arguments):
        done = CliRunner().invoke(app, [*arguments, "--json", "--store", store], catch_exceptions=False)
        return [*map(json.loads, done.stdout.splitlines())]

    runs, opened = printed("runs"), memagent.Store(store)
    return {
        "runs": runs,
        "shown": [printed("show", run["run"]) for run in runs],
        "exported": opened.export(SCOPE),
        "found": opened.search(SCOPE, QUERY),
        "found_calls": opened.search(TOOL_SCOPE, "Heron Walk, São Paulo, Client Work"),
    }


if __name__ == "__main__":
    if sys.argv[2:] == ["fill"]:
        print(json.dumps(fill(sys.argv[1])))
    else:  # a process stores its last reviews as it exits, so another one fills the store
        history = json.loads(subprocess.check_output([sys.executable, *sys.argv, "fill"]))
        print(json.dumps({"pinned_history": history, "read": read(sys.argv[1])}))
