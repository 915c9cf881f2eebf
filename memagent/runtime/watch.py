"""Notice, with no memory call, that a draft may conflict with an entry or a rule.

The memory agent then judges the draft.
"""

from ..memory import cues, reasons
from ..memory.actions import calls_of
from ..memory.agent import Question
from ..memory.history import SAID
from ..memory.repeats import LOOK_BACK
from ..memory.schedule import user_spoke
from ..memory.state import Memory, Recalled
from ..models.rules.recall import Recall
from ..models.rules.watch import Watch
from ..run import Draft, Turn
from .messages import InContext
from .recorder import Recorder


class CueWatch:
    """Watches one run's cues, and whatever `rules` would stop. The caller holds the run's lock."""

    def __init__(self, memory: Memory, recorder: Recorder) -> None:
        self._memory, self._recorder = memory, recorder
        self._rules, self._read_from = Watch(), (recorder.erasure_version, memory.run.opening)
        # This holds each sentence that has been noticed, with the number of steps at that time.
        self._judged: dict[str, int] = {}

    def why_passes(self, draft: Draft, in_context: InContext) -> str:
        """Say why a draft needs no check, or "" if it trips a cue in a way that is still to be judged."""
        memory, steps = self._memory, self._memory.run.steps
        snapshot = memory.snapshot(len(steps), reads=False)
        noticed = self._notice(memory.question(snapshot, Recalled(), in_context, draft, as_text=False))
        new = [
            recall.sentence
            for recall in noticed
            if not recall.said_at
            and (recall.sentence not in self._judged or user_spoke(steps[self._judged[recall.sentence] :]))
        ]
        self._judged |= dict.fromkeys(new, len(steps))
        if new or not noticed:
            return "" if new else reasons.REVERSIBLE
        if said_at := max(recall.said_at for recall in noticed):
            return f"{SAID} at step {said_at}"
        return f"the same cue was checked at step {self._judged[noticed[0].sentence] + 1}"

    def noticed(self, question: Question) -> list[str]:
        """Return a sentence for each objection that code has to the question's draft."""
        return [recall.sentence for recall in self._notice(question) if not recall.said_at]

    def _notice(self, question: Question) -> list[Recall]:
        # Start afresh after an erasure, so that erased words are not kept here, and after an instruction file
        # has changed, so that it is read again.
        if self._read_from != (now := (self._recorder.erasure_version, self._memory.run.opening)):
            self._rules, self._read_from, self._judged = Watch(), now, {}
        reply = question.draft.turn if question.draft else Turn("agent", "")
        # For an agent that has tools, code in a reply's text is only shown to the user, so it trips no cue.
        recent = self._memory.run.steps[-LOOK_BACK:]
        has_tools = question.evidence.tools or any(step.reply.calls for step in recent)
        calls = reply.calls if has_tools else calls_of(reply)
        tripped = [
            f"This draft {what}, which trips the cue of [{entry.name}]: {entry.content}"
            for entry in self._memory.index.cued(question.bank)
            if entry.source != "inferred" and (what := cues.match(entry.cue, calls))
        ]
        return [*map(Recall, tripped), *self._rules.objections(question)]
