"""A process that is paused in the middle of a write to the state store is named, not waited for."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from goldseam import LoadError
from goldseam.pipeline.tables import LockedTables
from goldseam.state import store
from tests.support.crashes import Existing, processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says who holds a file's lock")


def run_and_pause(root, pausing):
    recording = LockedTables.recording

    @contextmanager
    def paused(tables):
        with recording(tables) as connection:
            LockedTables.recording = recording
            pausing.set()
            # Sent to the process, it would let this thread run on and commit.
            signal.raise_signal(signal.SIGSTOP)
            yield connection

    LockedTables.recording = paused
    Existing(root).run(1)


@contextmanager
def paused_run(lakehouse):
    lakehouse.entity()
    lakehouse.deliver(1, "id,v / 1,1")
    pausing = processes.Event()
    victim = processes.Process(target=run_and_pause, args=(lakehouse.root, pausing))
    victim.start()
    try:
        assert pausing.wait(300)
        yield victim
    finally:
        victim.kill()


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_unlock_names_a_paused_run_and_works_once_that_has_ended(lakehouse, request, monkeypatch, kind):
    if kind == "postgresql":
        lakehouse.settings(state=request.getfixturevalue("postgres_url"))
    # Waiting this out would hang the test.
    monkeypatch.setattr(store, "_BUSY_SECONDS", 10**6)
    with paused_run(lakehouse) as victim:
        [holding] = lakehouse.project.locks()
        with pytest.raises(LoadError, match=f"process {victim.pid} "):
            lakehouse.project.unlock("Sales_Shop", holding.lock.holder, "paused", force=True)
    victim.join()
    lakehouse.project.unlock("Sales_Shop", holding.lock.holder, "paused", force=True)
    assert lakehouse.project.repair().status == "OK"


def test_other_commands_name_it_too_and_it_can_be_resumed(lakehouse):
    with paused_run(lakehouse) as victim:
        canceled = lakehouse.cli("cancel", "last")
        assert canceled.returncode == 1 and f"kill -CONT {victim.pid}" in canceled.stderr
        assert f"kill -CONT {victim.pid}" in lakehouse.run(2).message
        os.kill(victim.pid, signal.SIGCONT)
        victim.join(300)
    assert lakehouse.rows("silver.t") == [(1, 1)]


def test_another_program_with_an_open_transaction_is_named_after_the_wait(lakehouse, monkeypatch):
    lakehouse.entity()
    lakehouse.project.status()
    monkeypatch.setattr(store, "_BUSY_SECONDS", 0)
    code = "import sqlite3; c = sqlite3.connect('.goldseam/state.db'); c.execute('BEGIN IMMEDIATE'); input('in\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=lakehouse.root, **pipes) as other:
        other.stdout.readline()
        with pytest.raises(LoadError, match=f"process {other.pid} .* keeps a transaction open"):
            lakehouse.project.silence("Sales_Shop", "1h", "a test")
        other.communicate(b"\n")
