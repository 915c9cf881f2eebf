"""Run the memory agent over a recorded run, step by step, as if it were happening now."""

from collections.abc import Callable
from dataclasses import replace

from .errors import ModelError, StoreError
from .matching.sanitize import Sanitizer
from .memory.history import History, Review
from .memory.in_force import InstructionFile
from .recordings import Recording
from .sidecar import Sidecar

_UNANSWERED_BEFORE_STOP = 3


def replay(sidecar: Sidecar, recording: Recording, on_step: Callable[[], object] = lambda: None) -> History:
    """The recorded agent cannot react, so this shows what would have been said, not what it would change."""
    settings, store = sidecar.settings, sidecar.store
    store.check()
    caller = replace(sidecar.caller(), run_id="", times=recording.times, replayed=True)
    run = sidecar.open_run(
        recording.opening,
        caller,
        label=settings.run_id or recording.name,
        sanitizer=Sanitizer.of(settings.user_turns, recording.user_turns, turns=recording.opening),
        tools=recording.tools,
    )
    unanswered: dict[str, Review] = {}
    answered = False
    first = [file.turn for file in recording.instructions.get(0, ())]
    own = [InstructionFile("", t.text) for t in recording.opening if t.source == "system" and t not in first]
    for number, step in enumerate(recording.steps):
        if number in recording.instructions:
            run.set_instructions([*own, *recording.instructions[number]], recording.folder)
        run.before_call()
        run.check(step.reply)
        if (review := run.last_review) and review.unanswered:
            unanswered[review.id] = review
        elif review:
            answered, unanswered = True, {}
        if len(unanswered) >= _UNANSWERED_BEFORE_STOP:
            break
        run.record(step)
        on_step()
    run.close()
    if len(unanswered) >= _UNANSWERED_BEFORE_STOP or (unanswered and not answered):
        raise ModelError(unanswered.popitem()[1].fault)
    if store.failing or not (history := store.history(run.run.id)):
        raise StoreError(f"the run could not be written to the store {store.location}")
    return history
