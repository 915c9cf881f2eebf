"""Add memagent to the Claude Agent SDK, by running Claude Code's hooks inside your process."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from memagent._support.lifecycle import off_loop
from memagent.settings import Options, Settings

from .hosts.claude import Claude
from .hosts.hooks import HookAnswer, Hooks

if TYPE_CHECKING:
    from claude_agent_sdk import HookMatcher

__all__ = ["hooks"]


def hooks(**settings: Unpack[Options]) -> "dict[Any, list[HookMatcher]]":
    """Return the value for `ClaudeAgentOptions(hooks=...)`."""
    from claude_agent_sdk import HookMatcher

    ours = Hooks(Claude(), Settings.load(**settings))
    sidecar, schedule = ours.sidecar, ours.sidecar.services.schedule
    sidecar.require_model("a hook cannot borrow Claude's model")
    sidecar.settings.check_names()

    async def hook(event: Any, _call_id: str | None, _context: object) -> Any:
        folder, deadline = Path(event.get("cwd", "")), sidecar.services.deadline()
        return (await off_loop(lambda: ours.answer(event, folder, deadline), HookAnswer.cancel)).output

    timeout = (schedule.deadline or 2 * sidecar.settings.timeout) + 30
    names = [
        name for name, kind in Claude.events.items() if schedule.checks_drafts or kind in ("prompt", "result")
    ]
    return {name: [HookMatcher(hooks=[hook], timeout=timeout)] for name in names}
