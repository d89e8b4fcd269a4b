"""The observer that judges each batch's volume as its task ends, whoever started the run."""

from dataclasses import dataclass

from sqlalchemy import Connection

from goldseam.alerts.context import AlertContext
from goldseam.alerts.incidents import lifecycle
from goldseam.codes.registry import Code
from goldseam.config.project import ProjectConfig
from goldseam.monitors import volume
from goldseam.monitors.cadence import WINDOW_DAYS
from goldseam.monitors.feeds import Feed, feed_of
from goldseam.monitors.volume import VolumeCheck, volume_finding
from goldseam.monitors.volume_model import VolumeRange
from goldseam.pipeline.request import Action
from goldseam.runner.attempts import today_in
from goldseam.runner.observers import Observer
from goldseam.state import batches, incidents, tables
from goldseam.state.monitors import Commit, volume_anomalies
from goldseam.state.runs import Run
from goldseam.state.task_runs import TaskRun


@dataclass
class VolumeObserver(Observer):
    config: ProjectConfig

    def task_ended(self, connection: Connection, run: Run, task: TaskRun) -> None:
        feed = self._feed_of(task)
        if feed is None or task.ended_at is None or not (task.succeeded or task.code == Code.RAW_VOLUME):
            return
        if feed.has_batches:
            landed = batches.of_batch(connection, feed.name, task.batch_id or "")
            counts = [
                (each.batch_id.day, str(each.batch_id), each.rows)
                for each in landed
                if each.stage in batches.IN_BRONZE and each.checked_by == run.run_id
            ]
        else:
            day = today_in(self.config, task.ended_at)
            counts = [(day, day.isoformat(), task.total_rows)]
            if task.succeeded and (record := tables.records(connection, [feed.table]).get(feed.table)):
                commit = Commit(feed.table, task.ended_at, record.version, day, task.total_rows)
                add_commits(connection, [commit], WINDOW_DAYS)
        if counts and feed.judges_volume:
            volume.record(connection, volume.judge_batch(connection, feed, *counts[-1]), task.ended_at, run.run_id)

    def run_ended(self, connection: Connection, run: Run, tasks: list[TaskRun]) -> None:
        """Reports the run's odd batches, except those kept out: they failed their task, which is told already."""
        loaded = [task for task in tasks if task.succeeded and (task.batch_id or task.action == Action.BUILD)]
        feeds = {feed.table: feed for task in loaded if (feed := self._feed_of(task))}
        held = {(task.task, task.batch_id) for task in tasks if task.code == Code.RAW_VOLUME}
        findings = []
        for odd in volume_anomalies.find(connection, run_id=run.run_id):
            if odd.table_name in feeds and (odd.source_name, odd.batch_id) not in held:
                bounds = VolumeRange(odd.low, odd.expected, odd.high)
                check = VolumeCheck(feeds[odd.table_name], odd.day, odd.batch_id, odd.row_count, bounds)
                findings.append(volume_finding(check, run.run_id))
        if feeds and run.ended_at and (findings or incidents.open_causes(connection, code=Code.RAW_VOLUME, task=None)):
            lifecycle.report(AlertContext(self.config, connection, run.ended_at), Code.RAW_VOLUME, findings, feeds)

    def _feed_of(self, task: TaskRun) -> Feed | None:
        spec = self.config.entities.get(task.task) or self.config.models.get(task.task)
        return feed_of(self.config, spec) if spec and task.action in (Action.LOAD, Action.BUILD) else None
