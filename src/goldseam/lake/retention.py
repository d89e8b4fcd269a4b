"""How long a table's own properties say that its replaced files and its log are kept."""

import re
from collections.abc import Mapping
from datetime import timedelta

FILE_RETENTION = "delta.deletedFileRetentionDuration"
LOG_RETENTION = "delta.logRetentionDuration"

_TERM = r"(\d{1,9}(?:\.\d+)?)\s*(week|day|hour|minute|second|millisecond|microsecond)s?"
_LONGEST = timedelta(days=36_500)


def file_retention(properties: Mapping[str, str]) -> timedelta:
    """Returns the table's retention, in any of Spark's spellings. None set is zero, and an unreadable one a century."""
    text = properties.get(FILE_RETENTION, "0 days").lower()
    if not re.fullmatch(rf"\s*(?:interval)?(?:\s*{_TERM})+\s*", text):
        return _LONGEST
    seconds = sum(float(n) * timedelta(**{f"{unit}s": 1}).total_seconds() for n, unit in re.findall(_TERM, text))
    return timedelta(seconds=min(seconds, _LONGEST.total_seconds()))


def may_clean_log(properties: Mapping[str, str]) -> bool:
    """Returns whether `deltalake` may drop old log entries. It takes `90 days`, which Spark reads, for 30 days."""
    is_on = properties.get("delta.enableExpiredLogCleanup", "true").lower() != "false"
    retention = properties.get(LOG_RETENTION)
    return is_on and (
        retention is None or bool(re.fullmatch(r"interval \d+ (week|day|hour|minute|second)s?", retention))
    )
