"""Finds the process that holds a SQLite file's write lock. SQLite does not say, but Linux does."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_WRITE_LOCK = re.compile(r"^\d+: POSIX +ADVISORY +WRITE +(\d+) +\w+:\w+:(\d+) +(\d+) +(\d+)$", re.MULTILINE)
# The byte that a writer locks in the log's index, and one that an exclusive lock covers in the file itself.
_LOCKED_BYTES = {"-shm": 120, "": 2**30 + 2}


@dataclass(frozen=True)
class Blocker:
    pid: int
    name: str
    is_paused: bool

    @property
    def message(self) -> str:
        locked = f"The state store is locked by process {self.pid} ({self.name})"
        if not self.is_paused:
            return f"{locked}, which keeps a transaction open. Let it finish, or end it with `kill {self.pid}`."
        return (
            f"{locked}, which is paused in the middle of a write. Resume it with `kill -CONT {self.pid}`, "
            f"or end it with `kill -KILL {self.pid}`; then try again."
        )


def blocking_process(path: str) -> Blocker | None:
    # Asking the file itself would mean opening it, and closing it again drops this process's own locks on it.
    with suppress(OSError, psutil.Error):
        wanted = {os.stat(path + end).st_ino: byte for end, byte in _LOCKED_BYTES.items() if os.path.exists(path + end)}
        for found in _WRITE_LOCK.findall(Path("/proc/locks").read_text()):
            pid, inode, first, last = map(int, found)
            if inode in wanted and first <= wanted[inode] <= last:
                process = psutil.Process(pid)
                is_paused = process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
                return Blocker(pid, process.name(), is_paused)
    return None
