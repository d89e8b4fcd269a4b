"""The Python API and `control.*` may grow, and lose nothing."""

import ast
import dataclasses
import inspect
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import date
from pathlib import Path

import httpx
import pytest
import sqlglot
import typer
from sqlglot import exp

import goldseam
from goldseam import deprecated
from goldseam.catalog.public_tables import PUBLIC_TABLES
from goldseam.cli.app import app
from goldseam.codes.runbooks import Runbooks
from goldseam.state.control import column_types
from scripts.reference import DOCS
from tests.support import surface
from tests.support.receivers import HOST, dead_port


def parameters(signature):
    """The positional ones in order, the keyword-only ones, and `*name`; each with its default as text."""
    found = ast.parse(f"def f{signature}: ...").body[0].args
    defaults = [None] * (len(found.args) - len(found.defaults)) + found.defaults + found.kw_defaults
    named = zip(found.args + found.kwonlyargs, defaults, strict=True)
    pairs = [(each.arg, default and ast.unparse(default)) for each, default in named]
    return pairs[: len(found.args)], pairs[len(found.args) :], bool(found.vararg)


def signature_of(function):
    def bare(each):
        is_function = inspect.isfunction(each.default)
        return each.replace(annotation=each.empty, default="..." if is_function else each.default)

    return str(inspect.Signature(map(bare, inspect.signature(function).parameters.values())))


def takes_every_call_of(released, present):
    (positional, keywords, had_rest), (now_positional, now_keywords, has_rest) = map(parameters, (released, present))
    added = {*now_positional, *now_keywords} - {*positional, *keywords}
    return (
        now_positional[: len(positional)] == positional
        and {*keywords} <= {*now_positional, *now_keywords}
        and (not had_rest or (has_rest and now_positional == positional))
        and all(default is not None for _, default in added)
    )


@pytest.mark.parametrize(
    ("present", "is_kept"),
    [
        ("(a, b=1, *, c=2)", True),
        ("(a, b=1, d=0, *, c=2, e=3)", True),
        ("(x, b=1, *, c=2)", False),
        ("(a, b=5, *, c=2)", False),
        ("(a, *, b=1, c=2)", False),
        ("(a, b=1)", False),
        ("(a, b=1, *, c=2, e)", False),
    ],
)
def test_a_signature_may_only_gain_optional_arguments(present, is_kept):
    assert takes_every_call_of("(a, b=1, *, c=2)", present) == is_kept


def test_every_released_method_and_function_takes_the_same_arguments(lakehouse):
    for owner, released in ((lakehouse.project, surface.METHODS), (goldseam, surface.FUNCTIONS)):
        present = {name: signature_of(getattr(owner, name)) for name in released}
        assert {name: now for name, now in present.items() if not takes_every_call_of(released[name], now)} == {}


def test_project_is_one_class_whose_members_are_all_pinned():
    assert (goldseam.Project.__bases__, goldseam.Project.__subclasses__()) == ((object,), [])
    members = {name for name in dir(goldseam.Project) if not name.startswith("_")}
    assert members == {*surface.METHODS, *surface.ATTRIBUTES, *surface.ATTRIBUTES_WHEN_DEPLOYED}


def test_the_exported_names_are_pinned_and_known_to_type_checkers():
    pinned = {*surface.FUNCTIONS, *surface.OTHER_NAMES, *surface.RESULT_TYPES, *surface.ENUMS}
    stub = {}
    exec(Path(goldseam.__file__).with_suffix(".pyi").read_text(encoding="utf-8"), stub)
    assert {*goldseam.__all__} == {*stub["__all__"]} == pinned
    assert [name for name in pinned if getattr(goldseam, name) is not stub[name]] == []


def test_no_result_loses_an_attribute_or_a_value():
    for name, released in surface.RESULT_TYPES.items():
        kind = getattr(goldseam, name)
        assert {*released.split()} - {*dir(kind), *(each.name for each in dataclasses.fields(kind))} == set(), name
    for name, released in surface.ENUMS.items():
        assert {*released.split()} - {each.value for each in getattr(goldseam, name)} == set(), name


