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

    class Login(Section):
        pin: SecretStr
        proxy: "Login | None" = None

    class QueueConnection(Connection):
        phrase: SecretStr
        login: Login | None = None

    class QueueEntity(Entity):
        keeps_position = True

    class QueueSource(Source):
        def read(self, plan):
            offset = (plan.state or {"offset": 0})["offset"] + 1
            yield [{"id": offset}, Checkpoint({"offset": offset})]
            if (self.context.root / "down").exists():
                secret = self.connection.login.proxy.pin if self.connection.login else self.connection.phrase
                raise LoadError(Code.RAW_DENIED, f"{secret.get_secret_value()} was refused.")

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
        logbook.write("logs/app.log", "ERROR disk full\nINFO started\nERROR no ro")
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


def test_a_secret_inside_a_section_is_masked(lakehouse, install):
    install("goldseam-queue", QUEUE, queue="goldseam_queue:KIND")
    login = {"pin": "outer sesame", "proxy": {"pin": "inner sesame"}}
    lakehouse.load({"t": {"mode": "incremental"}}, connection={"type": "queue", "phrase": "other", "login": login})
    lakehouse.write("down", "")
    assert lakehouse.run().tasks[0].message == "*** was refused."


@pytest.mark.parametrize(
    "field",
    [
        'phrase: SecretStr = SecretStr("open sesame")',
        'phrase: SecretStr = "open sesame"',
        'phrase: SecretStr = Field(default_factory=lambda: SecretStr(os.environ["PHRASE"]))',
        'api_token: str = Field(default_factory=lambda: os.environ["PHRASE"])',
    ],
)
def test_a_secret_that_is_a_keys_default_is_masked(lakehouse, install, monkeypatch, field):
    monkeypatch.setenv("PHRASE", "open sesame")
    code = f"""
        import os
        from pydantic import Field, SecretStr
        from goldseam.plugins import *

        class CaveConnection(Connection):
            {field}

        class CaveSource(Source):
            name = "cave?say=open%20sesame"

            def read(self, plan):
                self.notes.append(Doubt("Nobody answered to open sesame."))
                yield {{"id": 1}}

        KIND = SourceKind(CaveConnection, Entity, CaveSource)
    """
    install("goldseam-cave", code, cave="goldseam_cave:KIND")
    lakehouse.load({"t": {}}, connection={"type": "cave"})
    task = lakehouse.run().tasks[0]
    assert task.code == "RAW-SUSPECT" and task.message.endswith("Nobody answered to ***.")
    assert lakehouse.rows("bronze.t", "_source_file") == [("cave?say=***",)]
    stored = (file for folder in ("lake", ".goldseam") for file in (lakehouse.root / folder).rglob("*"))
    assert not [file for file in stored if file.is_file() and b"sesame" in file.read_bytes()]


def test_a_snapshot_is_never_acknowledged_since_a_resend_replaces_it(lakehouse, install):
    install("goldseam-queue", QUEUE, queue="goldseam_queue:KIND")
    lakehouse.load({"t": {"mode": "snapshot"}}, connection={"type": "queue", "phrase": "open sesame"})
    assert lakehouse.run().status == "OK"
    assert not (lakehouse.root / "acknowledged").exists()


def counter(lakehouse, install, checkpoint, plan="super().plan(position)", **entity):
    """A source whose one new row is the number after its position."""
    code = f"""
        import pyarrow
        from goldseam.plugins import *

        class Counted(Entity):
            keeps_position = True

        class Counter(Source):
            def plan(self, position):
                return {plan}

            def read(self, plan):
                last = (plan.state or 2**70) + 1
                yield {{"id": last - 2**70}}
                yield {checkpoint}

        KIND = SourceKind(Connection, Counted, Counter)
    """
    install("goldseam-counter", code, counter="goldseam_counter:KIND")
    lakehouse.load({"t": {"mode": "incremental", **entity}}, connection={"type": "counter"})


def test_a_checkpoint_after_each_page_keeps_the_last_even_if_an_empty_page_follows(lakehouse, install):
    empty = "pyarrow.table({'id': [0]}).slice(0, 0)"
    counter(lakehouse, install, f"[Checkpoint(last), {{'id': last + 1 - 2**70}}, Checkpoint(last + 1), [], {empty}]")
    assert [lakehouse.run().status for _ in range(2)] == ["OK"] * 2
    assert lakehouse.rows("bronze.t") == [(1,), (2,), (3,), (4,)]


