"""A project's feeds, each with the holidays that it has or takes from its inputs."""

from functools import reduce
from operator import or_

from goldseam.catalog.lineage import Lineage
from goldseam.config.calendars import Calendar
from goldseam.config.feeds import Feed, entity_feed
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec


def feeds_of(config: ProjectConfig) -> list[Feed]:
    """Returns the project's feeds, without its parked tables."""
    own = [feed_of(config, spec) for spec in config.specs.values() if spec.enabled]
    holidays = Calendar.of(config.settings.holidays)
    return own + [
        Feed(name, name, "watch", name, each.freshness, owner=each.owner, holidays=holidays)
        for name, each in config.watched.items()
    ]


def feed_of(config: ProjectConfig, spec: Spec) -> Feed:
    if not isinstance(spec, ModelSpec):
        return entity_feed(spec, config.loads[spec.lock].freshness)
    holidays = config.derived(_holidays_of_models).get(spec.task, Calendar())
    is_judged = spec.on_anomaly != "ignore"
    return Feed(spec.task, spec.target, "model", spec.task, spec.model.freshness, is_judged, holidays=holidays)


def _holidays_of_models(config: ProjectConfig) -> dict[str, Calendar]:
    """Returns for each model the holidays of all that it is built from, or else the project's."""
    of_project = Calendar.of(config.settings.holidays)
    of_input = {task: spec.holidays for task, spec in config.entities.items() if spec.holidays}
    if not (of_project or of_input):
        return {}
    of_input |= dict.fromkeys(config.watched, of_project)
    lineage = Lineage.of(config)
    return {
        task: reduce(or_, (of_input[name] for name in lineage.upstream(task) if name in of_input), Calendar())
        or of_project
        for task in config.models
    }
