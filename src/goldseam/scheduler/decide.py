"""The scheduler: a function from the config, the state and the time to decisions with their reasons."""

from datetime import datetime

from goldseam.scheduler.context import SchedulerState, TickContext
from goldseam.scheduler.decisions import Decision
from goldseam.scheduler.jobs import decide_job
from goldseam.scheduler.loads import decide_load
from goldseam.scheduler.models import decide_model, in_build_order
from goldseam.scheduler.repairs import decide_repair
from goldseam.scheduler.timetable import Timetable


def decide(timetable: Timetable, state: SchedulerState, now: datetime) -> list[Decision]:
    """Repairs come first, then jobs, loads and models, so that no table is started twice."""
    tick, config = TickContext(timetable, state, now), timetable.config
    for failed in state.failed_runs:
        tick.add(decide_repair(tick, failed))
    for name in config.jobs:
        tick.add(decide_job(tick, name))
    for key in config.loads:
        tick.add(decide_load(tick, key))
    for spec in in_build_order(timetable):
        tick.add(decide_model(tick, spec))
    return tick.decisions
