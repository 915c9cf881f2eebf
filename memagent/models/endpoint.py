"""Resolve a named model's provider, server, key and client. Nothing else reads the providers' variables."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Self

from ..errors import SettingsError
from ..settings import Settings

# A provider's SDK accepts these variables in place of a key.
_TOKENS = {
    "anthropic": ("ANTHROPIC_AUTH_TOKEN",),
    "gemini": ("GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"),
}
# These need no key: boto3 has many ways to find credentials, Ollama needs none, and a program has its own
# login.
_KEYLESS = ("bedrock", "ollama", "claude-code", "codex")
_EXTRAS = {"gemini": "google.genai", "bedrock": "boto3", "ollama": "ollama"}


@dataclass(frozen=True)
class Endpoint:
    model: str  # PROVIDER:NAME
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    in_hooks: bool = False  # whether this process shares its environment with a coding agent

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Return the endpoint of the memory model that the settings name."""
        return cls(str(settings.model), settings.base_url, next(iter(settings.secrets), None))

    @property
    def provider(self) -> str:
        return self.model.partition(":")[0]

    @property
    def name(self) -> str:
        return self.model.partition(":")[2]

    @property
    def server(self) -> str | None:
        """The server's URL, or None for the provider's own server."""
        given = self.base_url or os.environ.get(f"{self.provider.upper()}_BASE_URL")
        if given or self.provider != "ollama":
            return given
        host = os.environ.get("OLLAMA_HOST") or "127.0.0.1"
        return host if "://" in host else f"http://{host}" if ":" in host else f"http://{host}:11434"

    @property
    def key_variable(self) -> str:
        return f"{self.provider.upper()}_API_KEY"

    @property
    def key(self) -> str | None:
        """The key to give a client.

        A server of the user's own may need no key, but the SDKs insist on one, so they get a placeholder.
        """
        given = self.api_key or os.environ.get(self.key_variable)
        return given or ("none" if self.server and not self._has_token else None)

    def check_key(self, role: str, *, or_token: bool = True) -> None:
        if not (self.key or self.server or self.provider in _KEYLESS or (or_token and self._has_token)):
            raise SettingsError(f"{role}, {self.model}, needs a key: set {self.key_variable}")

    def check_sdk(self) -> None:
        with suppress(ImportError):
            if self.provider not in _EXTRAS or find_spec(_EXTRAS[self.provider]):
                return
        raise SettingsError(f"{self.model} needs its SDK: pip install 'memagent[{self.provider}]'")

    def sdk(self) -> Any:
        return __import__(self.provider)

    def client(self, **options: Any) -> Any:
        make = self.sdk().OpenAI if self.provider == "openai" else self.sdk().Anthropic
        return make(api_key=self.key, base_url=self.server, **options)

    @property
    def _has_token(self) -> bool:
        return any(map(os.environ.get, _TOKENS.get(self.provider, ())))
