"""The notices with which an action leads to its result. An address names one, so no link can bring its own text."""

from enum import Enum

from goldseam.console.forms import with_query


class Notice(Enum):
    RUNNING = "The same request was already running, so no second run was started. This is its run."
    REPAIRING = "This run was already being repaired, so no second repair was started."
    REPAIRED = "This run had been repaired in the meantime, so no second repair was started."
    SUCCEEDED = "Nothing was run, since this run has nothing left to repair."
    LOCKED = "No repair was started, since it would meet an abandoned lock. Unlock and repair in one step here."
    ENDED = "This run had already ended, so there was nothing to cancel."
    RESOLVED = "This incident had already been resolved, so there was nothing to do."
    UNSILENCED = "That silence had already ended."
    RESILENCED = "That silence had been replaced by a newer one, which was left in force."
    UNLOCKED = "The lock was released."
    RELEASED = "That lock had already been released."

    def at(self, address: str) -> str:
        return with_query(address, notice=self.name.lower())