def test_a_plan_with_no_state_keeps_the_position(lakehouse, install):
    counter(lakehouse, install, "Checkpoint(last)", plan="Plan()")
    assert [lakehouse.run().status for _ in range(2)] == ["OK"] * 2
    assert lakehouse.rows("bronze.t") == [(1,), (2,)]


def test_a_source_that_returns_no_plan_is_told_so(lakehouse, install):
    counter(lakehouse, install, "Checkpoint(last)", plan="None")
    result = lakehouse.run()
    assert (result.code, "must return a Plan" in result.message) == ("CFG-INVALID-01", True)


def test_a_position_beyond_64_bits_comes_back_exactly(lakehouse, install):
    counter(lakehouse, install, "Checkpoint(last)")
    assert [lakehouse.run().status for _ in range(3)] == ["OK"] * 3
    assert lakehouse.rows("bronze.t") == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("checkpoint", "words"),
    [
        ("None", "no Checkpoint with a new position"),
        ("Checkpoint(plan.state)", "no Checkpoint with a new position"),
        ("[Checkpoint(last), {'id': 2}]", "rows after its last Checkpoint"),
        ("[Checkpoint(last), pyarrow.table({'id': [2]})]", "rows after its last Checkpoint"),
        ("Checkpoint({0: last})", "dicts whose keys are text"),
        ("Checkpoint((0, last))", "is not JSON"),
    ],
)
def test_rows_that_the_next_run_would_land_again_fail_the_task(lakehouse, install, checkpoint, words):
    counter(lakehouse, install, checkpoint)
    result = lakehouse.run()
    assert (result.code, words in result.message) == ("CFG-INVALID-01", True)
    assert not list(lakehouse.root.glob("lake/bronze/t/_delta_log/*.json"))


@pytest.mark.parametrize("keys", [{}, {"key": "id", "write": "append"}])
def test_a_position_is_not_reset_where_that_would_double_rows(lakehouse, install, keys):
    counter(lakehouse, install, "Checkpoint(last)", contract={"columns": {"id": "long"}, **keys})
    lakehouse.run()
    with pytest.raises(goldseam.UsageError, match="would double its rows"):
        lakehouse.project.reset_cursor("Sales_Shop.t")


def test_a_reset_position_is_read_again_into_a_merged_table(lakehouse, install):
    counter(lakehouse, install, "Checkpoint(last)", contract={"columns": {"id": "long"}, "key": "id"})
    lakehouse.run()
    lakehouse.project.reset_cursor("Sales_Shop.t")
    assert [lakehouse.run().status for _ in range(2)] == ["OK"] * 2
    assert lakehouse.rows("silver.t") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("files", QUEUE, "'files' of the package goldseam-queue is ignored, since that type is built in"),
        ("queue", "import no_such_driver", "package goldseam-queue cannot be imported (ModuleNotFoundError"),
        ("queue", "KIND = 1", "goldseam_queue:KIND, which is not a SourceKind"),
        ("queue", QUEUE.replace("queue:QueueSource", "queue:Gone"), "goldseam_queue:Gone, cannot be imported"),
        ("queue", QUEUE.replace("QueueConnection, QueueEntity,", "QueueEntity, QueueConnection,"), "in that order"),
        ("queue", QUEUE.replace("keeps_position = True", "table: str"), "every entity has the key `table`"),
        ("queue", QUEUE.replace("keeps_position = True", "log: str; date_keys = ('log')"), "must be tuples"),
    ],
    ids=["built in", "import", "no kind", "source", "swapped", "taken key", "no tuple"],
)
def test_validate_names_a_faulty_kind_and_other_kinds_go_on_working(logbook, install, name, code, words):
    install("goldseam-queue", code, **{name: "goldseam_queue:KIND"})
    logbook.entity()
    [found] = problems(logbook)
    assert found.startswith("warning goldseam.yml:1: ")
    assert words in found
    assert "The log's file name." in json.dumps(goldseam.schema("load"))


def test_a_load_of_a_kind_that_two_packages_register_is_an_error(logbook, install):
    install("goldseam-queue", QUEUE, logbook="goldseam_queue:KIND")
    [error] = [each for each in problems(logbook) if each.startswith("error loads/logs.yml:3: ")]
    assert "goldseam-logbook and goldseam-queue both register the source type 'logbook'" in error
