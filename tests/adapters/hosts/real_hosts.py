"""The four hosts from npm, each with a home of its own and a scripted model on loopback."""

import json
import os
import secrets
import subprocess
from pathlib import Path

from loopback import Provider, Raw, Say

PROGRAMS = Path(__file__).parent / "programs/node_modules/.bin"
KEY = "agent-key-0123456789"


class Model(Provider):
    """It also speaks Gemini's API, and answers a host's side requests, such as for a title, by itself."""

    def answer(self, seen):
        if ":streamGenerateContent" in seen.path or ":generateContent" in seen.path:
            return self._gemini(seen)
        if seen.path.endswith("/chat/completions") and b'"tools"' not in seen.content:
            chunk = {"choices": [{"index": 0, "delta": {"content": "A summary."}, "finish_reason": "stop"}]}
            return _stream(chunk)
        return super().answer(seen)

    def _gemini(self, seen):
        said = Say("A summary.")
        if b"functionDeclarations" in seen.content:
            self.requests.append(seen)
            said = self.agent(seen)
        parts = [{"text": said.text}] * bool(said.text)
        parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in said.calls]
        whole = {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}
        whole["usageMetadata"] = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
        return Raw(200, whole) if ":generateContent" in seen.path else _stream(whole)


def _stream(event):
    return Raw(200, [f"data: {json.dumps(event)}\n\n".encode()], {"content-type": "text/event-stream"})


class Program:
    name = shell = logs = ""  # `logs` is where under its home the host keeps its conversations
    argument = "command"

    def __init__(self, model, home, project):
        self.model, self.home, self.project = model, home, project
        self.env = {"HOME": str(home), "PATH": os.environ["PATH"], "SHELL": "/bin/bash", "NO_COLOR": "1"}
        # Whatever a host still wants from outside goes to the loopback server, which does not pass it on.
        self.env |= {"HTTPS_PROXY": model.root, "HTTP_PROXY": model.root, "NO_PROXY": "127.0.0.1,localhost"}
        self.env |= {name: os.environ[name] for name in ("XDG_RUNTIME_DIR",) if name in os.environ}
        self.env |= {"DO_NOT_TRACK": "1"} | self.set_up()

    def act(self, *commands, text=""):
        return Say(text, [(self.shell, self.arguments(command)) for command in commands], thinks=False)

    def arguments(self, command):
        return {self.argument: command}

    def run(self, prompt, *, resume=False):
        done = subprocess.run(
            [PROGRAMS / self.name, *self.command(prompt, resume)],
            cwd=self.project,
            env=self.env | {"PWD": str(self.project)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def write(self, name, content):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(content if isinstance(content, str) else json.dumps(content))


class Claude(Program):
    name, shell, logs = "claude", "Bash", ".claude/projects"
    flags = ()

    def set_up(self):
        quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
        return {"ANTHROPIC_BASE_URL": self.model.root, "ANTHROPIC_API_KEY": KEY} | quiet

    def command(self, prompt, resume):
        tools = ["--tools", "Bash,Agent", "--allowedTools", "Bash,Agent", "--permission-mode", "acceptEdits"]
        shown = ["--output-format", "stream-json", "--verbose"]
        return ["-p", prompt, *tools, *shown, *self.flags, *["--continue"] * resume]


class Codex(Program):
    name, shell, argument, logs = "codex", "exec_command", "cmd", ".codex/sessions"
    chosen_model = 'model = "agent"'

    def set_up(self):
        self.write(
            ".codex/config.toml",
            f"""
            {self.chosen_model}
            model_provider = "loopback"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            features = {{apps = false, plugins = false, daemon_auto_start = false, shell_snapshot = false}}
            model_providers.loopback.name = "loopback"
            model_providers.loopback.base_url = "{self.model.url}"
            model_providers.loopback.stream_max_retries = 0
            projects."{self.project}".trust_level = "trusted"
            """,
        )
        return {}

    def command(self, prompt, resume):
        # A person trusts new hooks once, in /hooks. And Codex's sandbox does not start inside a container.
        flags = ["--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"]
        return ["exec", *flags, *["resume", "--last"] * resume, prompt]


class CodexWithItsDefaultModel(Codex):
    """This model has no shell tool. It runs commands from a script, which it sends to the tool `exec`."""

    chosen_model = ""

    def act(self, *commands, text=""):
        lines = [f"text(await tools.exec_command({json.dumps(self.arguments(c))}));" for c in commands]
        call = {"type": "custom_tool_call", "name": "exec", "call_id": f"call_{secrets.token_hex(8)}"}
        said = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}]
        return Say(first=[*said * bool(text), call | {"input": "\n".join(lines)}], thinks=False)


class Gemini(Program):
    name, shell, logs = "gemini", "run_shell_command", ".gemini/tmp"

    def set_up(self):
        settings = {"general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False}}
        settings |= {"privacy": {"usageStatisticsEnabled": False}, "telemetry": {"enabled": False}}
        settings |= {"security": {"auth": {"selectedType": "gemini-api-key"}}, "tools": {"useRipgrep": False}}
        self.write(".gemini/settings.json", settings)
        env = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
        env["NODE_OPTIONS"] = "--disable-wasm-trap-handler"  # it would reserve 10 GB of address space
        env["NODE_COMPILE_CACHE"] = str(PROGRAMS.with_name(".compiled"))
        return {"GOOGLE_GEMINI_BASE_URL": self.model.root, "GEMINI_API_KEY": KEY} | env

    def command(self, prompt, resume):
        return ["--yolo", "--model", "gemini-2.5-pro", *["--resume", "latest"] * resume, "--prompt", prompt]


class OpenCode(Program):
    name, shell, logs = "opencode", "bash", ".local/share/opencode"

    def set_up(self):
        provider = {"npm": "@ai-sdk/openai-compatible", "models": {"agent": {}}}
        provider["options"] = {"baseURL": self.model.url, "apiKey": KEY}
        settings = {"model": "loopback/agent", "provider": {"loopback": provider}, "snapshot": False}
        self.write(".config/opencode/opencode.json", settings | {"autoupdate": False, "share": "disabled"})
        off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        # It would install its plugin library beside each plugin, which ours does not need.
        return {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"npm_config_offline": "true"}

    def arguments(self, command):
        return {"command": command, "description": "a command"}

    def command(self, prompt, resume):
        return ["run", *["--continue"] * resume, prompt]


ALL = [Claude, Codex, Gemini, OpenCode]
