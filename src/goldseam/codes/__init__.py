"""Every way a task can end: its code, the role that answers for it, and its runbook."""

from goldseam.codes.errors import GoldseamError, LoadError, UsageError, missing_extra, suggestion, unknown
from goldseam.codes.registry import SPECS, Code, Role, Status, Urgency, is_transient

__all__ = ["SPECS", "Code", "Role", "Status", "Urgency", "is_transient"]
__all__ += ["GoldseamError", "LoadError", "UsageError", "missing_extra", "suggestion", "unknown"]
