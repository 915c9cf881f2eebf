"""`memagent rules` lists the rules that hold in a project, and `memagent mute` turns one off."""

import os
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument, Option

from .._support.masking import guarded, mask
from .._support.text import counted
from ..errors import MemagentError
from ..memory.in_force import Mute
from ..models.rules.listing import rules_in
from ..settings import Settings
from ..store.control import Store
from ..store.location import is_path
from . import options
from .console import excerpt, print_json, say

_SAID_BY = {"user": "Said in earlier conversations", "operator": "Set with `memagent bank set`"}
_ONLY_MUTED = "muted"  # the source of a muted entry that is in no file, and does not last


class ListedRule(NamedTuple):
    key: str
    words: str
    source: str  # a file's path, or who said it
    watched_by: str
    paths: list[str]  # that it is for; none stands for the whole project
    muted: bool = False


class Project:
    """The project in `folder` or the working folder, with the store and the scope that its hooks use."""

    def __init__(self, store: str | None, scope: str | None, folder: Path | None = None) -> None:
        from memagent.adapters.hosts import HOSTS, diagnosis, project

        self.folder = folder or Path.cwd()
        installed = {name: diagnosis.diagnose(host, self.folder).settings for name, host in HOSTS.items()}
        self.hosts = [name for name in HOSTS if installed[name]] or [*HOSTS]
        store = str(Path(store).expanduser().absolute()) if store and is_path(store) else store
        given = {name: value for name, value in {"store": store, "scope": scope}.items() if value}
        found = [one.model_copy(update=given) for one in installed.values() if one]
        # Each host may have been installed with a store or a scope of its own.
        self.settings: list[Settings] = found or [project.settings_for(self.folder, given)]
        places = dict.fromkeys((one.store, str(one.scope)) for one in self.settings if one.scope)
        self.scopes = [(Store(location), name) for location, name in places]

    def mutes(self) -> list[Mute]:
        return [mute for store, scope in self.scopes for mute in store.mutes(scope)]

    def rules(self) -> list[ListedRule]:
        found: dict[str, ListedRule] = {}
        for rule in (*self._in_files(), *self._in_scopes()):
            found.setdefault(rule.key, rule)
        mutes = self.mutes()
        listed = [r._replace(muted=any(m.covers(r.key, r.words) for m in mutes)) for r in found.values()]
        others = dict(m for m in mutes if not any(m.covers(r.key, r.words) for r in listed))
        return listed + [ListedRule(k, w, _ONLY_MUTED, _watcher(w), [], True) for k, w in others.items()]

    def _in_files(self) -> list[ListedRule]:
        from memagent.adapters.hosts.instructions import FINDERS

        redact = guarded(own) if (own := self.settings[0].redact) else str
        found = []
        for finder in (FINDERS[name](self.folder) for name in self.hosts):
            finder.enter_all()
            for file in finder.read():
                paths = [self._short(f"{file.folder}/{glob}") for glob in file.globs or ["**"] if file.folder]
                found += [
                    ListedRule(key, words, self._short(file.path), watched_by, paths)
                    for key, words, watched_by in rules_in(redact(mask(file.text)))
                ]
        return found

    def _in_scopes(self) -> list[ListedRule]:
        found = []
        for store, scope in self.scopes:
            for entry in store.entries(scope) if store.exists else ():
                if entry["source"] in _SAID_BY:
                    key = "@".join(filter(None, [entry["key"], entry["context"]]))
                    words = " ".join((entry["quote"] or entry["content"]).split())
                    found.append(ListedRule(key, words, entry["source"], _watcher(words), []))
        return found

    def _short(self, path: str) -> str:
        if Path(path).is_relative_to(self.folder):
            return os.path.relpath(path, self.folder)
        return f"~/{Path(path).relative_to(Path.home())}" if Path(path).is_relative_to(Path.home()) else path


def _watcher(words: str) -> str:
    return "code" if any(rule.watched_by == "code" for rule in rules_in(words)) else "model"


def rules(as_json: options.AsJson = False, scope: options.Scope = None, store: options.Store = None) -> None:
    """List the rules that hold in this project.

    They come from instruction files such as CLAUDE.md, and from earlier conversations. Each line says whether
    code can watch the rule, or only a memory model can.

    memagent rules
    """
    project = Project(store, scope)
    listed = project.rules()
    if as_json:
        for rule in listed:
            print_json(rule._asdict())
        return
    if not listed:
        say("No rule was found in this project's instruction files, or in its earlier conversations.")
        return
    for source in dict.fromkeys(rule.source for rule in listed):
        own = [rule for rule in listed if rule.source == source]
        title = (_SAID_BY | {_ONLY_MUTED: "Muted, and no longer in any file or entry"}).get(source, source)
        say(title + (f", for {', '.join(own[0].paths)}" if own[0].paths else ""))
        for rule in own:
            say(
                f"  {'muted' if rule.muted else rule.watched_by:<5}  {excerpt(rule.words, 400)}  [{rule.key}]"
            )
        say("")
    states = ["muted" if rule.muted else rule.watched_by for rule in listed]
    say(
        f"{counted(len(listed), 'rule')}: {states.count('code')} that code watches, "
        f"{states.count('model')} that only a memory model can watch, {states.count('muted')} muted."
    )
    if "model" in states and all(settings.model == "rules" for settings in project.settings):
        say("No memory model is set here. To choose one, run `memagent install HOST`.")
    say("To turn a rule off, run `memagent mute KEY` with the key in its brackets.")


def mute(
    key: Annotated[
        str, Argument(help="The rule's key, from the line that reported a stop or from `memagent rules`.")
    ],
    undo: Annotated[bool, Option("--undo", help="Turn the rule on again.")] = False,
    scope: options.Scope = None,
    store: options.Store = None,
) -> None:
    """Keep a rule from stopping or reminding the agent in this project.

    This also works for a rule from an instruction file. The file is not changed.

    memagent mute KEY
    memagent mute KEY --undo
    """
    project = Project(store, scope)
    if not project.scopes:
        raise MemagentError("a rule is muted in a scope, and the hooks here were installed with none")
    words = next((rule.words for rule in project.rules() if rule.key == key), "")
    if undo:
        ended = [one for opened, name in project.scopes for one in opened.unmute(name, key, words)]
        if not ended:
            raise MemagentError(f"{key!r} is not muted here; `memagent rules` shows what is")
        say(f"No longer muted: {excerpt(ended[0].words, 400)}")
        return
    for opened, name in project.scopes:
        words = words or opened.words_of(name, key)
    if not words:
        raise MemagentError(f"no rule or entry here has the key {key!r}; `memagent rules` lists the keys")
    for opened, name in project.scopes:
        opened.mute(name, key, words)
    say(f"Muted in this project: {excerpt(words, 400)}", f"To undo that, run `memagent mute {key} --undo`.")
