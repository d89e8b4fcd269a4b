"""The record of each erasure, and the keyed hashes that keep its values out. The lake has a copy of both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from goldseam.state.records import Records


@dataclass(frozen=True)
class Erasure:
    erasure_id: str
    subject: str
    value_count: int
    reason: str
    erased_by: str
    erased_at: datetime
    finished_at: datetime | None = None
    """None until it, or a later one of its subject, has succeeded."""
    erased_rows: int = 0
    rows_by_table: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Hashes:
    erasure_id: str
    subject: str
    salt: str
    key_check: str | None
    """Tells the `erasure_key` that it was made with. None if there was none."""
    digests: Sequence[str] = ()
    """Of each value."""
    lengths: Sequence[int] = ()
    """Of the values, by which they are found inside a text."""
    versions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By table: of each erased key together with another value that it has had."""
    until: Mapping[str, str] = field(default_factory=dict)
    """By table: its newest batch at the time. In a later one, such a row is news, and no resend."""
    rebuilds: Sequence[str] = ()
    """The tables whose silver must be rebuilt before it has finished."""


erasures = Records(Erasure, "erasures", key=["erasure_id"], text=["reason"], big=["erased_rows"])
hashes = Records(Hashes, "erasure_hashes", key=["erasure_id"])
