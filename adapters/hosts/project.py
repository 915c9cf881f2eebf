"""Find a project's git repository, and work out the settings for its hooks."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from memagent._support.text import digest
from memagent.errors import SettingsError
from memagent.settings import DEFAULT_STORE, Settings
from memagent.store.location import is_path


def checkout(folder: Path) -> Path:
    """Return the top of the git work tree that `folder` is in, or else `folder` itself."""
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), folder)


def main_checkout(folder: Path) -> Path:
    """Return a repository's main checkout, which all its worktrees share and which outlives them."""
    top = checkout(folder.resolve())
    try:
        own = top / (top / ".git").read_text().removeprefix("gitdir:").strip()
        common = (own / (own / "commondir").read_text().strip()).resolve()
    except (OSError, ValueError):  # `top` is the main checkout itself, or a submodule
        return top
    return common.parent if common.name == ".git" else common


def is_tracked(path: Path, folder: Path) -> bool:
    """Whether the repository that `folder` is in tracks this file, or the file to which it links."""
    return any(_git(folder, "ls-files", "--", str(name)) for name in {path, path.resolve()})


def set_ignored(path: Path, folder: Path, *, ignored: bool) -> bool:
    """Put a file of `folder` on this clone's own ignore list, or take it off. Say whether there is a list.

    All worktrees share the list, so each entry has a comment that says whose it is.
    """
    if not (found := _git(folder, "rev-parse", "--git-path", "info/exclude", "--show-prefix")):
        return False
    name, prefix = found.split("\n")[:2]
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", prefix + path.relative_to(folder).as_posix())
    exclude, entry = folder / name, os.fsencode(f"\n# memagent's personal hooks in {path}\n/{pattern}\n")
    try:
        before = exclude.read_bytes() if exclude.exists() else b""
        if (entry in before) != ignored:
            exclude.parent.mkdir(exist_ok=True)
            exclude.write_bytes(before + entry if ignored else before.replace(entry, b""))
    except OSError as error:
        raise SettingsError(f"{exclude} cannot be written: {error.strerror}") from None
    return True


def _git(folder: Path, *arguments: str) -> str:
    """Return what git prints, which is nothing if there is no git or no repository."""
    try:
        command = ["git", "--literal-pathspecs", *arguments]
        return os.fsdecode(subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL))
    except (OSError, subprocess.CalledProcessError):
        return ""


def flags_in(arguments: Sequence[str]) -> dict[str, str]:
    """Read `--max-chars=200`, `--every 2` and `--shadow` as the settings of those names."""
    flags, name = {}, ""
    for argument in arguments:
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            argument = value if equals else "true"
        flags[name.replace("-", "_")] = argument
    return flags


def settings_for(folder: Path, flags: Mapping[str, str]) -> Settings:
    """Return a hook's settings: from its flags, or else the environment, or else the defaults for hooks.

    An empty `--scope=` means no scope.
    """

    def chosen(name: str, default: str) -> str:
        return flags.get(name, _variable(name) or default)

    home, store = main_checkout(folder), chosen("store", DEFAULT_STORE)
    # A store that other repositories may use too needs a scope that tells them apart.
    scope = "project" if store == DEFAULT_STORE else f"{home.name}-{digest(str(home))[:8]}"
    found = {"model": chosen("model", "rules"), "preset": chosen("preset", "check")}
    found |= {"store": str(home / Path(store).expanduser()) if is_path(store) else store}
    if (embedder := chosen("embedder", "")) and (folder / embedder).is_dir():
        found["embedder"] = str(folder / embedder)
    return Settings.load(**{**flags, **found, "scope": chosen("scope", scope) or None})


def _variable(name: str) -> str:
    return os.environ.get(f"MEMAGENT_{name.upper()}", "")
