"""Stored times that lie in the future, because a clock was wrong then or is wrong now.

Nothing tells which of the two it is. So such a time is passed over when it is read, and history is never rewritten.
"""

from datetime import datetime, timedelta

SKEW = timedelta(minutes=5)
"""How far apart the clocks of two hosts that share a store may be."""


def horizon(now: datetime) -> datetime:
    """Returns the latest time at which something can have happened."""
    return now + SKEW


def is_ahead(moment: datetime | None, now: datetime) -> bool:
    return moment is not None and moment > horizon(now)
