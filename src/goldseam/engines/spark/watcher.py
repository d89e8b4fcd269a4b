"""Stops a Spark Connect session's jobs when the process that started them ends, however it ends.

A server keeps a query running for minutes after its client has gone, in case it returns, and a worker that is killed
at its timeout can say nothing. So a small process waits on a pipe from the worker, outside its process tree.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_TIMEOUT_SECONDS = 60
_CALL = "import sys; sys.path[:] = {path!r}; from goldseam.engines.spark.watcher import {name}; {name}()"


@contextmanager
def watch(url: str) -> Iterator[None]:
    starter = _spawn("detach", subprocess.PIPE)
    assert starter.stdin is not None
    with starter.stdin as pipe:
        # Not an argument, since the URL may hold a token.
        pipe.write(url.encode())
        pipe.flush()
        starter.wait()
        yield


def detach() -> None:
    _spawn("end_session", sys.stdin.fileno())


def end_session() -> None:
    url = sys.stdin.buffer.read().decode()
    with suppress(Exception):
        from pyspark.sql.connect.session import SparkSession

        threading.Timer(_TIMEOUT_SECONDS, os._exit, [1]).start()
        session = SparkSession(url)
        session.interruptAll()
        session.stop()
    os._exit(0)


def _spawn(name: str, stdin: int) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-c", _CALL.format(path=[str(entry) for entry in sys.path], name=name)],
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
