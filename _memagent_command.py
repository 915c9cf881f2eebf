"""Start the `memagent` command.

This file stands outside the package because a coding agent runs `memagent hook` at each event, and importing
the package takes many times as long as the hook does.
"""
# ruff: noqa: PTH110, PTH118, PTH120

import os
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType


def main() -> None:
    if sys.argv[1:2] == ["hook"] and not {"--help", "--for-plugin"}.intersection(sys.argv):
        sys.exit(_client().shared_hook(sys.argv[2:]))
    from memagent import cli

    cli.main()


def _client() -> ModuleType:
    """Load the hook's client alone. It is inside the package when installed, and beside it in a clone."""
    top, client = os.path.dirname(__file__), ModuleType("client")
    installed = os.path.join(top, "memagent/adapters/hosts/client.py")
    path = installed if os.path.exists(installed) else os.path.join(top, "adapters/hosts/client.py")
    SourceFileLoader("client", path).exec_module(client)
    return client
