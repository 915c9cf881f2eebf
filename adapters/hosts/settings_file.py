"""Put our hooks into a host's own settings, and take them out again. All else in the file stays.

A personal hook names this Python environment by its full path. A shared hook runs `memagent hook`, so a team
can commit it.
"""

import json
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from memagent.errors import SettingsError
from memagent.wire.shapes import Json, nested

from . import client, project
from .base import Host
from .jsonc import Document

# A host takes exit status 2 to mean "block", and Python exits with 2 if memagent has been uninstalled.
_NEVER_BLOCK = " || true"
_QUIET = " 2>/dev/null"  # Gemini CLI would show "command not found" to each colleague who lacks memagent
_PERSONAL = re.compile(
    r"""\badapters[/\\]+hosts[/\\]+client\.py['"]?,? "?(?:claude|codex|gemini|opencode)\b"""
)
_SHARED = re.compile(r"""(?:"[^"]*|'[^']*|\S*/|\S+ -m )?memagent["']? hook(?: (?:[^;&|']|'[^']*')*)?""")
_PLUGIN_COMMAND = re.compile(r"^const COMMAND = (\[.*\])\r?$", re.MULTILINE)


class Hook(NamedTuple):
    """One of our hooks, as a settings file lists it."""

    words: list[str]
    is_shared: bool

    @property
    def flags(self) -> list[str]:
        """Return the words from the first flag after the script or the command `hook`."""
        start = next(n for n, word in enumerate(self.words) if word == "hook" or word.endswith("client.py"))
        return [*dropwhile(lambda word: not word.startswith("--"), self.words[start:])]


class SettingsEdit(NamedTuple):
    path: Path
    before: str
    after: str  # an empty text deletes the file

    def apply(self) -> None:
        """Write the file atomically, following a symbolic link and keeping the file's permissions."""
        path = self.path.resolve()
        try:
            if not self.after:
                path.write_text("{}\n") if self.path.is_symlink() else path.unlink()
                with suppress(OSError):
                    self.path.parent.rmdir()
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, path.name)
                draft.write_bytes(self.after.encode(errors="backslashreplace"))
                draft.chmod(path.stat().st_mode)
                draft.replace(path)
        except OSError as error:
            raise SettingsError(f"{self.path} cannot be written: {error.strerror}") from None


def command(host: Host, flags: Sequence[str] = (), *, shared: bool = False) -> list[str]:
    """Return the words of a hook's command.

    A personal hook uses full paths, since this Python environment may not be on the host's PATH.
    """
    start = ["memagent", "hook"] if shared else [sys.executable, "-I", "-S", client.__file__]
    return [*start, host.name, *flags]


def installing(host: Host, path: Path, flags: Sequence[str], *, shared: bool = False) -> SettingsEdit:
    before, words = _read(path), command(host, flags, shared=shared)
    if path.suffix == ".js":
        _check_ours(path, before)
        plugin = Path(__file__).with_name("opencode.js").read_text()
        line = f"const COMMAND = {json.dumps(words)}"
        return SettingsEdit(path, before, _PLUGIN_COMMAND.sub(lambda _: line, plugin))
    document = _parsed(path, before)
    ours = {"type": "command", "command": shlex.join(words) + _QUIET * shared + _NEVER_BLOCK}
    wanted = {"hooks": [ours | {"timeout": client.HOST_TIMEOUT * host.timeout_unit}]}
    if "hooks" not in document.value:
        document.add("hooks", value={})
    for event in host.events:
        if event not in document.value["hooks"]:
            document.add("hooks", event, value=[])
        # A hook that is already right keeps its place, because Codex ties its trust in each hook to its
        # position.
        if wanted not in (groups := document.value["hooks"][event]):
            document.add("hooks", event, len(groups), value=wanted)
    _remove(document, lambda event, group, _: not (event in host.events and group == wanted))
    return SettingsEdit(path, before, document.text)


def uninstalling(path: Path, *, shared: bool) -> SettingsEdit:
    """Return the edit that takes either the shared hooks or the personal ones out of a file."""
    before = _read(path)
    if path.suffix == ".js":
        _check_ours(path, before)
        return SettingsEdit(path, before, before if bool(_PERSONAL.search(before)) == shared else "")
    document = _parsed(path, before)
    if not _remove(document, lambda _event, _group, hook: hook.is_shared == shared):
        return SettingsEdit(path, before, before)
    return SettingsEdit(path, before, "" if document.text.strip("\ufeff\r\n") == "{}" else document.text)


