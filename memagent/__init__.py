"""A sidecar that reminds an LLM agent of what it already learned. docs/api.md lists what is public."""

from .errors import MemagentError, SettingsError, StoreError
from .hooks import skip
from .intercept import with_memory, wrap
from .loop import RunHandle, Sidecar

__all__ = [
    "MemagentError",
    "RunHandle",
    "SettingsError",
    "Sidecar",
    "StoreError",
    "skip",
    "with_memory",
    "wrap",
]
