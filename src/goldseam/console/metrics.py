"""The project's status as Prometheus gauges, for `/metrics`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from goldseam.conditions.conditions import Condition
from goldseam.reports.status import ProjectStatus

MEDIA_TYPE = "text/plain; version=0.0.4"

_Sample = tuple[Mapping[str, str | None], float]

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def exposition(status: ProjectStatus) -> str:
    return "".join(f"{line}\n" for gauge in _gauges(status) for line in gauge)


def _gauges(status: ProjectStatus) -> Iterator[Iterator[str]]:
    yield _gauge("open_incidents", "Incidents that are open.", [({}, len(status.incidents))])
    incidents = Counter((incident.code, incident.owner) for incident in status.incidents)
    by_owner = [({"code": code, "owner": owner}, count) for (code, owner), count in incidents.items()]
    yield _gauge("owner_open_incidents", "Open incidents by code and owner.", by_owner)

    tables = [({"table": each.table, "domain": each.domain}, each) for each in status.tables if each.enabled]
    failed = [(labels, int(table.status == "FAILED")) for labels, table in tables]
    yield _gauge("table_failed", "1 if the table has failed, until it is mended.", failed)
    stale = [(labels, int(table.is_stale)) for labels, table in tables]
    yield _gauge("table_stale", "1 if the table is later than promised or predicted.", stale)
    conditions = [({**labels, "condition": table.condition}, 1) for labels, table in tables]
    yield _gauge("table_condition", "1, with the table's condition as a label.", conditions)
    for condition in (Condition.OK, Condition.INCOMPLETE, Condition.BEHIND, Condition.BROKEN):
        samples = [(labels, int(table.condition is condition)) for labels, table in tables]
        yield _gauge(f"table_{condition}", f"1 if the table's condition is {condition}.", samples)
    missing = [(labels, len(table.missing_batches)) for labels, table in tables]
    yield _gauge("table_missing_batches", "Batches that the table or its inputs lack.", missing)
    rows = [(labels, table.rows) for labels, table in tables if table.rows is not None]
    yield _gauge("table_rows", "Rows in the table.", rows)
    successes = [(labels, table.succeeded_at.timestamp()) for labels, table in tables if table.succeeded_at]
    yield _gauge("table_last_success_timestamp_seconds", "When the table's task last succeeded.", successes)

    tick, has_stopped = status.scheduler.last_tick_at, status.scheduler.has_stopped
    last_tick: list[_Sample] = [({}, tick.timestamp())] if tick else []
    yield _gauge("scheduler_last_tick_timestamp_seconds", "When the scheduler last ticked.", last_tick)
    yield _gauge("scheduler_stopped", "1 if ticks are needed and have stopped.", [({}, int(has_stopped))])
    yield _gauge("abandoned_locks", "Locks whose holder is dead or overdue.", [({}, len(status.abandoned_locks))])
    yield _gauge("config_errors", "Errors in the project's files.", [({}, len(status.config_errors))])


def _gauge(name: str, meaning: str, samples: Iterable[_Sample]) -> Iterator[str]:
    yield f"# HELP goldseam_{name} {meaning}"
    yield f"# TYPE goldseam_{name} gauge"
    for labels, value in samples:
        listed = ",".join(f'{key}="{(text or "").translate(_ESCAPES)}"' for key, text in labels.items())
        yield f"goldseam_{name}{{{listed}}} {value}" if listed else f"goldseam_{name} {value}"
