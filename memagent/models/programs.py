"""A coding agent's own program as the memory model: `claude-code:NAME` and `codex:NAME`.

Each memory call runs the program once, in its non-interactive mode and in an empty folder, with no tools,
hooks or saved conversation. The program finds its own login, which memagent never reads.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from .._support import lifecycle, prices, templates
from .._support.masking import mask
from .._support.text import one_line
from .._support.usage import Usage
from ..errors import ModelError, QuotaError
from ..run import Turn
from ..wire.shapes import Json, nested
from .api import Api, Completion
from .prompt import Prompt

_LOGGED_OUT = re.compile(r"\b401\b|not logged in|/login|(?:log|sign) ?in again|unauthorized", re.IGNORECASE)
_OUT_OF_QUOTA = re.compile(r"\b429\b|hit your .*limit|usage limit|quota|credit balance", re.IGNORECASE)
# The skills are capped because one argument of a command can hold only 128 KB.
_SKILL, _MOST_SKILLS = re.compile(r"\$([A-Za-z0-9_:-]{1,64})"), 1000
_running: set["subprocess.Popen[bytes]"] = set()


class Program(Api):
    """Stands in for a provider's API. The model writes its calls as JSON, since it is offered no tool."""

    command: ClassVar[str]
    login: ClassVar[str]  # the command with which a person logs in

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    @classmethod
    def path(cls) -> str:
        if found := shutil.which(cls.command):
            return str(Path(found).absolute())
        raise ModelError(f"the program `{cls.command}` is not on the PATH", 404)

    def body(self, model: str, prompt: Prompt) -> Json:
        system = prompt.system
        if prompt.tools or prompt.schema:
            form = {"tools": [*map(json.dumps, prompt.tools)], "schema": json.dumps(prompt.schema)}
            system += "\n\n" + templates.render("program", **form)
        return {
            "model": model,
            "effort": "low",
            "system": system,
            "text": "".join(prompt.blocks) + prompt.ask,
        }

    def post(self, body: Json) -> Json:
        try:
            with tempfile.TemporaryDirectory(prefix="memagent-", ignore_cleanup_errors=True) as folder:
                Path(folder, "system.txt").write_bytes(body["system"].encode(errors="replace"))
                return self._ask(body, Path(folder))
        except OSError as error:
            raise ModelError(f"`{self.command}` cannot be run: {error}", 400) from None

    def completion(self, response: Json) -> Completion:
        return Completion(Turn("agent", response["text"]), response["usage"], cut_off=False)

    def _ask(self, body: Json, folder: Path) -> Json:
        """Return the reply's `text` and `usage`. The system prompt is in the folder, as system.txt."""
        raise NotImplementedError

    def _run(
        self, arguments: Sequence[str], folder: Path, text: str = "", variables: Mapping[str, str] = {}
    ) -> tuple[list[Json], str]:
        """Return the JSON objects that the program prints, and what to report if they hold no answer."""
        # An administrator's hooks run in any mode. If ours is among them, it must not start another review.
        env = {**os.environ, **variables, "MEMAGENT_DISABLED": "1", "PWD": str(folder)}
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [self.path(), *arguments],
            cwd=folder,
            env=env,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        ) as process:
            _running.add(process)
            try:
                output, errors = process.communicate(text.encode(errors="replace"), self._timeout)
            except subprocess.TimeoutExpired:
                cause = f"`{self.command}` timed out after {self._timeout:g} s"
                raise ModelError(cause, timed_out=True) from None
            finally:
                _end(process)
        lines = (errors or output).decode(errors="replace").strip().splitlines()
        said = next((line for line in lines if line.lower().startswith("error")), "".join(lines[-1:]))
        return [*_objects(output)], said or f"it exited with {process.returncode} and printed nothing"

    def _failure(self, said: str) -> ModelError:
        """Return the error for a program's failure.

        It is never retried at once, since the program has done its own retries.
        """
        shown = one_line(mask(said), 200)
        if _OUT_OF_QUOTA.search(said):
            return QuotaError(f"`{self.command}` is out of quota: {shown}", 429)
        if _LOGGED_OUT.search(said):
            return ModelError(f"`{self.command}` is not logged in: run `{self.login}`", 401)
        return ModelError(f"`{self.command}` failed: {shown}", 400)


class ClaudeCode(Program):
    command, login = "claude", "claude auth login"
    _VARIABLES: ClassVar[Mapping[str, str]] = {
        # Otherwise `@path` in a run's text would send that file, unmasked.
        "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
        "CLAUDE_CODE_MAX_RETRIES": "1",
        "DISABLE_PROMPT_CACHING": "1",  # The prompt is one block, so each call would pay to cache it in vain.
        "CLAUDECODE": "",  # A hook inherits this variable, which would mark a nested session.
    }

    def _ask(self, body: Json, folder: Path) -> Json:
        arguments = ["--print", "--safe-mode", "--tools", "", "--no-session-persistence"]
        arguments += ["--disable-slash-commands", "--output-format=json", "--system-prompt-file=system.txt"]
        arguments += [f"--{name}={body[name]}" for name in ("model", "effort") if name in body]
        records, said = self._run(arguments, folder, body["text"], self._VARIABLES)
        result = next((record for record in records if record.get("type") == "result"), {})
        if result.get("is_error") or "result" not in result:
            raise self._failure(str(result.get("result") or said))
        tokens = result.get("usage") or {}
        written = tokens.get("cache_creation_input_tokens", 0)
        usage = Usage(
            calls=1,
            fresh_tokens=tokens.get("input_tokens", 0) + written,
            written_tokens=written,
            cached_tokens=tokens.get("cache_read_input_tokens", 0),
            output_tokens=tokens.get("output_tokens", 0),
            cost=result.get("total_cost_usd"),
        )
        return {"text": result["result"], "usage": usage}


