"""Puts the config's errors into the schedule's reasons, which would otherwise blame something else."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from goldseam.conditions.conditions import Conditions
from goldseam.conditions.tables import unread_files
from goldseam.config.problems import Problem
from goldseam.scheduler.decisions import PARKED, Decision, Kind, Why

_FOLDERS: dict[Kind, str] = {"load": "loads", "model": "models", "job": "jobs"}
_MISLEADING = (Why.BROKEN, Why.UNCHANGED, Why.WAITING, Why.BACKING_OFF)


def with_config_errors(conditions: Conditions, decisions: Sequence[Decision]) -> list[Decision]:
    """Returns the decisions with the errors that bear on each, and one more for each file that cannot be read."""
    by_file = conditions.validity.by_file
    unread = [
        Decision(kind, PurePosixPath(file).stem, Why.BROKEN, f"It is not run. {_said(by_file[file])}")
        for kind, folder in _FOLDERS.items()
        for file in unread_files(conditions.config, folder)
    ]
    return [*unread, *(_explained(conditions, each) for each in decisions)]


def _explained(conditions: Conditions, decision: Decision) -> Decision:
    config, by_file = conditions.config, conditions.validity.by_file
    if decision.kind == "job" and decision.target in config.jobs:
        own = by_file.get(config.job_files[decision.target].path, ())
        errors = own or (config.errors if decision.why is Why.BROKEN else ())
    else:
        tasks = [task for task, each in conditions.tables.items() if each.spec and each.spec.lock == decision.target]
        errors = [problem for task in tasks if conditions.tables[task].enabled for problem in conditions.errors(task)]
    if errors and decision.why in _MISLEADING:
        return replace(decision, why=Why.BROKEN, reason=_said(errors))
    if errors:
        return replace(decision, reason=f"{decision.reason} {_said(errors)}")
    jobs = [each for each in conditions.validity.errors if PurePosixPath(each.file).is_relative_to("jobs")]
    if jobs and decision.why is Why.NOT_SCHEDULED and decision.kind == "load" and decision.reason != PARKED:
        return replace(
            decision, reason=f"It has no `freshness`, and a job that may be meant to run it is broken. {_said(jobs)}"
        )
    return decision


def _said(errors: Sequence[Problem]) -> str:
    first, *others = dict.fromkeys(errors)
    return f"There is an error in {first}" + (f" `goldseam validate` lists {len(others):,} more." if others else "")
