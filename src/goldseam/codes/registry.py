"""The built-in codes, and who answers for each."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    OK = "OK"
    WARN = "WARN"
    FAILED = "FAILED"

    @property
    def severity(self) -> int:
        return list(Status).index(self)


class Role(StrEnum):
    SOURCE = "source"
    PLATFORM = "platform"
    SILVER = "silver"
    GOLD = "gold"
    ADMIN = "admin"


class Code(StrEnum):
    NONE = "NONE"
    RAW_QUARANTINE = "RAW-QUARANTINE"
    RAW_REJECTS = "RAW-REJECTS"
    RAW_SCHEMA = "RAW-SCHEMA"
    RAW_EXPECTATION = "RAW-EXPECTATION"
    RAW_UNREADABLE = "RAW-UNREADABLE"
    RAW_EMPTY = "RAW-EMPTY"
    RAW_UNREACHABLE = "RAW-UNREACHABLE"
    RAW_DENIED = "RAW-DENIED"
    RAW_VOLUME = "RAW-VOLUME"
    RAW_SUSPECT = "RAW-SUSPECT"
    RAW_DELETES = "RAW-DELETES"
    RAW_TOTALS = "RAW-TOTALS"
    RAW_EXPIRED = "RAW-EXPIRED"
    RAW_ORPHANS = "RAW-ORPHANS"
    CFG_INVALID = "CFG-INVALID-01"
    CFG_CONTRACT = "CFG-CONTRACT-01"
    CFG_DATE_FIX = "CFG-DATE-FIX-01"
    CFG_PARTITION_FIX = "CFG-PARTITION-FIX-01"
    CFG_TABLE = "CFG-TABLE-01"
    CFG_STATE = "CFG-STATE-01"
    CFG_SYNC = "CFG-SYNC-01"
    OPS_STORAGE = "OPS-STORAGE-01"
    OPS_CRASH = "OPS-CRASH-01"
    OPS_TIMEOUT = "OPS-TIMEOUT-01"
    OPS_CANCELED = "OPS-CANCELED-01"
    OPS_COMMAND = "OPS-COMMAND-01"
    OPS_BUSY = "OPS-BUSY-01"
    OPS_LOCK = "OPS-LOCK-01"
    OPS_IDEMPOTENCY = "OPS-IDEMPOTENCY-01"
    OPS_ERASURE = "OPS-ERASURE-01"
    OPS_SLOW = "OPS-SLOW-01"
    OPS_STALE = "OPS-STALE-01"
    OPS_NOTIFY = "OPS-NOTIFY-01"
    UNEXPECTED = "UNEXPECTED"


class Urgency(StrEnum):
    """The choice of an owner's channels for a code. A FAILED task is urgent even where its code is `DIGEST`."""

    URGENT = "urgent"
    DIGEST = "digest"
    SILENT = "silent"


@dataclass(frozen=True)
class CodeSpec:
    role: Role
    role_in_model: Role | None = None
    transient: bool = False
    urgency: Urgency = Urgency.URGENT

    def role_for(self, *, in_model: bool) -> Role:
        return (in_model and self.role_in_model) or self.role


SPECS: dict[str, CodeSpec] = {
    Code.RAW_QUARANTINE: CodeSpec(Role.SOURCE, urgency=Urgency.DIGEST),
    Code.RAW_REJECTS: CodeSpec(Role.SOURCE),
    Code.RAW_SCHEMA: CodeSpec(Role.SOURCE),
    Code.RAW_EXPECTATION: CodeSpec(Role.SOURCE, Role.GOLD),
    Code.RAW_UNREADABLE: CodeSpec(Role.SOURCE),
    Code.RAW_EMPTY: CodeSpec(Role.PLATFORM),
    Code.RAW_UNREACHABLE: CodeSpec(Role.PLATFORM, transient=True),
    Code.RAW_DENIED: CodeSpec(Role.PLATFORM),
    Code.RAW_VOLUME: CodeSpec(Role.SOURCE, Role.GOLD, urgency=Urgency.DIGEST),
    Code.RAW_SUSPECT: CodeSpec(Role.SILVER, urgency=Urgency.DIGEST),
    Code.RAW_DELETES: CodeSpec(Role.SOURCE),
    Code.RAW_TOTALS: CodeSpec(Role.SOURCE),
    Code.RAW_EXPIRED: CodeSpec(Role.SOURCE),
    Code.RAW_ORPHANS: CodeSpec(Role.SOURCE, Role.GOLD, urgency=Urgency.DIGEST),
    Code.CFG_INVALID: CodeSpec(Role.SILVER, Role.GOLD),
    Code.CFG_CONTRACT: CodeSpec(Role.SILVER),
    Code.CFG_DATE_FIX: CodeSpec(Role.SILVER),
    Code.CFG_PARTITION_FIX: CodeSpec(Role.PLATFORM),
    Code.CFG_TABLE: CodeSpec(Role.PLATFORM),
    Code.CFG_STATE: CodeSpec(Role.PLATFORM),
    Code.CFG_SYNC: CodeSpec(Role.PLATFORM, urgency=Urgency.DIGEST),
    Code.OPS_STORAGE: CodeSpec(Role.PLATFORM, transient=True),
    Code.OPS_CRASH: CodeSpec(Role.PLATFORM, transient=True),
    Code.OPS_TIMEOUT: CodeSpec(Role.PLATFORM),
    Code.OPS_CANCELED: CodeSpec(Role.PLATFORM, urgency=Urgency.SILENT),
    Code.OPS_COMMAND: CodeSpec(Role.PLATFORM),
    Code.OPS_BUSY: CodeSpec(Role.PLATFORM, urgency=Urgency.SILENT),
    Code.OPS_LOCK: CodeSpec(Role.PLATFORM),
    Code.OPS_IDEMPOTENCY: CodeSpec(Role.PLATFORM),
    Code.OPS_ERASURE: CodeSpec(Role.PLATFORM),
    Code.OPS_SLOW: CodeSpec(Role.PLATFORM),
    Code.OPS_STALE: CodeSpec(Role.PLATFORM),
    Code.OPS_NOTIFY: CodeSpec(Role.PLATFORM),
    Code.UNEXPECTED: CodeSpec(Role.SILVER, Role.GOLD),
}


def is_transient(code: str) -> bool:
    return code in SPECS and SPECS[code].transient
