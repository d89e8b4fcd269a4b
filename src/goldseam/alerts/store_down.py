"""The alert that the state store is down. It cannot wait in the outbox, so two empty files remember it instead."""

import hashlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from goldseam.alerts.channels.base import SendError
from goldseam.alerts.message import Message, MessageKind, Severity
from goldseam.alerts.routing import default_route, fallbacks_of, why_unusable
from goldseam.codes import Code, LoadError
from goldseam.config.durations import format_duration
from goldseam.config.project import ProjectConfig

_ATTEMPT_SECONDS = 10.0
_REMIND_AFTER = timedelta(hours=6)
# The code's own page asks the store.
_RUNBOOK = """\
Bring back the database or the disk that `state` in goldseam.yml names; `goldseam status` answers once it works.
Then run `goldseam locks`, and `goldseam repair` for a run that was cut off. If the store is lost, run `goldseam adopt`.
"""
# For a disk that takes not even an empty file.
_unwritten: dict[Path, datetime] = {}


@contextmanager
def watching_the_store(
    config: ProjectConfig, clock: Callable[[], datetime], patience: timedelta = timedelta(), *, writes: bool = True
) -> Iterator[None]:
    """Alerts if the store fails in this block, or is back. Only `writes` prove that: a full disk can be read."""
    try:
        yield
    except LoadError as error:
        if error.code == Code.OPS_STORAGE:
            _StoreAlert(config, clock()).failed(error.message, patience)
        raise
    if writes:
        _StoreAlert(config, clock()).works()


@dataclass(frozen=True)
class _StoreAlert:
    config: ProjectConfig
    now: datetime

    def failed(self, cause: str, patience: timedelta) -> None:
        """Tells `platform` once the store has been down for `patience`."""
        since, told = self._time("since"), self._time("told")
        # What the next process cannot know of must be told by this one.
        can_wait = since is not None or self._mark_time("since")
        if (told and abs(self.now - told) < _REMIND_AFTER) or (
            can_wait and abs(self.now - (since or self.now)) < patience
        ):
            return
        said = f"{self.config.redact(cause)} Nothing can run, and no other alert can be sent, until it is back."
        if self._send(replace(self._message(MessageKind.OPENED, said), next_command="goldseam status")):
            self._mark_time("told")

    def works(self) -> None:
        if (since := self._time("since")) is None:
            return
        said = f"It is back after {format_duration(self.now - since)}."
        told = self._time("told")
        if told and not self._send(self._message(MessageKind.RESOLVED, said)) and abs(self.now - told) < _REMIND_AFTER:
            return
        for path in map(self._path, ("since", "told")):
            _unwritten.pop(path, None)
            with suppress(OSError):
                path.unlink()

    def _message(self, event: MessageKind, said: str) -> Message:
        store = self.config.redact(self.config.locate(self.config.settings.state))
        return Message(
            event=event,
            title="The state store is down" if event is MessageKind.OPENED else "The state store",
            message=said,
            code=str(Code.OPS_STORAGE),
            owner=default_route(self.config, Code.OPS_STORAGE).owner,
            runbook=_RUNBOOK,
            severity=Severity.CRITICAL,
            dedup_key=f"goldseam-state-{hashlib.sha256(os.fsencode(store)).hexdigest()[:32]}",
        )

    def _send(self, message: Message) -> bool:
        """Sends a message past the outbox. Returns whether it reached anybody, or had nobody to reach."""
        from goldseam.alerts.channels.registry import send

        def reaches(channel: str) -> bool:
            for name in (channel, *fallbacks_of(self.config, channel)):
                with suppress(SendError):
                    if not why_unusable(self.config, name):
                        send(self.config.settings.channels[name], message, _ATTEMPT_SECONDS)
                        return True
            return False

        channels = default_route(self.config, Code.OPS_STORAGE).channels
        with ThreadPoolExecutor(len(channels) or 1) as pool:
            return any(list(pool.map(reaches, channels))) or not channels

    def _path(self, name: str) -> Path:
        return self.config.root / ".goldseam" / f"state-down.{name}"

    def _time(self, name: str) -> datetime | None:
        try:
            return datetime.fromtimestamp(self._path(name).stat().st_mtime, UTC)
        except OSError:
            return _unwritten.get(self._path(name))

    def _mark_time(self, name: str) -> bool:
        path = self._path(name)
        try:
            path.parent.mkdir(exist_ok=True)
            path.touch()
            os.utime(path, (self.now.timestamp(),) * 2)
        except OSError:
            _unwritten[path] = self.now
            return False
        return True
