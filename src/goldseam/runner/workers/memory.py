"""How many workers the machine's memory holds."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from goldseam.config.common import EngineConfig, size_in_bytes

# What a worker takes besides its engine's limit: Python, its libraries, and buffers that the limit does not count.
_WORKER_BYTES = 400_000_000


def workers_that_fit(engines: Iterable[EngineConfig]) -> int:
    """Returns how many workers fit in the free memory, if each had the largest of these engines."""
    limit = max((size_in_bytes(engine.memory_limit) for engine in engines), default=0)
    return _free_memory() // (limit + _WORKER_BYTES)


def _free_memory() -> int:
    free: int = psutil.virtual_memory().available
    # In a container, the machine's memory says nothing of what this process may use.
    with suppress(OSError, ValueError):
        return min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free