def installed(host: Host, path: Path) -> dict[str, Hook]:
    """Return our hook for each event that has one."""
    text = _read(path)
    if path.suffix == ".js":
        if not (found := _PLUGIN_COMMAND.search(text)):
            return {}
        return dict.fromkeys(host.events, Hook(json.loads(found[1]), not _PERSONAL.search(text)))
    return {event: hook for event, _, _, hook in _our_hooks(_parsed(path, text).value)}


def personal_files(host: Host, folder: Path) -> list[Path]:
    """Return the personal settings files that apply in a folder.

    Claude Code also reads the main checkout's personal file, from any sub-folder or worktree.
    """
    return [*filter(None, map(host.personal_file, dict.fromkeys([project.main_checkout(folder), folder])))]


def has_personal_hook(host: Host, folder: Path) -> bool:
    """Say whether the user has a personal hook for this project, which runs in place of a shared one."""
    for path in [host.settings_file(None), *personal_files(host, folder)]:
        with suppress(SettingsError):
            if any(not hook.is_shared for hook in installed(host, path).values()):
                return True
    return False


def switches(path: Path) -> set[str]:
    """Return a set with "plugin" if these settings enable our plugin, and "off" if they disable all hooks."""
    settings = {} if path.suffix == ".js" else _parsed(path, _read(path)).value
    plugins = settings.get("enabledPlugins")
    plugin = isinstance(plugins, dict) and any(
        on and name.startswith("memagent@") for name, on in plugins.items()
    )
    off = settings.get("disableAllHooks") or nested(settings, "hooksConfig", "enabled") is False
    return {name for name, is_set in (("plugin", plugin), ("off", off)) if is_set}


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8, so it was left alone") from None


def _check_ours(path: Path, text: str) -> None:
    if text and not _PLUGIN_COMMAND.search(text):
        raise SettingsError(f"{path} is not memagent's plugin, so it was left alone")


def _parsed(path: Path, text: str) -> Document:
    try:
        document = Document(text)
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not JSON, so it was left alone: {error}") from None
    hooks = document.value.get("hooks", {}) if isinstance(document.value, dict) else None
    # Gemini CLI also keeps switches under `hooks`. Only the names with a capital are events.
    if not isinstance(hooks, dict) or any(
        k[:1].isupper() and not isinstance(v, list) for k, v in hooks.items()
    ):
        raise SettingsError(
            f"{path} was left alone: expected an object whose `hooks` has a list for each event"
        )
    return document


def _our_hooks(settings: Json) -> Iterator[tuple[str, int, int, Hook]]:
    """Yield each of our hooks after its event, the index of its group, and its index in that group."""
    for event, groups in settings.get("hooks", {}).items():
        for number, group in enumerate(groups if isinstance(groups, list) else ()):
            listed = nested(group, "hooks")
            for index, entry in enumerate(listed if isinstance(listed, list) else ()):
                if isinstance(line := nested(entry, "command"), str) and (hook := _as_ours(line)):
                    yield event, number, index, hook


def _as_ours(line: str) -> Hook | None:
    line = line.removesuffix(_NEVER_BLOCK).removesuffix(_QUIET)
    if not ((is_personal := _PERSONAL.search(line)) or _SHARED.fullmatch(line)):
        return None
    with suppress(ValueError):
        return Hook(shlex.split(line), not is_personal)
    return None


def _remove(document: Document, should_go: Callable[[str, Json, Hook], bool]) -> bool:
    """Remove those of our hooks that `should_go`, and say whether there were any.

    A list or object that this leaves empty is removed too. One that was empty before stays.
    """
    settings, text = document.value, document.text
    for event, number, index, hook in reversed([*_our_hooks(settings)]):
        if not should_go(event, settings["hooks"][event][number], hook):
            continue
        hooks = document.value["hooks"]
        if len(hooks[event][number]["hooks"]) > 1:
            document.remove("hooks", event, number, "hooks", index)
        elif len(hooks[event]) > 1:
            document.remove("hooks", event, number)
        elif len(hooks) > 1:
            document.remove("hooks", event)
        else:
            document.remove("hooks")
    return document.text != text
