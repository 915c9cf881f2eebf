"""What `rules` knows of software projects: common programs, kinds of files, and kinds of checks."""

import re
from collections.abc import Sequence
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# "Don't use X" bans a command only if X is one of these. Otherwise it may be a library or a keyword.
PROGRAMS = _words(
    "ansible apt apt-get awk aws az bazel black brew bun bundle bunx cargo cat chmod chown cmake composer "
    "conda curl dd deno docker docker-compose dotnet eslint find flake8 flutter gcloud gem gh git go gofmt "
    "gradle grep head helm jest just kill killall kubectl make mise mix mvn mypy mysql nano node npm npx "
    "perl php pip pip3 pipenv pkill pnpm podman poetry prettier psql pytest python python3 rails rake rg rm "
    "rspec rsync rubocop ruff scp sed ssh sudo swift systemctl tail terraform tox tsc uv vim vitest wget yarn"
)
GIT_COMMANDS = _words("checkout cherry-pick clean commit merge pull push rebase reset restore revert stash")
# Actions that people name in English, each with the commands that do it. `*` stands for any one word.
ACTIONS = {
    r"force[ -]?push(?:e?s|ing)?|force a push|push(?:ing)? (?:with )?--force": ["git push --force"],
    r"commit(?:s|ting)?|(?:mak|creat)(?:e|ing) (?:an?y? )?(?:git )?commits?": ["git commit"],
    r"push(?:es|ing)?": ["git push"],
    r"amend(?:ing)?(?: (?:existing )?commits?)?": ["git commit --amend"],
    r"rebas(?:e|ing)": ["git rebase"],
    r"stash(?:ing)?": ["git stash"],
    r"merg(?:e|ing) (?:the |any )?(?:PRs?|pull requests?)": ["gh pr merge"],
    r"(?:open|creat)(?:e|ing)? (?:an?y? )?(?:PRs?|pull requests?)": ["gh pr create"],
    r"creat(?:e|ing) (?:an?y? )?(?:new )?branch(?:es)?": ["git checkout -b", "git switch -c"],
    r"(?:skip|bypass)(?:p?ing)? (?:the )?(?:git |pre-commit |commit )?hooks?": ["git --no-verify"],
    r"deploy(?:ing)?": ["* deploy", "* run deploy"],
    r"publish(?:ing)?": ["* publish"],
    r"(?:start|run)(?:n?ing)? (?:the |a )?dev(?:elopment)? server": ["* run dev", "pnpm dev", "yarn dev"],
}
SOURCE_FILE = re.compile(
    r"\.(?:[cm]?[jt]sx?|c|cc|clj|cpp|cs|dart|erl|exs?|go|h|hpp|hs|java|kts?|lua|ml|php|pyi?|rb|rs|scala"
    r"|svelte|swift|tf|vue|zig)$"
)
# Each is searched for in a path that begins with a slash.
FILE_KINDS = {
    "code": SOURCE_FILE.pattern,
    "test": r"/(?:tests|__tests__|specs)/|^/(?:[^/]+/)??(?<!lib/)(?:test|spec|testing)/|/src/test/"
    r"|/(?:test_[^/]*\.(?:py|rb|c|cc|cpp)|tests\.\w+|[^/]*[._](?:test|spec)s?\.\w+)$",
    "migration": r"/(?:migrations|db/migrate|alembic/versions)/",
    "lockfile": r"(?:\.lockb?|-lock\.(?:json|yaml)|/go\.sum)$",
    "markdown": r"\.mdx?$",
    "readme": r"/(?i:readme)(?:\.\w+)?$",
    "changelog": r"/(?i:changelog)(?:\.\w+)?$",
    "doc": r"/docs?/",
    "snapshot": r"/__snapshots__/|\.snap$",
    "generated": r"/_*generated_*/|[._](?:generated|gen|pb)\.\w+$",
    "vendored": r"/(?:vendor|third_party)/",
    "ci": r"/\.(?:github/workflows/|circleci/|gitlab-ci\.yml$)",
}
# A rule that names one of these means the one at the top of the project. Packages have their own.
TOP_NAMES = _words(
    "assets bin build config data lib out public scripts static target tmp "
    "CHANGELOG.md README.md package.json"
)
# A throwaway file or the agent's own notes, which are no part of the project.
SCRATCH_FILE = re.compile(r"^(?:/private|/var)?/tmp/(?:[^/]+/)?[^/]+$|^[$`]|\.claude/(?:plans|projects)/")
_PURPOSES = {
    "tests": r"tests?|specs?|pytest|unittest|jest|vitest|mocha|rspec|phpunit|nextest|ctest",
    "linter": r"lint(?:er|ers|ing)?|eslint|oxlint|pylint|flake8|clippy|rubocop|vet|credo|ruff(?! format)",
    "formatter": r"fmt|format(?:ter|ting)?|prettier|black|gofmt|gofumpt|rustfmt",
    "type checker": r"type[ -]?check(?:er|s|ing)?|check[:-]types|tsc|mypy|pyright",
    "build": r"build|compile",
}


@lru_cache(maxsize=1024)
def purposes(words: str) -> frozenset[str]:
    """Return the kinds of checks that some words name: `pnpm test:unit` and "the specs" are both tests."""
    return frozenset(
        name for name, names in _PURPOSES.items() if re.search(rf"(?i)(?<![a-z])(?:{names})(?![a-z])", words)
    )


def command_purposes(words: Sequence[str]) -> frozenset[str]:
    """Return the kinds of checks that a command runs. The paths among its arguments say nothing of that."""
    if words[0] in ("git", "gh", "rm", "mv", "cp", "mkdir", "touch") or {"add", "install"} & set(words[:3]):
        return frozenset()
    named = (word for word in words[1:8] if not re.search(r"[/\s]|^-|\.(?!sh$)", word))
    return purposes(" ".join([words[0].rpartition("/")[2], *named]))
