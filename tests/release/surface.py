"""Describe all that is public. `python surface.py > NAME.json` at a release records it for later ones."""

import importlib
import inspect
import json

import typer.main

from memagent.cli import app
from memagent.settings import Options

CORE = """
    memagent:with_memory memagent:wrap memagent:skip
    memagent:Sidecar memagent:Sidecar.run
    memagent:RunHandle.reminder memagent:RunHandle.areminder memagent:RunHandle.record
    memagent:RunHandle.__enter__ memagent:RunHandle.__aenter__
    memagent:Store memagent:Store.scopes memagent:Store.entries memagent:Store.search memagent:Store.history
    memagent:Store.export memagent:Store.import_ memagent:Store.forget memagent:Store.erase_run
    memagent:Store.erase_scope memagent:Store.prune
    memagent:MemagentError memagent:SettingsError memagent:StoreError memagent.errors:RecordingError
    memagent.evaluation:Task memagent.viewer:page memagent.records:History memagent.prompts:__name__
    memagent.recordings:read memagent.recordings:scan memagent.recordings:Recording
    memagent.recordings:Skipped memagent.adapters.claude:hooks
    memagent:RunHandle.check memagent:RunHandle.acheck memagent:Store.set
    memagent:MemoryAgent.answer memagent:Question.step memagent:Question.text memagent:Question.new_turns
    memagent:Question.entries memagent:Answer memagent:ToolCall memagent:Preset
    memagent:Trigger.due memagent:Trigger.checks memagent:Policy.__call__ memagent:guard memagent:Reminder
    memagent:Withheld memagent.testing:ScriptedMemory memagent.testing:reminders_in
""".split()  # noqa: SIM905
HARNESSES = """
    memagent.adapters.langchain:MemoryMiddleware memagent.adapters.openai_agents:MemoryFilter
    memagent.adapters.openai_agents:MemoryFilter.on_llm_end memagent.adapters.pydantic_ai:MemoryCapability
    memagent.adapters.smolagents:MemoryModel memagent.adapters.harbor:MemoryTerminus2
    memagent.adapters.mini_swe_agent:MemoryModel memagent.adapters.openai_agents:MemoryModel
""".split()  # noqa: SIM905


def parameters(path):
    """Each as its name, its kind, and whether a call must give it."""
    module, _, names = path.partition(":")
    found = importlib.import_module(module)
    for name in names.split("."):
        found = getattr(found, name)
    if not callable(found) or (inspect.isclass(found) and issubclass(found, Exception)):
        return []
    return [
        [p.name, p.kind.name, p.default is p.empty and not p.kind.name.startswith("VAR_")]
        for p in inspect.signature(found).parameters.values()
    ]


def commands(command=None, name="memagent"):
    """The flags and arguments of each command, and whether a call must give them."""
    command = command or typer.main.get_command(app)
    found = {name: {flag: p.required for p in command.params for flag in (*p.opts, *p.secondary_opts)}}
    for word, below in getattr(command, "commands", {}).items():
        found |= commands(below, f"{name} {word}")
    return found


if __name__ == "__main__":
    python = {path: parameters(path) for path in (*CORE, *HARNESSES)}
    parts = {"settings": dict.fromkeys(Options.__annotations__), "python": python, "commands": commands()}
    lines = {part: [f"  {json.dumps({k: v})[1:-1]}" for k, v in parts[part].items()] for part in parts}
    print("{" + ",\n".join(f'"{part}": {{\n' + ",\n".join(lines[part]) + "\n}" for part in lines) + "}")
