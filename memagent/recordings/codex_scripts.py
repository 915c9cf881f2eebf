"""Find the calls inside the JavaScript that Codex's newer models send to its `exec` tool.

Such a model has no shell tool. It writes `await tools.exec_command({cmd: "make"})`, and Codex runs that
script. The script is one step, and the calls inside it are that step's calls.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from ..run import UNNAMED, Call, Step, Turn
from ..wire import responses
from ..wire.shapes import Json, kind_of, nested, text_of
from .records import failed_by, parsed

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query

_INNER_ID = "exec-"  # Codex gives this prefix to the id of each call that a script makes
SCRIPT_ERROR = "Script error:\n"
_PATTERNS = """
(call_expression function: (member_expression object: (identifier) @tools (#eq? @tools "tools"))) @call
(variable_declarator name: (identifier) value: [(string) (template_string)]) @constant
[(for_statement) (for_in_statement) (while_statement) (do_statement) (arrow_function) (function_declaration)
 (function_expression)] @repeat
"""
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "\n": ""}


class ExecScript(NamedTuple):
    """A script, as far as it can be understood without running it."""

    call: Call  # the call of `exec` itself
    written: tuple[Call, ...]  # the calls in its text, with those of their arguments that are literals
    may_repeat: bool  # whether it has a loop or a function, and so may make more calls than are written


def script_in(call: Call) -> ExecScript | None:
    """Parse a call's script, or return None if it has none. A call of `wait` resumes a paused script."""
    if call.name == "wait" and "cell_id" in call.input:
        return ExecScript(call, (), may_repeat=True)
    if call.name != "exec" or call.input.keys() != {UNNAMED}:
        return None
    from tree_sitter import Parser, QueryCursor

    language, query = _javascript()
    tree = Parser(language).parse(call.arguments.encode(errors="replace"))
    found = QueryCursor(query).captures(tree.root_node)
    constants = {_source(node, "name"): _string(_source(node, "value")) for node in found.get("constant", ())}
    nodes = sorted(found.get("call", ()), key=lambda node: node.start_byte)
    written = (_written_call(node, constants, f"{call.id}/{number}") for number, node in enumerate(nodes))
    return ExecScript(call, tuple(written), "repeat" in found)


def executed_call(record: Json) -> Step | None:
    """Return the call and its result, if this record of a rollout tells of one that a script has made."""
    item = nested(record, "payload", "item")
    if not str(nested(item, "id")).startswith(_INNER_ID) or kind_of(record["payload"]) != "item_completed":
        return None
    if kind_of(item) == "CommandExecution":
        words = item["command"]  # a shell, its flags, and the command as the model wrote it
        command = words[-1] if isinstance(words, list) else words
        folder = unquote(text_of(item.get("cwd")).removeprefix("file://"))
        call = Call("exec_command", {"cmd": command} | ({"workdir": folder} if folder else {}), item["id"])
    elif kind_of(item) == "FileChange":
        call = Call.of("apply_patch", _patch(item["changes"]), item["id"])
    elif kind_of(item) == "McpToolCall":
        call = Call.of(f"mcp__{item['server']}__{item['tool']}", item.get("arguments"), item["id"])
    else:
        return None
    output = [item.get(key) for key in ("aggregated_output", "stdout", "stderr")]
    text = text_of(
        output[0] or [*output, nested(item, "result", "content"), nested(item, "error", "message")]
    )
    failed = item.get("status") in ("failed", "declined") or failed_by(item.get("exit_code"))
    return Step(Turn("agent", "", (call,)), (Turn("tool", text, call_id=call.id, failed=failed),))


def steps_in(records: list[Json]) -> dict[str, Step]:
    """Return the calls and results of each script in a rollout, by the id of the call that holds it."""
    scripts: list[tuple[ExecScript, list[Step]]] = []
    outputs: dict[str, str] = {}
    for record in records:
        if scripts and (executed := executed_call(record)):
            scripts[-1][1].append(executed)
        elif kind_of(record) == "response_item":
            for turn in responses.turns_of([record["payload"]]):
                # What finishes during a `wait` still belongs to the script that has paused.
                found = (script_in(call) for call in turn.calls if call.name == "exec")
                scripts += [(script, []) for script in found if script]
                outputs.setdefault(turn.call_id, turn.text)
    return {script.call.id: step_of(script, ran, outputs.get(script.call.id)) for script, ran in scripts}


def step_of(script: ExecScript, executed: list[Step], output: str | None) -> Step:
    """Make a script's step from the calls that the log records and the calls that are written in its text.

    A written call with no record was stopped, or is of a kind that Codex does not record, or lies in a branch
    that was not taken. Only the last kind is left out. A script that calls no tool is itself the step's call.
    """
    calls = [step.reply.calls[0] for step in executed]
    results = [step.results[0] for step in executed]
    failed = bool(output and output.startswith("Script failed"))
    recorded, others = Counter(call.name for call in calls), []
    for call in script.written:
        recorded[call.name] -= 1
        if recorded[call.name] < 0 and (failed or not any(ran.name == call.name for ran in calls)):
            others.append(call)
    if not calls:
        others = others or [script.call]
    if output is not None and (others or failed):
        text = output.rpartition(SCRIPT_ERROR)[2] if failed and calls else output
        results.append(Turn("tool", text, call_id=(others or [script.call])[0].id, failed=failed or None))
    return Step(Turn("agent", "", (*calls, *others)), tuple(results))


def unwrap(turns: Iterable[Turn], steps: Mapping[str, Step]) -> Iterator[Turn]:
    """Replace each script among `turns` with the calls inside it, and its output with their results."""
    for turn in turns:
        if turn.calls and turn.calls[0].id in steps:
            yield steps[turn.calls[0].id].reply
        else:
            yield from steps[turn.call_id].results if turn.call_id in steps else [turn]


@cache
def _javascript() -> "tuple[Language, Query]":
    import tree_sitter_javascript
    from tree_sitter import Language, Query

    language = Language(tree_sitter_javascript.language())
    return language, Query(language, _PATTERNS)


def _written_call(node: "Node", constants: Mapping[str, str], call_id: str) -> Call:
    name = _source(node, "function").rpartition(".")[2].strip()
    listed = node.child_by_field_name("arguments")
    argument = listed.named_children[0] if listed and listed.named_children else None
    if argument is None or argument.type != "object":
        return Call.of(name, _value(_source(argument), constants), call_id)
    values = {}
    for pair in argument.named_children:
        if pair.type in ("pair", "shorthand_property_identifier"):
            key, value = _source(pair, "key") or _source(pair), _source(pair, "value") or _source(pair)
            values[key.strip("\"'")] = _value(value, constants)
    return Call(name, values, call_id)


def _source(node: "Node | None", field: str = "") -> str:
    node = node.child_by_field_name(field) if node and field else node
    return (node.text or b"").decode(errors="replace") if node else ""


def _value(source: str, constants: Mapping[str, str]) -> Any:
    """Return the value of a literal or a constant. Any other expression is kept as it is written."""
    if len(source) > 1 and source[0] == source[-1] and source[0] in "\"'`":
        return _string(source)
    return constants.get(source) or parsed(source)


def _string(literal: str) -> str:
    def unescape(found: re.Match[str]) -> str:
        return chr(int(found[1][1:], 16)) if len(found[1]) > 1 else _ESCAPED.get(found[1], found[1])

    # The round trip through JSON joins a surrogate pair into one character, such as an emoji.
    return str(json.loads(json.dumps(_ESCAPE.sub(unescape, literal[1:-1]))))


def _patch(changes: Json) -> str:
    """Write the changes that Codex has recorded as the patch that would make them."""
    lines = ["*** Begin Patch"]
    for path, change in changes.items():
        lines.append(f"*** {kind_of(change).title()} File: {path}")
        lines += [f"*** Move to: {change['move_path']}"] if change.get("move_path") else []
        added = text_of(change.get("content")).splitlines() if kind_of(change) == "add" else []
        lines += [*(f"+{line}" for line in added), *text_of(change.get("unified_diff")).splitlines()]
    return "\n".join([*lines, "*** End Patch"])
