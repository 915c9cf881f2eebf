"""Put our hooks into a host's own settings, and take them out again. All else in the file stays."""

import json
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from memagent.errors import SettingsError
from memagent.wire.shapes import Json, nested

from . import client
from .base import Host

# To a host, the status 2 means "block", and that is what Python exits with once memagent is uninstalled.
_NEVER_BLOCK = " || true"
_INSTALLED = re.compile(r"\badapters[/\\]hosts[/\\]client\.py'? (?:claude|codex|gemini|opencode)\b")
_BY_HAND = re.compile(r"""(?:"[^"]*|'[^']*|\S*/|\S+ -m )?memagent["']? hook(?: [^;&|]*)?""")
_PLUGIN_COMMAND = re.compile(r"^const COMMAND = (\[.*\])$", re.MULTILINE)


class SettingsEdit(NamedTuple):
    path: Path
    before: str
    after: str  # empty: the file goes

    def apply(self) -> None:
        """All or nothing, through a link, and with the file's own permissions."""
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


def command(host: Host, flags: Sequence[str] = ()) -> list[str]:
    """With whole paths, since the host may not have this environment on its PATH."""
    return [sys.executable, "-I", "-S", client.__file__, host.name, *flags]


def installing(host: Host, path: Path, flags: Sequence[str]) -> SettingsEdit:
    before = _read(path)
    if path.suffix == ".js":
        _check_ours(path, before)
        plugin = Path(__file__).with_name("opencode.js").read_text()
        line = f"const COMMAND = {json.dumps(command(host, flags))}"
        return SettingsEdit(path, before, _PLUGIN_COMMAND.sub(lambda _: line, plugin))
    settings = _parsed(path, before)
    ours = {"type": "command", "command": shlex.join(command(host, flags)) + _NEVER_BLOCK}
    wanted = {"hooks": [ours | {"timeout": client.HOST_TIMEOUT * host.timeout_unit}]}
    # One that is right already keeps its place, which Codex's trust in it and its neighbours depends on.
    _remove(settings, keep=dict.fromkeys(host.events, wanted))
    for event in host.events:
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        groups += [wanted] * (wanted not in groups)
    return SettingsEdit(path, before, _formatted(settings, path, before))


def uninstalling(path: Path) -> SettingsEdit:
    before = _read(path)
    if path.suffix == ".js":
        _check_ours(path, before)
        return SettingsEdit(path, before, "")
    _remove(settings := _parsed(path, before), keep={})
    return SettingsEdit(path, before, _formatted(settings, path, before))


def installed(host: Host, path: Path) -> dict[str, list[str]]:
    """The words of our command, for each event that has one."""
    text = _read(path)
    if path.suffix == ".js":
        found = _PLUGIN_COMMAND.search(text)
        return dict.fromkeys(host.events, json.loads(found[1])) if found else {}
    hooks = ((event, hook) for event, group in _groups(_parsed(path, text)) for hook in group["hooks"])
    return {event: _words(hook["command"]) for event, hook in hooks if _is_ours(hook)}


def switches(path: Path) -> set[str]:
    """`plugin` if these settings enable our plugin, and `off` if they keep all hooks from running."""
    settings = {} if path.suffix == ".js" else _parsed(path, _read(path))
    plugins = settings.get("enabledPlugins")
    plugin = isinstance(plugins, dict) and any(
        on and name.startswith("memagent@") for name, on in plugins.items()
    )
    off = settings.get("disableAllHooks") or nested(settings, "hooksConfig", "enabled") is False
    return {name for name, is_set in (("plugin", plugin), ("off", off)) if is_set}


def _words(line: str) -> list[str]:
    with suppress(ValueError):
        return shlex.split(line.removesuffix(_NEVER_BLOCK))
    return line.split()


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


def _parsed(path: Path, text: str) -> Json:
    try:
        settings = json.loads(text.removeprefix("\ufeff").rstrip() or "{}", object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        hint = "; its comments could not be kept" if re.search(r"(?m)(?:^|\s)(?://|/\*)", text) else ""
        raise SettingsError(f"{path} is not plain JSON, so it was left alone: {error}{hint}") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    # Gemini CLI keeps switches beside the events, whose names begin with a capital.
    if not isinstance(hooks, dict) or any(
        k[:1].isupper() and not isinstance(v, list) for k, v in hooks.items()
    ):
        raise SettingsError(
            f"{path} was left alone: expected an object whose `hooks` has a list for each event"
        )
    return dict(settings)


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"{next(name for name in names if names.count(name) > 1)!r} stands twice")
    return found


def _groups(settings: Json) -> Iterator[tuple[str, Json]]:
    for event, groups in settings.get("hooks", {}).items():
        for group in groups if isinstance(groups, list) else ():
            if isinstance(group, dict) and isinstance(group.get("hooks"), list):
                yield event, group


def _is_ours(hook: object) -> bool:
    line = hook.get("command") if isinstance(hook, dict) else None
    return isinstance(line, str) and bool(_INSTALLED.search(line) or _BY_HAND.fullmatch(line))


def _remove(settings: Json, keep: Json) -> None:
    """Also what is left empty by that, and nothing that was empty before."""
    for event, group in list(_groups(settings)):
        if group == keep.get(event) or not any(map(_is_ours, group["hooks"])):
            continue
        group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
        hooks = settings["hooks"]
        hooks[event] = [other for other in hooks[event] if other is not group or group["hooks"]]
        if not (hooks[event] or event in keep):
            del hooks[event]
        if not hooks:
            del settings["hooks"]


def _formatted(settings: Json, path: Path, before: str) -> str:
    """With the indent, line ends and byte order mark that the file had."""
    if settings == _parsed(path, before):
        return before
    indent = re.search(r'\n([ \t]+)"', before)
    text = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False)
    text += "\n" if before.endswith("\n") or not before else ""
    text = "\ufeff" * before.startswith("\ufeff") + (text.replace("\n", "\r\n") if "\r\n" in before else text)
    return text if settings else ""
