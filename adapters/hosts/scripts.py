"""Tell which of Codex's scripts a call belongs to. Its hooks tell of each call, but not of the script."""

from dataclasses import replace

from memagent.recordings.codex_scripts import ExecScript
from memagent.run import Call


class RunningScripts:
    """The scripts that the transcript has shown, and whose output it has not yet shown."""

    def __init__(self) -> None:
        self._started: dict[ExecScript, int] = {}  # how many calls each script has started
        self.ids: dict[str, str] = {}  # our id for each call of a script, by the id that Codex gave it

    @property
    def expect_more_calls(self) -> bool:
        return any(
            script.may_repeat or count < len(script.written) for script, count in self._started.items()
        )

    def start(self, script: ExecScript) -> None:
        self._started[script] = 0

    def adopt(self, call: Call) -> Call | None:
        """Return the call as one of a running script's, or None if no script can have made it.

        Its id becomes the script's with a number, so that a stored step tells which script it came from.
        """
        if call.id not in self.ids and self._started:
            unfinished = (script for script, count in self._started.items() if count < len(script.written))
            script = next(unfinished, next(reversed(self._started)))
            self.ids[call.id] = f"{script.call.id}/{self._started[script]}"
            self._started[script] += 1
        return replace(call, id=self.ids[call.id]) if call.id in self.ids else None

    def end(self, call_id: str) -> tuple[ExecScript, int] | None:
        """If `call_id` is a running script's, return that script and the number of calls that it started."""
        script = next((script for script in self._started if script.call.id == call_id), None)
        return script and (script, self._started.pop(script))

    def abandon(self) -> None:
        self._started.clear()
