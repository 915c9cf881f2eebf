"""Find a project's git repository, and work out the settings for its hooks."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from memagent._support.text import digest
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


def keep_out_of_git(path: Path) -> None:
    """Have git ignore a personal settings file in this clone only, through `.git/info/exclude`."""
    exclude, line = main_checkout(path.parent) / ".git/info/exclude", f"**/{path.parent.name}/{path.name}"
    with suppress(OSError):  # there is no repository
        exclude.parent.mkdir(exist_ok=True)
        with exclude.open("ab+") as file:
            file.seek(0)
            if line.encode() not in file.read().splitlines():
                file.write(f"\n{line}\n".encode())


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
