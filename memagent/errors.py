"""The exceptions that memagent raises. None of them ever surfaces inside an agent's model call."""


class MemagentError(Exception):
    """The root of all of memagent's errors. The message is one line that names the cause."""


class SettingsError(MemagentError, ValueError):
    """A setting is unknown or has a wrong value."""


class RecordingError(MemagentError):
    """A recorded run cannot be read."""


class StoreError(MemagentError):
    """The store cannot be opened, read or written."""


class ModelError(MemagentError):
    """A call to the memory model failed. `status` is None when no answer came at all."""

    def __init__(
        self, message: str, status: int | None = None, *, timed_out: bool = False, retry_after: float = 0.0
    ) -> None:
        super().__init__(message)
        self.status = status
        self.timed_out = timed_out
        self.retry_after = retry_after  # the seconds that the server has asked us to wait

    @property
    def transient(self) -> bool:
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500


class QuotaError(ModelError):
    """A borrowed model is out of quota, so any further memory call would use up the agent's own quota."""
