"""A project, with every verb that the command line has."""

from goldseam.alerts.commands import Alerting
from goldseam.config.problems import Problem
from goldseam.diagnosis.diagnose import Diagnosing
from goldseam.governance.audit import Governing
from goldseam.integrations.odcs.commands import Exchanging
from goldseam.integrations.openlineage.connect import Broadcasting
from goldseam.maintenance.commands import Upkeep
from goldseam.monitors.monitor import Monitoring
from goldseam.on_spark import OnSpark
from goldseam.operations.runs import Running
from goldseam.reports.sql import Inspecting
from goldseam.reports.status import Reporting
from goldseam.scheduler.commands import Scheduling
from goldseam.with_tokens import WithTokens


class Project(
    Broadcasting,
    Reporting,
    Scheduling,
    Governing,
    Monitoring,
    Diagnosing,
    Alerting,
    Upkeep,
    Running,
    Inspecting,
    Exchanging,
    OnSpark,
    WithTokens,
):
    """Each group of verbs is in a module of its own, and `ProjectCore` holds what they share."""

    def validate(self) -> list[Problem]:
        """Every error, warning and note about the YAML, its SQL, the graphs, the owners and the runbooks."""
        from goldseam.governance.validation import find_problems

        return find_problems(self.config, self.engine_type)
