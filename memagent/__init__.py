"""A sidecar that reminds an LLM agent of what it already learned. docs/api.md lists what is public."""

from .control import Store
from .errors import MemagentError, SettingsError, StoreError
from .hooks import skip
from .intercept import with_memory, wrap
from .loop import RunHandle, Sidecar

__all__ = [
    "MemagentError",
    "RunHandle",
    "SettingsError",
    "Sidecar",
    "Store",
    "StoreError",
    "skip",
    "with_memory",
    "wrap",
]