class Codex(Program):
    command, login = "codex", "codex login"
    _FEATURES = (
        *("hooks", "plugins", "apps", "memories", "shell_tool", "unified_exec", "shell_snapshot"),
        *("multi_agent", "goals", "view_image", "image_generation", "sleep_tool", "tool_suggest"),
        *("multi_agent_v2", "code_mode", "code_mode_only", "request_permissions_tool"),
    )
    _SETTINGS = (
        *(f"features.{name}=false" for name in _FEATURES),
        "agents.enabled=false",
        "tools.experimental_request_user_input.enabled=false",
        "tools.update_plan.enabled=false",
        "web_search='disabled'",
        "approval_policy='never'",
        "notify=[]",
        "history.persistence='none'",
        "project_doc_max_bytes=0",
        "skills.include_instructions=false",
        "include_environment_context=false",
        "include_permissions_instructions=false",
    )
    # Codex's catalog gives each model tools that no setting turns off, so it gets a copy without them.
    _NO_TOOLS: ClassVar[Json] = {
        "tool_mode": None,
        "multi_agent_version": None,
        "apply_patch_tool_type": None,
        "experimental_supported_tools": [],
        "supports_search_tool": False,
    }
    _catalog = ""

    def _ask(self, body: Json, folder: Path) -> Json:
        self._catalog = self._catalog or self._catalog_without_tools(folder)
        (folder / "models.json").write_text(self._catalog)
        servers = ", ".join(f"{json.dumps(name)} = {{enabled = false}}" for name in self._mcp_servers())
        # `$name` in a run's text would add the user's skill of that name to the request, so such skills are
        # turned off.
        names = [*dict.fromkeys(_SKILL.findall(body["text"]))][:_MOST_SKILLS]
        skills = ", ".join(f"{{name = '{name}', enabled = false}}" for name in names)
        settings = [*self._SETTINGS, f"mcp_servers={{{servers}}}", f"skills.config=[{skills}]"]
        quoted = {
            "model_instructions_file": folder / "system.txt",
            "model_catalog_json": folder / "models.json",
        }
        quoted |= {"model_reasoning_effort": body["effort"]} if "effort" in body else {}
        settings += [f"{name}={json.dumps(str(text), ensure_ascii=False)}" for name, text in quoted.items()]
        arguments = ["exec", "--ephemeral", "--json", "--skip-git-repo-check", "--sandbox=read-only"]
        arguments += [f"--model={body['model']}", *(f"--config={setting}" for setting in settings)]
        records, said = self._run(arguments, folder, body["text"])
        last = {record.get("type"): record for record in records}
        if "turn.completed" not in last:
            raise self._failure(str(nested(last.get("turn.failed"), "error", "message") or said))
        items = [record.get("item") for record in records if record.get("type") == "item.completed"]
        texts = [nested(item, "text") for item in items if nested(item, "type") == "agent_message"]
        tokens = last["turn.completed"].get("usage") or {}
        cached = tokens.get("cached_input_tokens", 0)
        usage = Usage(
            calls=1,
            fresh_tokens=tokens.get("input_tokens", 0) - cached,
            written_tokens=tokens.get("cache_write_input_tokens", 0),
            cached_tokens=cached,
            output_tokens=tokens.get("output_tokens", 0),
        )
        cost = prices.price(usage, "openai", body["model"], "")
        return {"text": "\n".join(texts), "usage": replace(usage, cost=cost)}

    def _catalog_without_tools(self, folder: Path) -> str:
        records, said = self._run(["debug", "models"], folder)
        if not (records and "models" in records[0]):
            raise self._failure(said)
        return json.dumps({"models": [model | self._NO_TOOLS for model in records[0]["models"]]})

    @staticmethod
    def _mcp_servers() -> set[str]:
        """Return the names of the user's MCP servers. Codex can only turn them off one by one."""
        names: set[str] = set()
        for folder in ("/etc/codex", os.environ.get("CODEX_HOME") or Path.home() / ".codex"):
            with suppress(OSError, ValueError):  # Codex itself reports a file that it cannot read
                text = Path(folder, "config.toml").read_text(encoding="utf-8-sig")
                names.update(tomllib.loads(text).get("mcp_servers", ()))
        return names


PROGRAMS: dict[str, type[Program]] = {"claude-code": ClaudeCode, "codex": Codex}


def _objects(output: bytes) -> Iterator[Json]:
    """Yield the JSON objects in a program's output.

    Claude Code prints a list of records in place of one if its settings say `verbose`.
    """
    for line in output.splitlines():
        with suppress(ValueError):
            found = json.loads(line)
            yield from (
                one for one in (found if isinstance(found, list) else [found]) if isinstance(one, dict)
            )


def _end(process: "subprocess.Popen[bytes]") -> None:
    """End a program, and all that it has started."""
    _running.discard(process)
    with suppress(OSError, AttributeError):  # The processes have all ended, or this is Windows.
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()


lifecycle.at_exit(lambda _: [*map(_end, list(_running))], order=3)
lifecycle.in_child(_running.clear)
