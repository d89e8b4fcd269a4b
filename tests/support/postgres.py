"""A real PostgreSQL server on loopback, and a fresh database in it for each test."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

USER = "goldseam"
PASSWORD = "s3cret-for-tests"
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "synchronous_commit": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "shared_buffers": "32MB",
}


@dataclass(frozen=True)
class PostgresServer:
    port: int

    def url(self, database="postgres", user=USER, password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"


def run_sql(url, statements):
    """Runs and commits `statements`, and returns the rows of the first if it has any."""
    import psycopg

    with psycopg.connect(url, autocommit=True, connect_timeout=30) as connection:
        cursor = connection.execute(statements)
        return cursor.fetchall() if cursor.description else None


def find_binaries():
    """The folder of the newest installed server, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).parent if initdb else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running_server(binaries):
    # Not below pytest's own temporary folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="goldseam-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        options = {"cwd": folder, **_unprivileged(folder)}
        initdb = [binaries / "initdb", "-D", "data", "-U", USER, "--pwfile=password", "--auth=md5", "--no-sync"]
        subprocess.run([*initdb, "--encoding=UTF8", "--locale=C"], check=True, **options)
        process, server = _start(binaries, folder, options)
        try:
            yield server
        finally:
            stop = [binaries / "pg_ctl", "stop", "-D", "data", "-m", "immediate", "--no-wait"]
            subprocess.run(stop, capture_output=True, **options)
            process.wait(60)


def _unprivileged(folder):
    """PostgreSQL refuses to run as root."""
    if not hasattr(os, "geteuid") or os.geteuid() != 0:
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    for path in (folder, *folder.iterdir()):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _start(binaries, folder, options):
    """Tries a few ports, since another test process may take a free one first."""
    log = folder / "log"
    for _ in range(5):
        port = free_port()
        settings = [f"--{name}={value}" for name, value in (_SETTINGS | {"port": port}).items()]
        with log.open("w") as output:
            command = [binaries / "postgres", "-D", "data", *settings]
            process = subprocess.Popen(command, stdout=output, stderr=output, **options)
        if has_started(process, log, "ready to accept connections"):
            return process, PostgresServer(port)
    raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")


def has_started(process, log, ready):
    """Waits for a database server to log that it is ready. One that never does is ended."""
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        if ready in log.read_text():
            return True
        time.sleep(0.05)
    process.kill()
    process.wait()
    return False


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg", reason="needs the 'postgres' extra")
    binaries = find_binaries()
    if binaries is None:
        pytest.skip("needs PostgreSQL's server programs (on Debian: apt-get install postgresql)")
    with running_server(binaries) as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    name = f"test_{uuid.uuid4().hex}"
    run_sql(postgres_server.url(), f"CREATE DATABASE {name}")
    yield postgres_server.url(name)
    run_sql(postgres_server.url(), f"DROP DATABASE {name} WITH (FORCE)")
