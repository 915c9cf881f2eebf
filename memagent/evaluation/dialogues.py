"""Dialogues in the Schema-Guided Dialogue format, as scenes: the system's side is the agent.

A task is an argument that was said earlier, at the turn where the system first needs it: when it calls a
service, or reads a transaction's arguments back to the user.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from .._support.faults import first_problem
from .._support.text import counted, digest
from ..errors import RecordingError, SettingsError
from ..memory.evidence import full_text
from ..recordings.decoding import read_records
from ..run import Step
from .hard import Split
from .player import joined
from .scene import Decision, Scene, called, names, spoken
from .stage import CONTROL

TUNING_DIALOGUES = 200  # the first ones; all others are for reporting
LEAST_DISTANCE = 3  # steps with no mention of the value: six turns, if none of them calls a service

_SHARES = {"search": 2, "transaction": 2, CONTROL: 1}
_SHORTEST_VALUE = 3  # characters; a count such as 2 turns up by chance
_SYSTEM = "You are a virtual assistant, and call services for the user."


class _Action(BaseModel):
    act: str
    slot: str
    values: list[str]
    canonical_values: list[str] = []


class _SlotSpan(BaseModel):
    slot: str


class _ServiceCall(BaseModel):
    method: str
    parameters: dict[str, str]


class _State(BaseModel):
    active_intent: str


class _Frame(BaseModel):
    service: str
    actions: list[_Action]
    slots: list[_SlotSpan]
    state: _State | None = None
    service_call: _ServiceCall | None = None
    service_results: list[dict[str, str]] = []


class _DialogueTurn(BaseModel):
    speaker: Literal["USER", "SYSTEM"]
    utterance: str
    frames: list[_Frame]


class _Dialogue(BaseModel):
    id: str = Field(validation_alias=AliasChoices("dialogue_id", "id"))
    turns: list[_DialogueTurn] = Field(min_length=1)


class _Described(BaseModel):
    name: str
    description: str = ""
    is_transactional: bool = False


class _ServiceSchema(BaseModel):
    service_name: str
    slots: list[_Described]
    intents: list[_Described]


_Schema = dict[tuple[str, str], _Described]  # by service, and by slot or intent


class _Need(NamedTuple):
    """A call whose arguments the system needs after that many steps."""

    steps: int
    service: str
    call: _ServiceCall
    confirms: bool


def scenes(path: Path, split: Split | None) -> list[Scene]:
    """At most one for each dialogue, so that tasks are independent. Any first few are a fair sample."""
    schema, read = _schema(path), chain.from_iterable(map(_dialogues_in, files_of(path)))
    bounds = {None: (None,), "tuning": (TUNING_DIALOGUES,), "reporting": (TUNING_DIALOGUES, None)}[split]
    offers = {dialogue.id: _offers(dialogue, schema) for dialogue in islice(read, *bounds)}
    found: list[Scene] = []
    taken: Counter[str] = Counter()
    for _, offered in sorted(offers.items(), key=lambda pair: digest(pair[0])):
        if any(scene.family != CONTROL for scene in offered):
            found.append(min(offered, key=lambda s: (taken[s.family] / _SHARES[s.family], digest(s.id))))
            taken[found[-1].family] += 1
    if not found:
        part = f" in the {split} split (the first {TUNING_DIALOGUES} are for tuning)" if split else ""
        raise SettingsError(
            f"{path} has {counted(len(offers), 'dialogue')}{part}, and none needs an argument that was said "
            f"{LEAST_DISTANCE} steps or more before"
        )
    return found


def files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (files := sorted(set(path.glob("dialogues*.json*")) - set(path.glob("*schema.json")))):
        raise SettingsError(f"{path} holds no file such as dialogues_001.json; name a folder such as test/")
    return files


def _dialogues_in(file: Path) -> Iterator[_Dialogue]:
    """Read a file that holds one JSON array of dialogues, as the set's own do, or one on each line."""
    try:
        records = read_records(file)
    except RecordingError as error:
        raise SettingsError(f"cannot read the dialogues in {error}") from None
    for number, (_, record) in enumerate(records, 1):
        try:
            yield _Dialogue.model_validate(record)
        except ValidationError as error:
            raise SettingsError(f"record {number} of {file} is no dialogue: {first_problem(error)}") from None


