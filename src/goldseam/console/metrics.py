"""`status` in Prometheus' text format."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from goldseam.reports.status import ProjectStatus

MEDIA_TYPE = "text/plain; version=0.0.4"

_Sample = tuple[Mapping[str, str | None], float]

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def exposition(status: ProjectStatus) -> str:
    lines = []
    for name, (meaning, samples) in _gauges(status).items():
        lines += [f"# HELP goldseam_{name} {meaning}", f"# TYPE goldseam_{name} gauge", *_lines(name, samples)]
    return "\n".join(lines) + "\n"


def _gauges(status: ProjectStatus) -> dict[str, tuple[str, Iterable[_Sample]]]:
    tables = [({"table": each.table, "domain": each.domain}, each) for each in status.tables if each.enabled]
    incidents = Counter((incident.code, incident.owner) for incident in status.incidents)
    tick = status.scheduler.last_tick_at
    return {
        "open_incidents": ("Incidents that are open.", [({}, len(status.incidents))]),
        "owner_open_incidents": (
            "Open incidents by code and owner.",
            [({"code": code, "owner": owner}, count) for (code, owner), count in incidents.items()],
        ),
        "table_failed": (
            "1 if the table's last task FAILED.",
            [(labels, int(table.status == "FAILED")) for labels, table in tables],
        ),
        "table_stale": (
            "1 if the table is later than promised or predicted.",
            [(labels, int(table.condition == "stale")) for labels, table in tables],
        ),
        "table_rows": (
            "Rows in the table.",
            [(labels, table.rows) for labels, table in tables if table.rows is not None],
        ),
        "table_last_success_timestamp_seconds": (
            "When the table's task last succeeded.",
            [(labels, table.succeeded_at.timestamp()) for labels, table in tables if table.succeeded_at],
        ),
        "scheduler_last_tick_timestamp_seconds": (
            "When the scheduler last ticked.",
            [({}, tick.timestamp())] if tick else [],
        ),
        "scheduler_stopped": ("1 if ticks are needed and have stopped.", [({}, int(status.scheduler.has_stopped))]),
        "abandoned_locks": ("Locks whose holder is dead or overdue.", [({}, len(status.abandoned_locks))]),
        "config_errors": ("Errors in the project's files.", [({}, len(status.config_errors))]),
    }


def _lines(name: str, samples: Iterable[_Sample]) -> Iterator[str]:
    for labels, value in samples:
        listed = ",".join(f'{key}="{(text or "").translate(_ESCAPES)}"' for key, text in labels.items())
        yield f"goldseam_{name}{{{listed}}} {value}" if listed else f"goldseam_{name} {value}"
