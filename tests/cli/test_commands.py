import csv
import json
import subprocess
import sys

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.support.lakehouse import KEYED
from tests.support.terminal import typed

TASK_FIELDS = {"task", "state", "status", "code", "message", "owner", "batch_id", "attempts"}
ROW_FIELDS = {f"{kind}_rows" for kind in ("total", "loaded", "rejected", "duplicate", "withheld", "deleted", "erased")}


def test_a_real_process_exits_0_1_or_2_and_prints_only_its_document(lakehouse):
    lakehouse.entity()
    lakehouse.deliver(1, "id,v / 1,1 / 2,-1")
    warned, failed, wrong = (
        lakehouse.cli("run", "--date", day, "--json") for day in ("2026-01-01", "2026-01-02", "soon")
    )
    assert [(each.returncode, json.loads(each.stdout)["code"]) for each in (warned, failed, wrong)] == [
        (0, "RAW-QUARANTINE"),
        (1, "RAW-EMPTY"),
        (2, None),
    ]
    assert (warned.stderr, failed.stderr) == ("", "")
    assert set(json.loads(warned.stdout)["tasks"][0]) == TASK_FIELDS | ROW_FIELDS
    assert json.loads(typed("-p", lakehouse.root, "show", "last", "--json").out) == json.loads(failed.stdout)
    assert [run["status"] for run in json.loads(typed("-p", lakehouse.root, "runs", "--json").out)] == [
        "FAILED",
        "WARN",
    ]


def test_help_imports_no_data_or_database_library():
    script = "import sys, goldseam.cli.app; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not imported & {"duckdb", "pyarrow", "deltalake", "sqlalchemy", "sqlglot", "pydantic", "httpx", "starlette"}


def test_the_first_worker_starts_before_any_large_library_is_imported():
    script = "import sys, goldseam.cli.start, goldseam.runner.workers.pool; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not imported & {"typer", "pydantic", "sqlalchemy", "pyarrow"}


@pytest.mark.parametrize("command", ["", "run", "contract import"])
def test_help_shows_no_value_beside_a_flag(command):
    shown = typed(*command.split(), "--help").out
    assert ("--help" in shown, "<bool>" in shown) == (True, False)


