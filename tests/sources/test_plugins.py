"""Kinds of source in separate packages. The working one is the example of the manual's page, as it stands there."""

import importlib
import json
import re
import sys
import tomllib
from textwrap import dedent

import pytest

import goldseam
from goldseam.config.source_kinds import source_kind
from scripts.reference import DOCS

EXAMPLE = dict(re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", (DOCS / "plugins.md").read_text(encoding="utf-8"), re.S))
QUEUE = """
    from pydantic import SecretStr
    from goldseam.plugins import *

    class QueueConnection(Connection):
        phrase: SecretStr

    class QueueEntity(Entity):
        keeps_position = True

    class QueueSource(Source):
        def read(self, plan):
            offset = (plan.state or {"offset": 0})["offset"] + 1
            yield [{"id": offset}, Checkpoint({"offset": offset})]
            if (self.context.root / "down").exists():
                raise LoadError(Code.RAW_DENIED, f"{self.connection.phrase.get_secret_value()} was refused.")

        def acknowledge(self, position):
            (self.context.root / "acknowledged").write_text(str(position.state["offset"]))

    KIND = SourceKind(QueueConnection, QueueEntity, "goldseam_queue:QueueSource")
"""


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """Puts a package of one module on the import path, with the metadata that pip would write."""
    site = tmp_path_factory.mktemp("site-packages")
    monkeypatch.syspath_prepend(site)

    def install(package, code, **kinds):
        module = package.replace("-", "_")
        (site / f"{module}.py").write_text(dedent(code), encoding="utf-8")
        metadata = site / f"{module}-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        entries = "".join(f"{name} = {target}\n" for name, target in kinds.items())
        (metadata / "entry_points.txt").write_text(f"[goldseam.sources]\n{entries}")
        importlib.invalidate_caches()

    yield install
    source_kind.cache_clear()
    for module in site.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture
def logbook(lakehouse, install):
    project = tomllib.loads(EXAMPLE["pyproject.toml"])["project"]
    install(project["name"], EXAMPLE["goldseam_logbook.py"], **project["entry-points"]["goldseam.sources"])
    lakehouse.settings(roles={"admin": "me"}, owners={"me": {}})
    lakehouse.write("loads/logs.yml", EXAMPLE["loads/logs.yml"])
    return lakehouse


def problems(lakehouse):
    with goldseam.open(lakehouse.root) as project:
        return [f"{problem.level} {problem}" for problem in project.validate()]


def test_the_manuals_example_loads_only_what_is_new_in_real_workers(logbook):
    assert problems(logbook) == []
    with logbook.with_workers() as project:
        assert project.run().code == "RAW-EMPTY"
        logbook.write("logs/app.log", "ERROR disk full\nINFO started\n")
        assert project.run().tasks[0].total_rows == 1
        logbook.write("logs/app.log", "ERROR disk full\nINFO started\nERROR no route\n")
        assert project.run().tasks[0].total_rows == 1
        assert project.run().status == "OK"
    assert logbook.rows("silver.errors") == [(1, "disk full"), (3, "no route")]
    assert logbook.rows("bronze.errors", "line") == [(1,), (3,)]


def test_a_kinds_own_keys_are_checked_and_offered_to_editors(logbook):
    logbook.write("loads/logs.yml", EXAMPLE["loads/logs.yml"].replace("level:", "levle:"))
    assert problems(logbook) == ["error loads/logs.yml:7: Unknown key 'levle'. Did you mean 'level'?"]
    assert "The log's file name." in json.dumps(goldseam.schema("load"))


def test_a_failed_read_is_not_acknowledged_and_shows_no_declared_secret(lakehouse, install):
    install("goldseam-queue", QUEUE, queue="goldseam_queue:KIND")
    lakehouse.load({"t": {"mode": "incremental"}}, connection={"type": "queue", "phrase": "open sesame"})
    assert lakehouse.run().status == "OK"
    down = lakehouse.write("down", "")
    assert lakehouse.run().tasks[0].message == "*** was refused."
    assert (lakehouse.root / "acknowledged").read_text() == "1"
    down.unlink()
    assert lakehouse.run().status == "OK"
    assert (lakehouse.root / "acknowledged").read_text() == "2"
    assert lakehouse.rows("bronze.t") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("files", QUEUE, "'files' of the package goldseam-queue is ignored, since that type is built in"),
        ("queue", "import no_such_driver", "package goldseam-queue cannot be imported (ModuleNotFoundError"),
        ("queue", "KIND = 1", "goldseam_queue:KIND, which is not a SourceKind"),
        ("queue", QUEUE.replace("queue:QueueSource", "queue:Gone"), "goldseam_queue:Gone, cannot be imported"),
    ],
    ids=["built in", "import", "no kind", "source"],
)
def test_validate_names_a_faulty_kind_and_other_kinds_go_on_working(logbook, install, name, code, words):
    install("goldseam-queue", code, **{name: "goldseam_queue:KIND"})
    logbook.entity()
    [found] = problems(logbook)
    assert found.startswith("warning goldseam.yml:1: ")
    assert words in found


def test_a_load_of_a_kind_that_two_packages_register_is_an_error(logbook, install):
    install("goldseam-queue", QUEUE, logbook="goldseam_queue:KIND")
    [error] = [each for each in problems(logbook) if each.startswith("error loads/logs.yml:3: ")]
    assert "goldseam-logbook and goldseam-queue both register the source type 'logbook'" in error
