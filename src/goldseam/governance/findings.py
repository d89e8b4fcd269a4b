"""The findings that `audit` reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from goldseam.state.deployments import Deployment


class AuditKind(StrEnum):
    NOT_DEPLOYED = "not_deployed"
    NOT_COMMITTED = "not_committed"
    BAD_DEPLOYMENT = "bad_deployment"
    INVALID_CONFIG = "invalid_config"
    NEVER_RAN = "never_ran"
    NO_TABLE = "no_table"
    NO_CONFIG = "no_config"
    NOT_IN_SILVER = "not_in_silver"
    DATED_AHEAD = "dated_ahead"
    UNUSED_DATE_FIX = "unused_date_fix"
    NO_ROUTE = "no_route"
    ENDORSEMENT_LAPSED = "endorsement_lapsed"
    ERASURE_UNFINISHED = "erasure_unfinished"
    NOT_CHECKED = "not_checked"


@dataclass(frozen=True)
class AuditFinding:
    kind: AuditKind
    subject: str
    """A file, a task, a table or an owner."""
    message: str
    diff: str | None = None
    """The diff from the deployed file to the one in Git, with secrets masked."""
    next_command: str | None = None
    """The command that `message` ends in, if any."""


@dataclass(frozen=True)
class DriftReport:
    findings: Sequence[AuditFinding]
    deployment: Deployment | None
    """The current deployment, which the project's files were compared with."""
    not_compared: str | None
    """Why the files could not be compared with a deployment, if they could not."""