def test_the_reference_has_every_member_but_the_deprecated_ones():
    page = (DOCS / "python-reference.md").read_text(encoding="utf-8")
    undocumented = {name for name in dir(goldseam.Project) if name[0] != "_" and f"\n### {name}\n" not in page}
    assert undocumented == {*deprecated.METHODS, *deprecated.ATTRIBUTES}


def test_every_command_is_a_method_or_a_function():
    names = []
    for command in typer.main.get_command(app).commands.values():
        names += [f"{command.name}_{each}" for each in getattr(command, "commands", ())] or [command.name]
    assert "contract_export" in names
    assert {name.replace("-", "_") for name in names} - {*dir(goldseam.Project), *goldseam.__all__} == set()


def test_the_commands_that_need_no_project_take_paths_as_text(tmp_path):
    assert tmp_path / "goldseam.yml" in goldseam.init(str(tmp_path))
    with goldseam.open(tmp_path) as project:
        assert isinstance(project.status(), goldseam.ProjectStatus)
        assert [table.task for table in project.status().tables] == ["Sales_Shop.orders"]
    counts = tmp_path / "counts.csv"
    counts.write_text("date,rows\n" + "".join(f"2026-01-{day:02},100\n" for day in range(1, 9)))
    assert goldseam.backtest(str(counts))[-1] == goldseam.DayVolume(date(2026, 1, 8), 100, 80, 120)
    assert goldseam.schema("job")["title"] == "Goldseam"
    with pytest.raises(goldseam.UsageError, match="is not empty"):
        goldseam.demo(str(tmp_path))


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_serve_answers_until_ctrl_c(lakehouse):
    with dead_port() as port:
        pass
    script = (
        "import goldseam, signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"goldseam.serve(goldseam.open(sys.argv[1]), {HOST!r}, {port})"
    )
    with subprocess.Popen([sys.executable, "-c", script, lakehouse.root]) as server:
        try:
            status, deadline = {}, time.monotonic() + 120
            while not status.get("last_tick_at") and server.poll() is None and time.monotonic() < deadline:
                time.sleep(0.2)
                with suppress(httpx.TransportError):
                    status = httpx.get(f"http://{HOST}:{port}/api/status", trust_env=False).json()["scheduler"]
        finally:
            server.send_signal(signal.SIGINT)
    assert (server.returncode, bool(status.get("last_tick_at"))) == (0, True)


def test_every_released_control_table_and_column_can_be_read(lakehouse):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1 / 2,-1")
    for table, columns in [*surface.CONTROL_TABLES.items(), *surface.PUBLIC_CONTROL_TABLES.items()]:
        listed = ", ".join(f'"{column}"' for column in columns.split())
        assert lakehouse.project.sql(f'select {listed} from control."{table}"').column_names == columns.split()


def test_the_public_control_tables_are_pinned():
    public = {name: {*table.columns.split()} for name, table in PUBLIC_TABLES.items()}
    assert public == {name: {*columns.split()} for name, columns in surface.PUBLIC_CONTROL_TABLES.items()}


def test_the_runbooks_read_only_public_tables_and_columns():
    runbooks = Runbooks({})
    checks = [check for code in runbooks.codes for check in runbooks.get(code).checks if check.language == "sql"]
    checks = [check for check in checks if "control." in check.text]
    assert checks
    for check in checks:
        query = sqlglot.parse_one(check.text.replace(".<table>", ".t"), read="duckdb")
        tables = {each.name for each in query.find_all(exp.Table) if each.db == "control"}
        public = {column for table in tables for column in PUBLIC_TABLES[table].columns.split()}
        unlisted = {column for table in tables for column in column_types(table)} - public
        assert {each.name for each in query.find_all(exp.Column)} & unlisted == set(), check.text