def test_a_scaffolded_project_is_valid_runs_and_fits_the_schema(tmp_path):
    assert typed("init", tmp_path).status == 0
    assert [
        typed("-p", tmp_path, *command).status for command in (["validate"], ["validate", "--strict"], ["init"])
    ] == [0, 2, 2]
    ran = typed("-p", tmp_path, "run")
    assert (ran.status, "3 rows loaded" in ran.out, "\x1b" in ran.out) == (0, True, False)
    schema, load = json.loads(typed("schema").out), YAML(typ="safe").load(tmp_path / "loads/Sales_Shop.yml")
    jsonschema.validate(load, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(load | {"entitees": {}}, schema)


def test_a_load_drafted_from_a_file_loads_it(tmp_path):
    (tmp_path / "Preise März.csv").write_bytes(
        "Artikel;Preis;Tag\n007;12,50;25.12.2026\n008;3,00;26.12.2026\n".encode("cp1252")
    )
    assert typed("init", tmp_path / "project", "--from", tmp_path / "Preise März.csv").status == 0
    [task] = json.loads(typed("-p", tmp_path / "project", "run", "--json").out)["tasks"]
    assert (task["status"], task["loaded_rows"]) == ("OK", 2)


def test_sql_prints_exact_values_in_each_format(lakehouse):
    query = (
        "select 12345678901234567.80 as d, date '2026-12-25' as day, 'nan'::double as n, 'a,\x1b[2J' as s, null as z"
    )
    printed = {
        form: typed("-p", lakehouse.root, "sql", query, "--format", form).out for form in ("json", "csv", "table")
    }
    assert json.loads(printed["json"]) == [
        {"d": "12345678901234567.80", "day": "2026-12-25", "n": "NaN", "s": "a,\x1b[2J", "z": None}
    ]
    assert printed["csv"] == 'd,day,n,s,z\n12345678901234567.80,2026-12-25,NaN,"a,\x1b[2J",\n'
    assert "\x1b" not in printed["table"]
    assert typed("-p", lakehouse.root, "sql", "select 'a\r\nb' as s").out == "s\na b\n"
    assert "52951-01-02" in typed("-p", lakehouse.root, "sql", "select date '52951-01-02'").out


@pytest.mark.parametrize(
    "query",
    [
        "delete from silver.t",
        "copy silver.t to '{out}'",
        "select 1; select 2",
        "install httpfs",
        "select * from silver.nope",
        "",
    ],
)
def test_sql_only_reads(lakehouse, query):
    lakehouse.entity()
    lakehouse.send(1, "id,v / 1,1")
    refused = typed("-p", lakehouse.root, "sql", query.format(out=lakehouse.root / "out.csv"))
    assert (refused.status, refused.out, (lakehouse.root / "out.csv").exists()) == (2, "", False)
    assert lakehouse.sql("select id from silver.t") == [(1,)]


def test_an_export_opens_in_excel_with_no_formula_and_no_sensitive_value(lakehouse):
    secret = {"type": "string", "from": "E-Mail", "sensitive": True, "pattern": ".+@.+"}
    lakehouse.entity(KEYED | {"max_reject_ratio": 1, "columns": KEYED["columns"] | {"mail": secret}})
    lakehouse.send(
        1, "id,v,E-Mail / 1,=1+1,a@hidden / 2,-5,hidden / 3, @SUM(é),b@hidden / 4,x;=2,c@hidden / 5,1,d@hidden,more"
    )
    export = lakehouse.root / "rejects.csv"
    shown = typed("-p", lakehouse.root, "quarantine", "t", "--export", export)
    assert export.read_bytes().startswith(b"\xef\xbb\xbf")
    text = export.read_text("utf-8-sig")
    assert [row["v"] for row in csv.DictReader(text.splitlines())] == ["'=1+1", "-5", "' @SUM(é)", "x;'=2", ""]
    assert "hidden" not in text + shown.out
    reasons = json.loads(typed("-p", lakehouse.root, "quarantine", "t", "--json").out)["reasons"]
    assert [(each["reason"], each["rows"]) for each in reasons] == [
        ("v.type", 3),
        ("mail.pattern", 1),
        ("row.malformed", 1),
        ("v.min", 1),
    ]


def test_runbooks_can_be_read_outside_a_project(tmp_path):
    assert "## Checks" in typed("-p", tmp_path, "runbook", "raw-empty").out
    assert "Did you mean 'RAW-EMPTY'" in typed("-p", tmp_path, "runbook", "RAW-EMTY").err


def test_sql_shows_sums_floats_and_spans_as_people_mean_them(lakehouse):
    query = "select sum(2) as n, sum(2::decimal(38,0)) as d, 0.1::float as f, interval '1 day 90 seconds' as span"
    answer = json.loads(typed("-p", lakehouse.root, "sql", query, "--json").out)
    assert answer == [{"n": 2, "d": "2", "f": 0.1, "span": "P1DT90S"}]


def test_sql_lists_its_tables_and_names_the_nearest(lakehouse):
    assert ("control.runs",) in lakehouse.sql("show tables")
    refused = typed("-p", lakehouse.root, "sql", "select * from control.load_run")
    assert (refused.status, "Did you mean 'control.load_runs'?" in refused.err) == (2, True)


def test_what_the_information_schema_lists_does_not_depend_on_a_table_that_the_query_names(lakehouse):
    query = "select table_name from information_schema.tables where table_schema = 'control'"
    assert sorted(lakehouse.sql(f"{query} -- such as control.runs")) == sorted(lakehouse.sql(query))
