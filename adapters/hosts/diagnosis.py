"""What `memagent doctor` finds out about one host in one project. It changes nothing."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from memagent.errors import MemagentError
from memagent.models.endpoint import Endpoint
from memagent.models.named import check_key
from memagent.settings import Settings
from memagent.store.control import Store
from memagent.store.location import is_path

from . import activity, client, project, settings_file
from .base import Host


@dataclass
class Diagnosis:
    host: Host
    places: list[str] = field(default_factory=list)
    settings: Settings | None = None
    fired: dict[str, float | None] = field(default_factory=dict)
    fault: tuple[str, float] | None = None
    problems: list[str] = field(default_factory=list)


def diagnose(host: Host, folder: Path) -> Diagnosis:
    found, seen = Diagnosis(host), activity.read(host, folder)
    commands = _find_hooks(found, folder)
    found.fired, found.fault = dict.fromkeys(commands) | seen["fired"], seen["fault"]
    unused = (event for event in found.fired if event not in host.events)
    found.problems += [f"memagent does not use the event {event}: remove that hook" for event in unused]
    try:
        found.problems += _of_commands(found, commands, folder) if commands else ()
    except MemagentError as error:
        found.problems.append(str(error))
    return found


def _find_hooks(found: Diagnosis, folder: Path) -> dict[str, list[str]]:
    """The words of our command, for each event that has one."""
    host, off = found.host, []
    commands: dict[str, list[str]] = {}
    variants: set[object] = set()
    for path in _settings_files(host, folder):
        try:
            listed, switches = settings_file.installed(host, path), settings_file.switches(path)
        except MemagentError as error:
            found.problems.append(str(error))
            continue
        if "plugin" in switches:
            found.places.append(f"the plugin, in {path}")
            commands |= dict.fromkeys(host.events, settings_file.command(host))
            variants.add("plugin")
        if listed:
            found.places.append(str(path))
            commands |= listed
            variants.add(str(listed) if host.runs_equal_hooks_once else path)
        off += [f"{path} turns all hooks off"] * ("off" in switches)
    if len(variants) > 1:
        found.problems.append("it is installed in two places, so each hook runs twice: uninstall one")
    found.problems += off if commands else ()
    return commands


def _settings_files(host: Host, folder: Path) -> list[Path]:
    """From the weakest to the strongest."""
    paths = [host.settings_file(place) for place in (None, project.checkout(folder), folder)]
    if host.name == "claude":
        paths += [path.with_suffix(".local.json") for path in paths[1:]]
    return [*dict.fromkeys(paths)]


def _of_commands(found: Diagnosis, commands: dict[str, list[str]], folder: Path) -> Iterator[str]:
    again, words = f"run `memagent install {found.host.name}`", [*commands.values()][-1]
    if found.host.name in words:
        python, script = words[0], words[words.index(found.host.name) - 1]
        if missing := [event for event in found.host.events if event not in commands]:
            yield f"there is no hook for {', '.join(missing)}: {again}"
        if not (os.access(python, os.X_OK) and Path(script).is_file()):
            yield f"the hooks run {script} with {python}, and one of them is gone: {again}"
        flags = project.flags_in(words[words.index(found.host.name) + 1 :])
    else:
        found.places[-1] += f" (`memagent hook`, which is slow: {again})"
        flags = project.as_by_hand(folder, project.flags_in(words[words.index("hook") + 1 :]))
    found.settings = project.settings_for(folder, flags)
    yield from _of_settings(found.settings)
    try:
        for log in Path(client.private_folder()).glob(f"{found.host.name}-*.log"):
            if not log.with_suffix(".pid").exists() and (said := log.read_text(errors="replace").strip()):
                yield f"the daemon did not start; {log} ends with: {said.splitlines()[-1]}"
    except (OSError, AttributeError) as error:
        yield f"there can be no daemon, so each hook takes a second: {error}"


def _of_settings(settings: Settings) -> Iterator[str]:
    if settings.disabled:
        yield "memagent is disabled"
    path = Path(settings.store)
    try:
        if is_path(settings.store):
            nearest = next(place for place in (path, *path.parents) if place.exists())
            if not (os.access(nearest, os.W_OK) and nearest.is_dir() == (nearest != path)):
                yield f"the store {path} cannot be written, because of {nearest}"
        if not is_path(settings.store) or path.is_file():
            Store(settings.store).scopes()
    except MemagentError as error:
        yield str(error)
    if settings.model != "rules":
        check_key(Endpoint.of(settings))
