"""Check one host's hooks and settings in one project, for `memagent doctor`. Nothing is changed."""

import math
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from memagent._support.usage import Usage
from memagent.errors import MemagentError, ModelError
from memagent.models.endpoint import Endpoint
from memagent.models.named import language_model
from memagent.run import Turn
from memagent.settings import Settings
from memagent.sidecar import Sidecar
from memagent.store.control import Store
from memagent.store.location import is_path

from . import activity, client, project, settings_file
from .base import Host
from .settings_file import Hook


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
    hooks = _find_hooks(found, folder)
    found.fired, found.fault = dict.fromkeys(hooks) | seen["fired"], seen["fault"]
    unused = (event for event in found.fired if event not in host.events)
    found.problems += [f"memagent does not use the event {event}: remove that hook" for event in unused]
    try:
        found.problems += _of_hooks(found, hooks, folder) if hooks else ()
    except MemagentError as error:
        found.problems.append(str(error))
    return found


def try_model(settings: Settings) -> Usage:
    """Have the memory model review one short run, storing nothing. Raise an error if it does not answer."""
    model = language_model(replace(Endpoint.of(settings), in_hooks=True), settings.timeout)
    trial = {"model": replace(model, patches=(settings.model_options,)), "store": ":memory:", "scope": None}
    trial |= {"disabled": False, "max_cost": math.inf}
    sidecar = Sidecar.of(settings.model_copy(update=trial), live=False)
    run = sidecar.open_run([Turn("user", "Say hello.")], sidecar.caller())
    # A small model is not asked to decide on a reminder in this trial.
    run.before_call(force="update" if settings.small_model else "review")
    if not (review := run.last_review) or review.fault:
        raise ModelError(f"the memory call failed: {review.fault if review else 'it was never made'}")
    return review.usage


def _find_hooks(found: Diagnosis, folder: Path) -> dict[str, Hook]:
    """Return the hook that runs for each event."""
    host, off, has_own = found.host, [], settings_file.has_personal_hook(found.host, folder)
    hooks: dict[str, Hook] = {}
    variants: set[object] = set()
    for path in _settings_files(host, folder):
        try:
            listed, switches = settings_file.installed(host, path), settings_file.switches(path)
        except MemagentError as error:
            found.problems.append(str(error))
            continue
        if "plugin" in switches:
            found.places.append(f"the plugin, in {path}")
            hooks |= dict.fromkeys(host.events, Hook(settings_file.command(host), is_shared=False))
            variants.add("plugin")
        if listed and has_own and all(hook.is_shared for hook in listed.values()):
            found.places.append(f"{path} (shared, and idle beside your own)")
        elif listed:
            found.places.append(str(path))
            hooks |= listed
            variants.add(str(listed) if host.runs_equal_hooks_once else path)
        off += [f"{path} turns all hooks off"] * ("off" in switches)
    if len(variants) > 1:
        found.problems.append("it is installed in two places, so each hook runs twice: uninstall one")
    found.problems += off if hooks else ()
    return hooks


def _settings_files(host: Host, folder: Path) -> list[Path]:
    """Return the settings files that may list hooks, from the lowest precedence to the highest."""
    paths = map(host.settings_file, (None, project.checkout(folder), folder))
    return [*dict.fromkeys([*paths, *settings_file.personal_files(host, folder)])]


def _of_hooks(found: Diagnosis, hooks: dict[str, Hook], folder: Path) -> Iterator[str]:
    hook = [*hooks.values()][-1]
    again = f"run `memagent install {found.host.name}{' --shared' * hook.is_shared}`"
    if missing := [event for event in found.host.events if event not in hooks]:
        yield f"there is no hook for {', '.join(missing)}: {again}"
    program, scripts = hook.words[0], [word for word in hook.words if word.endswith("client.py")][:1]
    if hook.is_shared and not shutil.which(os.path.expandvars(program)):
        yield f"the hooks run `{program}`, which is not on the PATH"
    for script in () if hook.is_shared else scripts:
        if not (os.access(program, os.X_OK) and Path(script).is_file()):
            yield f"the hooks run {script} with {program}, and one of them is gone: {again}"
    found.settings = project.settings_for(folder, project.flags_in(hook.flags))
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
