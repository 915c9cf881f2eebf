"""The services that all runs of one sidecar share."""

from collections.abc import Callable
from dataclasses import replace

from .._support.faults import Faults
from .._support.masking import guarded
from .._support.text import digest
from ..matching.sanitize import Sanitizer
from ..memory.schedule import Schedule
from ..models.borrowed import BorrowedModels
from ..models.named import named
from ..settings import Settings
from ..store.client import StoreClient
from ..wire.reader import Reader
from ..wire.shapes import Reply
from .deadline import Deadline
from .notes import Refusals
from .pins import Pins

_WAIT_AT_EXIT = 20.0


class Services:
    def __init__(self, settings: Settings, schedule: Schedule, *, live: bool) -> None:
        """Set up the services.

        Without a `live` agent there is no deadline and no pause, so the results do not depend on timing.
        """
        self.settings, self.schedule, self.live = settings, schedule, live
        self.without_drafts = schedule.without_drafts(settings.every)
        self.redact: Callable[[str], str] = guarded(settings.redact) if settings.redact else str
        self.faults = Faults(live=live)
        self.store = StoreClient(settings.store, self.faults)
        self.agent = named(settings)  # None if the agent's own model is to be borrowed
        self.borrowed_models = BorrowedModels(self.faults)
        self.reader = Reader()
        self.pins = Pins(self.store, self.faults)
        self.refusals: dict[str, Refusals] = {}  # the refusals of reminders, by server and model
        self.wait_at_exit = schedule.deadline or _WAIT_AT_EXIT
        # This holds a function that records each reply that a provider has queued, by tenant and reply id.
        self.queued: dict[tuple[str, str], Callable[[Callable[[], Reply]], None]] = {}

    def private(self, sanitizer: Sanitizer, secrets: tuple[str, ...] = ()) -> Sanitizer:
        """Return a sanitizer that also removes these secrets, our own key, and what `redact` finds."""
        return replace(sanitizer, secrets=secrets + self.settings.secrets, redact=self.redact)

    def holds_out(self, name: str) -> bool | None:
        """Say whether memory stays silent in the run of this name, or None if there is no holdout."""
        if not self.settings.holdout or self.settings.shadow:
            return None
        return int(digest("holdout", name)[:8], 16) < self.settings.holdout * 2**32

    def deadline(self) -> Deadline:
        return Deadline(self.schedule.deadline if self.live else None)
