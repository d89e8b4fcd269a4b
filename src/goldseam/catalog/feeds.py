"""A project's feeds, each with the holidays that it has or takes from its inputs."""

from functools import reduce
from operator import or_

from goldseam.catalog.lineage import Lineage
from goldseam.config.calendars import NO_HOLIDAYS, Calendar
from goldseam.config.feeds import Feed, entity_feed
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import ModelSpec, Spec


def feeds_of(config: ProjectConfig) -> list[Feed]:
    """Returns the project's feeds, without its parked tables."""
    return [*(feed_of(config, spec) for spec in config.specs.values() if spec.enabled), *_watched(config)]


def feed_of(config: ProjectConfig, spec: Spec) -> Feed:
    if not isinstance(spec, ModelSpec):
        return entity_feed(spec, config.loads[spec.lock].freshness)
    inputs = config.derived(_inputs_with_holidays).get(spec.task, ())
    holidays = reduce(or_, (each.holidays for each in inputs), NO_HOLIDAYS) or Calendar.of(config.settings.holidays)
    freshness, is_judged = spec.model.freshness, spec.on_anomaly != "ignore"
    return Feed(
        spec.task, spec.target, "model", spec.task, freshness, is_judged, holidays=holidays, inputs_with_holidays=inputs
    )


def _watched(config: ProjectConfig) -> list[Feed]:
    holidays = Calendar.of(config.settings.holidays)
    return [
        Feed(name, name, "watch", name, each.freshness, owner=each.owner, holidays=holidays)
        for name, each in config.watched.items()
    ]


def _inputs_with_holidays(config: ProjectConfig) -> dict[str, tuple[Feed, ...]]:
    sources = (*(entity_feed(spec) for spec in config.entities.values() if spec.enabled), *_watched(config))
    if not (feeds := {each.task: each for each in sources if each.holidays}):
        return {}
    lineage = Lineage.of(config)
    return {task: tuple(feeds[name] for name in lineage.upstream(task) if name in feeds) for task in config.models}