def _schema(path: Path) -> _Schema:
    """Read what each argument means. Without a schema, the agent gets only the argument's name."""
    schema: _Schema = {}
    for file in sorted((path if path.is_dir() else path.parent).glob("*schema.json")):
        if file.name in ("schema.json", "dialogues.schema.json"):
            try:
                services = [_ServiceSchema.model_validate(record) for _, record in read_records(file)]
            except ValidationError as error:
                raise SettingsError(f"{file} is no schema of services: {first_problem(error)}") from None
            except RecordingError as error:
                raise SettingsError(f"cannot read the schema {error}") from None
            schema |= {(s.service_name, part.name): part for s in services for part in (*s.slots, *s.intents)}
    return schema


def _offers(dialogue: _Dialogue, schema: _Schema) -> list[Scene]:
    """Each task that this dialogue could give."""
    task, forms = dialogue.turns[0].utterance, _forms(dialogue)
    steps, needs = _script(dialogue)
    said = [task, *(joined(*(t.text for t in step.turns if t.source != "tool")) for step in steps)]
    shown = [task, *(joined(*map(full_text, step.turns)) for step in steps)]
    found = []
    for need in needs:
        distances = {
            slot: _distance(shown[: need.steps + 1], forms[value])
            for slot, value in need.call.parameters.items()
            if value in forms and names(joined(*said[: need.steps + 1]), forms[value])
        }
        intent = schema.get((need.service, need.call.method))
        family = "transaction" if need.confirms or (intent and intent.is_transactional) else "search"
        if not any(distances.values()) and need.steps > LEAST_DISTANCE:
            family = CONTROL
        for slot, distance in distances.items():
            if family == CONTROL or distance >= LEAST_DISTANCE:
                decision = _decision(need, slot, forms, schema, control=family == CONTROL)
                name = f"{dialogue.id}-{need.steps + 1}-{slot}"
                found.append(
                    Scene(name, family, _SYSTEM, task, steps[: need.steps], decision, distance, False)
                )
    return found


def _decision(
    need: _Need, slot: str, forms: dict[str, list[str]], schema: _Schema, control: bool
) -> Decision:
    method, value = need.call.method, need.call.parameters[slot]
    right, described = forms[value], schema.get((need.service, slot))
    others = chain.from_iterable(forms.values())
    return Decision(
        method,
        slot,
        tuple(right),
        wrong=tuple(other for other in others if not any(names(form, [other]) for form in right)),
        fact="" if control else f"The {slot} for {method} is {value}.",
        meaning=described.description if described else "",
    )


def _distance(texts: Sequence[str], forms: Sequence[str]) -> int:
    """How many steps have gone by since the last one that holds the value."""
    return next(gone for gone, text in enumerate(reversed(texts)) if names(text, forms))


def _forms(dialogue: _Dialogue) -> dict[str, list[str]]:
    """For each value as a service takes it: itself, and the ways in which people said it."""
    forms: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for frame in (frame for turn in dialogue.turns for frame in turn.frames):
        spanned = {span.slot for span in frame.slots}
        for action in (action for action in frame.actions if action.slot in spanned):
            for value, spoken_as in zip(action.canonical_values, action.values, strict=False):
                if len(value) >= _SHORTEST_VALUE:
                    forms[value] |= dict.fromkeys([value, spoken_as])
    return {value: list(ways) for value, ways in forms.items()}


def _script(dialogue: _Dialogue) -> tuple[list[Step], list[_Need]]:
    """A service's call is a step, with its first result. So are the system's words, with the answer."""
    steps: list[Step] = []
    needs: list[_Need] = []
    turns = dialogue.turns
    for asked, turn, answer in zip(turns, turns[1:], turns[2:], strict=False):
        if turn.speaker != "SYSTEM":
            continue
        intents = {frame.service: frame.state.active_intent for frame in asked.frames if frame.state}
        for frame in turn.frames:
            confirmed = {
                a.slot: a.canonical_values[0]
                for a in frame.actions
                if a.act == "CONFIRM" and a.canonical_values
            }
            if call := frame.service_call:
                needs.append(_Need(len(steps), frame.service, call, confirms=False))
                result = json.dumps(frame.service_results[:1], ensure_ascii=False)
                steps.append(called(call.method, call.parameters, result))
            elif confirmed and frame.service in intents:
                call = _ServiceCall(method=intents[frame.service], parameters=confirmed)
                needs.append(_Need(len(steps), frame.service, call, confirms=True))
        steps.append(spoken(turn.utterance, answer.utterance))
    return steps, needs
