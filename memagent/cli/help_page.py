"""Lay out what `--help` prints: the description, the examples, and the flags and commands in groups.

A line of a command's docstring that starts with `memagent ` is an example. A flag or a command names its
group in `rich_help_panel`. The page is plain text, because typer's own draws boxes and pads every line.
"""

import shutil
import sys
from collections import defaultdict
from functools import partial
from typing import Any

from typer import Option
from typer.core import TyperCommand, TyperGroup

from .console import UNLIMITED_WIDTH

RareOption = partial(Option, rich_help_panel="Flags that few need")
SETTINGS = "Settings (docs/settings.md)"
RARE_SETTINGS = "Settings that few need"

_ORDER = {"Arguments": 0, "Flags": 1, SETTINGS: 3, "Flags that few need": 4, RARE_SETTINGS: 5}
_WIDEST = 110
_VALUE_NAMES = {"int": "N", "float": "NUMBER", "path": "PATH"}  # by the name of the value's type


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_page(self, ctx, formatter)


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_page(self, ctx, formatter)
        formatter.write_paragraph()
        formatter.write_text(f"`{ctx.command_path} COMMAND --help` lists a command's flags, with an example.")


def _write_page(command: Command | Group, context: Any, formatter: Any) -> None:
    is_terminal = sys.stdout.isatty()
    formatter.width = min(shutil.get_terminal_size().columns - 2, _WIDEST) if is_terminal else UNLIMITED_WIDTH
    arguments = [_name(one, context) for one in command.params if one.param_type_name == "argument"]
    usage = ["COMMAND"] if isinstance(command, Group) else ["[FLAGS]", *arguments]
    formatter.write_usage(context.command_path, " ".join(usage))
    lines = (command.help or "").splitlines()
    examples = [line for line in lines if line.startswith("memagent ")]
    formatter.write_paragraph()
    formatter.write_text("\n".join(line for line in lines if line not in examples).strip())
    with formatter.section("Example" if len(examples) == 1 else "Examples"):
        formatter.write("".join(f"  {example}\n" for example in examples))  # whole, so that it can be copied
    groups = _groups(command, context)
    for title in sorted(groups, key=lambda title: _ORDER.get(title, 2)):
        with formatter.section(title):
            formatter.write_dl(groups[title])


def _groups(command: Command | Group, context: Any) -> dict[str, list[tuple[str, str]]]:
    groups = defaultdict(list)
    for parameter in command.get_params(context):
        if not getattr(parameter, "hidden", False):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Flags"
            groups[getattr(parameter, "rich_help_panel", None) or usual].append(
                (_name(parameter, context), _meaning(parameter))
            )
    for name, inner in getattr(command, "commands", {}).items():
        groups[inner.rich_help_panel or "Commands"].append((name, inner.help.splitlines()[0]))
    return groups


def _name(parameter: Any, context: Any) -> str:
    """Write a flag or an argument as it is typed, such as `--limit N` or `[RUN]`."""
    if parameter.param_type_name == "argument":
        name = (parameter.metavar or parameter.name.upper()) + "..." * (parameter.nargs == -1)
        return name if parameter.required else f"[{name}]"
    flag: str = parameter.opts[0]
    if parameter.is_flag:
        return flag
    kind = parameter.get_help_record(context)[0].removeprefix(flag).lower()  # such as ` <int range>`
    usual = next((name for word, name in _VALUE_NAMES.items() if word in kind), "TEXT")
    return f"{flag} {parameter.metavar or usual}"


def _meaning(parameter: Any) -> str:
    sentences = [parameter.help]
    if parameter.required and parameter.param_type_name == "option":
        sentences.append("It is required.")
    elif parameter.default not in (None, "") and not isinstance(parameter.default, bool):
        sentences.append(f"The default is {parameter.default}.")
    if parameter.envvar:
        sentences.append(f"It can also be set in {parameter.envvar}.")
    return " ".join(sentences)
