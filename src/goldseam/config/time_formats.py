"""The `formats` that have a name, since their values are counts."""

from datetime import date

EPOCHS = {"epoch_s": 1, "epoch_ms": 10**3, "epoch_us": 10**6, "epoch_ns": 10**9}
"""Each format's counts in a second."""
SERIALS = {"excel": date(1899, 12, 30), "excel_1904": date(1904, 1, 1)}
"""Each format's day 0."""
NAMED_FORMATS = (*EPOCHS, *SERIALS, "dotnet")
