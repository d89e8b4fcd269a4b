"""The config that the console serves from: the current one, or while `goldseam.yml` is broken, the last good one."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from goldseam.codes import GoldseamError
from goldseam.config.problems import ConfigError, Problem
from goldseam.config.project import ProjectConfig
from goldseam.workspace import Workspace

_RETRY_SECONDS = 30
"""How long broken files that look unchanged are not read again. A mended permission does not show in their stamps."""


@dataclass(frozen=True)
class ServedConfig:
    config: ProjectConfig
    faults: Sequence[Problem] = ()
    """Why the files cannot be read. They are among the config's errors too, so that status and metrics count them."""


class LastGoodConfig:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._broken: tuple[ServedConfig, object, float] | None = None

    def current(self) -> ServedConfig:
        workspace = self._workspace
        with self._lock:
            files = workspace.source.fingerprint(workspace.last_config) if self._broken else None
            if self._broken and self._broken[1] == files and time.monotonic() < self._broken[2]:
                return self._broken[0]
            try:
                served, self._broken = ServedConfig(workspace.config), None
            except (GoldseamError, OSError) as error:
                served = _with_faults(workspace.last_config, error)
                self._broken = served, files, time.monotonic() + _RETRY_SECONDS
            return served


def _with_faults(last: ProjectConfig, error: Exception) -> ServedConfig:
    found = error.problems if isinstance(error, ConfigError) else [Problem(last.settings_file.path, 1, str(error))]
    faults = [replace(each, message=last.redact(each.message)) for each in found if each not in last.problems]
    return ServedConfig(replace(last, problems=[*faults, *last.problems]), faults)
