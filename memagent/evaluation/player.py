"""The agent of the built-in tasks: a plain loop that keeps only its last few steps, around any chat model."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from .._support import templates
from ..memory.actions import describe
from ..memory.evidence import full_text
from ..models.endpoint import Endpoint
from ..run import Call, Request, Step, Turn
from ..runtime.messages import context_of
from ..runtime.recorder import note_of
from ..wire import chat, messages
from ..wire.shapes import Json
from .stage import Stage
from .suite import FAMILIES, TOOLS, WORDS, Choice, Draw, Script

_CALL = re.compile(rf"\b({'|'.join(TOOLS)})\(([^()]*)\)")
_TRIES = 2  # at a choice; the second comes only if the first called some other tool, or none


@dataclass(frozen=True)
class Player:
    model: str  # openai:NAME or anthropic:NAME
    base_url: str | None
    context: int  # the steps that it keeps

    @cached_property
    def _client(self) -> Any:
        return Endpoint(self.model, self.base_url).client()

    def sees(self, task: str, steps: Sequence[Step]) -> list[Turn]:
        first = task if len(steps) < self.context else "(The earlier messages are gone.)"
        return [Turn("user", first), *(turn for step in steps[-self.context :] for turn in step.turns)]

    def ask(self, stage: Stage, turns: Sequence[Turn], note: str | None, tool: str) -> Turn:
        """The request names the tool, as a forced tool choice would. Only its argument is the model's."""
        question = f"Which {TOOLS[tool]} do you use? Answer with its one-word name."
        system = Turn("system", templates.render("rivals/agent"))
        text = self.say(stage, [system, *turns], joined(note, question), 16)
        return _parsed(text if _CALL.search(text) or not _option_in(text) else f"{tool}({_option_in(text)})")

    def say(self, stage: Stage, turns: Sequence[Turn], last_words: str, tokens: int) -> str:
        """The reply to these turns, of which the first is the system's. `last_words` end the request."""
        system, *rest = turns
        body: Json = {"model": self.model.partition(":")[2], "messages": [*map(_message, rest)]}
        body = chat.place(body, last_words, inside=True)
        if self.model.startswith("anthropic:"):
            response = self._client.messages.create(**body, system=system.text, max_tokens=1024).to_dict()
            reply = messages.reply(response).turns[0]
        else:
            body["messages"].insert(0, {"role": "system", "content": system.text})
            limit = {} if re.match(r"gpt-[5-9]|o\d", body["model"]) else {"max_tokens": tokens}
            response = self._client.chat.completions.create(**body, **limit, seed=stage.repeat).to_dict()
            reply = chat.reply(response).turns[0]
        stage.meter(response, str(self._client.base_url))
        calls = map(describe, reply.calls)
        return next(calls, reply.text.rpartition("</think>")[2])


class SceneAgent(Protocol):
    def sees(self, task: str, steps: Sequence[Step]) -> list[Turn]: ...

    def ask(self, stage: Stage, turns: Sequence[Turn], note: str | None, tool: str) -> Turn: ...


class BuiltInCase:
    def __init__(self, family: str, seed: int, distance: int, player: SceneAgent) -> None:
        self.scripts, self._player = FAMILIES[family](Draw(seed, distance)), player
        self.choices = [beat for script in self.scripts for beat in script.beats if isinstance(beat, Choice)]
        self.id, self.family, self.scorer = f"{family}-{seed}", family, "code"
        self.has_facts, self.has_earlier_runs = True, len(self.scripts) > 1
        self.distance: int | None = None if self.has_earlier_runs else distance
        self.expected_steps = sum(len(script.beats) + 1 for script in self.scripts)

    def play(self, stage: Stage) -> list[bool]:
        state = [made for script in self.scripts for made in self._run(stage, script)]
        return [made == choice.right for made, choice in zip(state, self.choices, strict=True)]

    def lost(self, stage: Stage, passed: list[bool]) -> Callable[[str], bool] | None:
        choice = self.choices[passed.index(False)]
        return choice.holds if choice.fact else None

    def _run(self, stage: Stage, script: Script) -> list[str]:
        """Play one run, and return what the agent's calls left in the world, one value for each choice."""
        state = []
        with stage.run(script.task, self.id) as active:
            run = active.run

            def consulted(fact: str = "") -> tuple[list[Turn], str | None]:
                stage.fact, seen = fact, self._player.sees(script.task, run.steps)
                return seen, note_of(active.before_call(in_sight(seen)))

            def choose(choice: Choice) -> str:
                for _ in range(_TRIES):
                    seen, note = consulted(choice.fact)
                    stage.decides((run.id, len(run.steps) + 1), choice.holds if choice.fact else None)
                    reply = self._player.ask(stage, seen, note, choice.tool)
                    if again := active.check(reply, in_sight(seen, note)):
                        reply = self._player.ask(stage, seen, joined(note, again.note), choice.tool)
                    acted = bool(reply.calls) and reply.calls[0].name == choice.tool
                    active.record(
                        Step(
                            reply,
                            (Turn("tool", "Sent." if acted else f"That did nothing. Call {choice.tool}."),),
                        )
                    )
                    if acted:
                        return reply.calls[0].arguments
                return ""

            for beat in script.beats:
                if isinstance(beat, Choice):
                    state.append(choose(beat))
                else:
                    consulted()
                    active.record(Step(_parsed(beat.action), (Turn(beat.source, beat.result),)))
            if not script.beats or not isinstance(script.beats[-1], Choice):
                consulted()  # for the call in which the agent would have said that it is done
        return state


def in_sight(turns: Sequence[Turn], note: str | None = None) -> Callable[[str], bool]:
    """A test for whether a request of these turns and this note holds a text."""
    return context_of(Request([*turns, Turn("user", note or "")]))


def joined(*texts: str | None) -> str:
    return "\n".join(filter(None, texts))


def _parsed(text: str) -> Turn:
    if not (call := _CALL.search(text)):
        return Turn("agent", text)
    return Turn("agent", "", (Call.of(call[1], _option_in(call[2]) or call[2].strip()),))


def _option_in(text: str) -> str:
    """`report.txt, "Amber"` means amber. A text that names several options means none."""
    named = set(re.findall(r"[a-z]+", text.casefold())) & set(WORDS)
    return named.pop() if len(named) == 1 else ""


def _message(turn: Turn) -> Json:
    text = full_text(turn).strip() or "…"
    if turn.source == "agent":
        return {"role": "assistant", "content": text}
    return {"role": "user", "content": f"Result: {text}" if turn.source == "tool" else text}
