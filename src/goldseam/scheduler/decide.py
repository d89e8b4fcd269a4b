"""The scheduler: a function from the config, the state and the time to decisions with their reasons."""

from datetime import datetime

from goldseam.scheduler.context import Situation, Turn
from goldseam.scheduler.decisions import Decision
from goldseam.scheduler.jobs import decide_job
from goldseam.scheduler.loads import decide_load
from goldseam.scheduler.models import decide_model, in_build_order
from goldseam.scheduler.repairs import decide_repair
from goldseam.scheduler.timetable import Timetable


def decide(timetable: Timetable, situation: Situation, now: datetime) -> list[Decision]:
    """Repairs come first, then jobs, loads and models, so that no table is started twice."""
    turn, config = Turn(timetable, situation, now), timetable.config
    for failed in situation.failed_runs:
        turn.add(decide_repair(turn, failed))
    for name in config.jobs:
        turn.add(decide_job(turn, name))
    for key in config.loads:
        turn.add(decide_load(turn, key))
    for spec in in_build_order(timetable):
        turn.add(decide_model(turn, spec))
    return turn.decisions
