"""Incidents, and telling their owners."""

import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from goldseam.alerts.observer import AlertObserver
from goldseam.codes.errors import UsageError, unknown
from goldseam.config.base import parse_duration
from goldseam.config.project import ProjectConfig
from goldseam.runner.locking import active_holders, is_alive, this_process
from goldseam.runner.observers import Observer
from goldseam.runner.results import RunResult
from goldseam.state import events, incidents, notifications, silences, standings
from goldseam.state.events import Event
from goldseam.state.incidents import Incident
from goldseam.state.notifications import Notification
from goldseam.state.silences import Silence
from goldseam.workspace import ProjectCore, current_user

if TYPE_CHECKING:
    from goldseam.alerts.context import Desk
    from goldseam.alerts.drill import DrillReport
    from goldseam.alerts.incidents.lifecycle import Finding
    from goldseam.alerts.outbox import Courier
    from goldseam.alerts.routing import Route

_LONGEST_SILENCE = timedelta(days=366)


class Alerting(ProjectCore):
    def observers(self, config: ProjectConfig) -> list[Observer]:
        alerts = AlertObserver(config, self.clock, lambda: self.store.id, partial(self.dispatch, config))
        return [*super().observers(config), alerts]

    def close_dead_runs(self, config: ProjectConfig) -> list[RunResult]:
        """Also sends what a dead process left in the outbox."""
        closed = super().close_dead_runs(config)
        with self.store.reading() as connection:
            has_mail = notifications.is_any_queued(connection)
        if has_mail:
            with self._courier(config) as courier:
                courier.send_queued(only_usable=True)
        return closed

    def dispatch(self, config: ProjectConfig | None = None) -> None:
        """Does what is due by now (held alerts, escalations, digests) and sends the outbox, for seconds at most."""
        with self.store.reading() as connection:
            if not standings.is_any_alert_pending(connection):
                return
        with self._courier(config or self.config) as courier:
            courier.dispatch()

    def report_findings(
        self, config: ProjectConfig, code: str, findings: Iterable["Finding"], scope: Collection[str] | None = None
    ) -> list[Incident]:
        """Gives each finding an incident, and resolves those of `code` that are no longer found.

        With a `scope`, only those subjects were looked at. The next `dispatch` tells the owners.
        """
        from goldseam.alerts.incidents import lifecycle

        findings = list(findings)
        with self._desk(config) as desk:
            return lifecycle.report(desk, code, findings, scope)

    def incidents(
        self, *, resolved: bool = False, owner: str | None = None, limit: int | None = None
    ) -> list[Incident]:
        """The open ones, newest first; with `resolved`, the others too."""
        config = self.config
        self.close_dead_runs(config)
        with self.store.reading() as connection:
            found = standings.newest_incidents(connection, resolved=resolved, owner=owner, limit=limit)
        # A misspelt name must not read as "nothing is broken".
        if owner and not found and owner not in config.settings.owners:
            raise UsageError(unknown("owner", owner, config.settings.owners))
        return found

    def notifications(self, incident_id: int | str) -> list[Notification]:
        """Who was told of an incident and when, and who is still to be."""
        with self.store.reading() as connection:
            return notifications.find(connection, incident_id=incidents.get(connection, incident_id).incident_id)

    def ack(self, incident_id: int | str, *, by: str | None = None) -> Incident:
        """Says that somebody is on it, which stops its escalation. It stays open until it recovers."""
        with self._desk(self.config) as desk:
            incident, by = incidents.get(desk.connection, incident_id), desk.clean(by or current_user())
            if incident.resolved_at:
                raise UsageError(f"Incident {incident.incident_id} is already resolved: {incident.resolved_by}.")
            if incident.acknowledged_at:
                return incident
            desk.drop_held(incident.incident_id)
            said = f"Incident {incident.incident_id}, by {by}."
            events.log(desk.connection, Event(desk.now, incident.run_id, incident.subject, "acknowledged", said))
            return incidents.update(desk.connection, incident.incident_id, acknowledged_at=desk.now, acknowledged_by=by)

    def silence(self, target: str | int, duration: timedelta | str, reason: str, *, by: str | None = None) -> Silence:
        """Tells nobody of a load, entity, model, job, code or incident for a while. What is still open then is told."""
        try:
            length = parse_duration(duration.strip()) if isinstance(duration, str) else duration
        except ValueError as error:
            raise UsageError(f"{error}.") from None
        if not timedelta() < length <= _LONGEST_SILENCE:
            raise UsageError("A silence must be longer than nothing, and a year at most.")
        if not reason.strip():
            raise UsageError("Give a reason that is not blank; it stays with the silence.")
        with self._desk(self.config) as desk:
            name, by = _silence_target(desk, str(target)), desk.clean(by or current_user())
            silence = Silence(name, desk.clean(reason.strip()), by, desk.now, desk.now + length)
            silences.end(desk.connection, name, desk.now)
            silences.insert(desk.connection, silence)
        return silence

    def unsilence(self, target: str | int, *, by: str | None = None) -> None:
        """Ends a silence now, and sends what it held back."""
        config = self.config
        with self._desk(config) as desk:
            name = str(target) if str(target) in desk.silenced else _silence_target(desk, str(target))
            if not silences.end(desk.connection, name, desk.now):
                raise UsageError(
                    f"{name} is not silenced. Silenced now: {', '.join(sorted(desk.silenced)) or 'nothing'}."
                )
            said = desk.clean(f"By {by or current_user()}.")
            events.log(desk.connection, Event(desk.now, None, name, "unsilenced", said))
        self.dispatch(config)

    def silences(self) -> list[Silence]:
        """Those in force."""
        with self.store.reading() as connection:
            return silences.active(connection, self.clock())

    def routes(self, config: ProjectConfig | None = None) -> list["Route"]:
        """Who hears of each code of each load, and why a route reaches nobody."""
        from goldseam.alerts.routing import routes

        return routes(config or self.config)

    def drill(self, code: str | None = None, dry_run: bool = False, *, by: str | None = None) -> "DrillReport":
        """Sends a marked test alert down the real routes of one code or of all, and reports who was reached."""
        from goldseam.alerts.drill import drill

        config = self.config
        report = drill(config, lambda: self.store, self.clock(), code, by or current_user(), dry_run=dry_run)
        if any(probe.reached for probe in report.probes):
            self.dispatch(config)
        return report

    @contextmanager
    def _desk(self, config: ProjectConfig) -> Iterator["Desk"]:
        from goldseam.alerts.context import open_desk

        with open_desk(config, self.store, self.clock()) as desk:
            yield desk

    @contextmanager
    def _courier(self, config: ProjectConfig) -> Iterator["Courier"]:
        from goldseam.alerts.outbox import Courier

        holder = f"outbox-{uuid.uuid4().hex}"
        active_holders.add(holder)
        try:
            yield Courier(config, self.store, self.clock, this_process(), holder, is_alive)
        finally:
            active_holders.discard(holder)


def _silence_target(desk: "Desk", target: str) -> str:
    from goldseam.alerts.silences import silence_target

    if target.removeprefix("#").isdecimal():
        return str(incidents.get(desk.connection, target).incident_id)
    return silence_target(desk.config, target)
