"""Each extra, asked for where it is not installed."""

import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import jobs
from tests.support.receivers import HOST, dead_port
from tests.support.terminal import typed

MODULES = {
    "mysql": "pymysql",
    "postgres": "psycopg",
    "sftp": "paramiko",
    "spark": "pyspark",
    "apprise": "apprise",
    "openlineage": "openlineage",
}


@pytest.fixture
def port():
    with dead_port() as port:
        yield port


@pytest.fixture
def without(monkeypatch):
    def remove(extra):
        """Returns the command that installs it."""
        for name in [name for name in sys.modules if name.partition(".")[0] == MODULES[extra]] + [MODULES[extra]]:
            monkeypatch.setitem(sys.modules, name, None)
        return f'{sys.executable} -m pip install "goldseam[{extra}]"'

    return remove


def test_every_extra_is_tried_here():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert set(project["optional-dependencies"]) - {"dev"} == set(MODULES)


def test_postgres_as_a_source_and_as_the_state_store(lakehouse, without, port):
    command, url = without("postgres"), f"postgresql://{HOST}:{port}/shop"
    lakehouse.load({"t": {"source_table": "t"}}, connection={"type": "sql", "url": url})
    assert command in lakehouse.run().message
    lakehouse.settings(state=url)
    assert command in typed("-p", lakehouse.root, "status").err


def test_mysql(lakehouse, without, port):
    command = without("mysql")
    lakehouse.load({"t": {"source_table": "t"}}, connection={"type": "sql", "url": f"mysql://{HOST}:{port}/shop"})
    assert command in lakehouse.run().message


def test_sftp(lakehouse, without, port):
    command = without("sftp")
    lakehouse.load({"t": {"path": "a.csv"}}, connection={"type": "files", "root": f"sftp://u@{HOST}:{port}/out"})
    assert command in typed("-p", lakehouse.root, "validate").out
    assert command in lakehouse.run().message


def test_spark(lakehouse, without):
    command = without("spark")
    lakehouse.settings(engine={"type": "spark"})
    lakehouse.entity()
    assert command in lakehouse.send(1, "id,v / 1,1").message


def test_apprise(lakehouse, without, port):
    command = without("apprise")
    channels = {"chat": {"type": "apprise", "url": f"json://{HOST}:{port}"}}
    lakehouse.settings(roles={"admin": "lead"}, owners={"lead": {"urgent": ["chat"]}}, channels=channels)
    lakehouse.entity()
    assert command in typed("-p", lakehouse.root, "validate").out
    assert command in typed("-p", lakehouse.root, "drill", "RAW-EMPTY").out


def test_openlineage(lakehouse, without, port, monkeypatch):
    command = without("openlineage")
    monkeypatch.delitem(sys.modules, "goldseam.integrations.openlineage.events", raising=False)
    lakehouse.settings(openlineage={"url": f"http://{HOST}:{port}", "timeout": "5m"})
    jobs.job(lakehouse, work=jobs.python("pass"))
    assert command in typed("-p", lakehouse.root, "validate").out
    ran = typed("-p", lakehouse.root, "run", "nightly")
    assert (ran.status, command in ran.err) == (0, True)
