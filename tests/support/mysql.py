"""A real MariaDB server on loopback, whose clock is Berlin's, and a fresh database in it for each test."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.postgres import PASSWORD, USER, free_port, has_started

ZONE = "Europe/Berlin"
_SETTINGS = [
    "--no-defaults",
    "--innodb-buffer-pool-size=16M",
    "--innodb-log-file-size=8M",
    "--innodb-flush-log-at-trx-commit=0",
    "--character-set-server=utf8mb4",
]


@dataclass(frozen=True)
class MysqlDatabase:
    port: int
    name: str = "mysql"

    def url(self, user=USER, password=PASSWORD, scheme="mysql+pymysql"):
        return f"{scheme}://{user}:{password}@127.0.0.1:{self.port}/{self.name}"

    def connect(self):
        """A session in UTC, so that a test writes the moments that are stored."""
        import pymysql

        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user=USER,
            password=PASSWORD,
            database=self.name,
            autocommit=True,
            init_command="SET time_zone = '+00:00'",
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
        )

    def run(self, statements):
        """Runs and commits `statements`, and returns the rows of the first."""
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(statements)
            return list(cursor.fetchall())


@contextmanager
def running_server(program):
    with tempfile.TemporaryDirectory(prefix="goldseam-mariadb-") as name:
        folder = Path(name)
        (folder / "data").mkdir()
        account = f"CREATE USER IF NOT EXISTS {USER}@'%' IDENTIFIED BY '{PASSWORD}';"
        (folder / "init.sql").write_text(f"{account}\nGRANT ALL ON *.* TO {USER}@'%' WITH GRANT OPTION;\n")
        # A server that starts deletes the temporary tables in its tmpdir, those of other test processes too.
        folders = [f"--datadir={folder / 'data'}", f"--tmpdir={folder}"]
        # As root, the server wants to be told so.
        settings = [*_SETTINGS, *folders, *["--user=root"] * (os.geteuid() == 0)]
        # pytest shows this output if the set-up fails.
        subprocess.run(["mariadb-install-db", *settings, "--skip-test-db", "--skip-name-resolve"], check=True)
        process, port = _start([program, *settings], folder)
        try:
            yield MysqlDatabase(port)
        finally:
            process.kill()
            process.wait(60)


def _start(command, folder):
    """Tries a few ports, since another test process may take a free one first."""
    log = folder / "log"
    files = [f"--socket={folder / 'socket'}", f"--pid-file={folder / 'pid'}", f"--init-file={folder / 'init.sql'}"]
    for _ in range(5):
        port = free_port()
        address = ["--bind-address=127.0.0.1", f"--port={port}", "--skip-name-resolve"]
        with log.open("w") as output:
            environment = os.environ | {"TZ": ZONE}
            process = subprocess.Popen([*command, *files, *address], stdout=output, stderr=output, env=environment)
        if has_started(process, log, "ready for connections"):
            return process, port
    raise RuntimeError(f"MariaDB did not start:\n{log.read_text()}")


@pytest.fixture(scope="session")
def mysql_server():
    pytest.importorskip("pymysql", reason="needs the 'mysql' extra")
    program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    if program is None or shutil.which("mariadb-install-db") is None:
        pytest.skip("needs MariaDB's server programs (on Debian: apt-get install mariadb-server)")
    with running_server(program) as server:
        yield server


@pytest.fixture
def mysql(mysql_server):
    database = MysqlDatabase(mysql_server.port, f"test_{uuid.uuid4().hex}")
    mysql_server.run(f"CREATE DATABASE {database.name}")
    yield database
    mysql_server.run(f"DROP DATABASE {database.name}")
