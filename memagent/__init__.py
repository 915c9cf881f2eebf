"""A sidecar that reminds an LLM agent of what it already learned. docs/api.md lists what is public."""

from .errors import MemagentError, SettingsError, StoreError
from .intercept.decorator import with_memory, wrap
from .intercept.patch import skip
from .memory.agent import Answer, MemoryAgent, Question
from .memory.guard import Policy, Withheld, guard
from .memory.preset import Preset
from .memory.reminder import Reminder
from .memory.schedule import Trigger
from .memory.tools import ToolCall
from .sidecar import RunHandle, Sidecar
from .store.control import Store

__all__ = [
    "Answer",
    "MemagentError",
    "MemoryAgent",
    "Policy",
    "Preset",
    "Question",
    "Reminder",
    "RunHandle",
    "SettingsError",
    "Sidecar",
    "Store",
    "StoreError",
    "ToolCall",
    "Trigger",
    "Withheld",
    "guard",
    "skip",
    "with_memory",
    "wrap",
]
