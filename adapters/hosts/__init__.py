"""Serve the coding agents that run hooks: Claude Code, Codex, Gemini CLI and OpenCode. Each is a "host".

host ─▶ client.py ─▶ daemon.py ─▶ hooks.py ─▶ ActiveRun
                                 └─▶ the host's own file, which reads events and words answers
"""

from .base import Host
from .claude import Claude
from .codex import Codex
from .gemini import Gemini
from .opencode import OpenCode

HOSTS: dict[str, Host] = {host.name: host for host in (Claude(), Codex(), Gemini(), OpenCode())}
