"""No file of a table's log holds a sensitive value. Every such value here contains `secret`."""

import json
import tarfile
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.lakehouse import KEYED, Lakehouse
from tests.support.spark import ON_EACH_ENGINE

EMAIL = {"type": "string", "sensitive": True}


def contract(email=EMAIL, **keys):
    return {**KEYED, "columns": {**KEYED["columns"], "email": email}, **keys}


def logs(lakehouse):
    return {path: path.read_bytes() for path in lakehouse.root.glob("lake/*/*/_delta_log/*")}


def leaking(lakehouse, value="secret"):
    def text(path):
        return str(pq.read_table(path).to_pylist()) if path.suffix == ".parquet" else path.read_text()

    return sorted({".".join(path.parts[-4:-2]) for path in logs(lakehouse) if value in text(path)})


def indexed(lakehouse, table):
    """Returns the source's columns that have bounds in each of a table's files."""
    files = pa.table(lakehouse.delta(table).get_add_actions())["min"].to_pylist()
    return {name for name in files[0] if name[0] != "_" and all(file[name] is not None for file in files)}


def send_days(lakehouse, *days, header="id,v,email"):
    for day in days:
        rows = f"{day},1,secret{day}@x / {day + 10},1,secret@y / {day + 20},1,secret@z / 9,-1,secret@q"
        assert lakehouse.send(day, f"{header} / {rows} / 8,1,secret@malformed,more / 7,7,").status == "WARN"


@ON_EACH_ENGINE
@pytest.mark.repeats_on_spark
def test_no_way_of_writing_keeps_statistics_of_a_sensitive_column(lakehouse):
    lakehouse.write("models/m.yml", {"sql": "select id, upper(email) as loud, email from silver.t"})
    lakehouse.entity(contract(), partition_by=[])
    send_days(lakehouse, 1, 2)
    assert leaking(lakehouse) == []
    assert lakehouse.project.maintain().tables[0].compacted_files == 2
    assert lakehouse.send(1, "id,v,email / 1,2,secret@again").status == "OK"
    lakehouse.entity(contract(), partition_by=["v"])
    assert [lakehouse.project.rebuild(name).status for name in ("bronze.t", "silver.t")] == ["OK", "OK"]
    assert [each.cleaned_log_files for each in lakehouse.project.maintain().tables] == [0] * 4
    assert leaking(lakehouse) == leaking(lakehouse, "SECRET") == []
    assert (indexed(lakehouse, "silver.t"), indexed(lakehouse, "gold.m")) == ({"id", "v"}, {"id"})


def test_rows_are_merged_on_a_sensitive_key(lakehouse):
    lakehouse.entity(contract(key=["email"]))
    for day, name in enumerate(["a", "z", "m", "z"], 1):
        lakehouse.send(day, f"id,v,email / {day},1,secret-{name}")
    assert (lakehouse.rows("silver.t", "id"), leaking(lakehouse)) == ([(1,), (3,), (4,)], [])


def test_a_nested_value_and_what_is_derived_from_it_have_none(lakehouse):
    columns = {"id": "long", "email": {**EMAIL, "from": "who.mail"}, "copy": {"type": "string", "sql": "trim(email)"}}
    lakehouse.entity({"columns": columns, "max_reject_ratio": 0.5}, path="{date}.jsonl")
    lakehouse.write("landing/2026-01-01.jsonl", '{"id":1,"who":{"mail":"secret"}}\n{"id":"x","who":{"mail":"secret"}}')
    assert lakehouse.run(1).status == "WARN"
    assert (lakehouse.rows("silver.t"), leaking(lakehouse)) == ([(1, "secret", "secret")], [])


def test_a_nulled_date_has_none(lakehouse):
    columns = {"id": "long", "born": {"type": "date", "sensitive": True}}
    lakehouse.entity({"columns": columns}, path="{date}.parquet", parquet_date_fix={"columns": ["born"]})
    pq.write_table(
        pa.table({"id": [1], "born": [date(1850, 3, 4)]}), lakehouse.write("landing/2026-01-01.parquet", b"")
    )
    assert not lakehouse.run(1).failed
    assert (lakehouse.rows("audit.t", "original_value"), leaking(lakehouse, "1850-03")) == ([("1850-03-04",)], [])


def test_a_column_that_the_source_renames_has_none_before_the_contract_follows(lakehouse):
    lakehouse.entity(contract())
    send_days(lakehouse, 1)
    assert lakehouse.send(2, 'id,v,Contact / 1,1,"secret"').code == "RAW-SCHEMA"
    assert leaking(lakehouse) == []


CARRYING = [
    "select * from silver.t",
    "select * from quarantine.t",
    'select max(email) as "Last One" from bronze.t',
    "select x from gold.first",
    "select 'a' as x union all select email from silver.t",
    "with c as (select email as x from silver.t) select (select min(x) from c) as x",
    "select u.x from silver.t, unnest(string_split(email, '@')) as u(x)",
    "select u.x from silver.t as t, lateral (select t.email as x) as u",
    "select s.x from (select {x: email} as s from silver.t)",
    "select list_transform([1], lambda n: email)[1] as x from silver.t",
    "select email as a, a || '' as x from silver.t",
    "select x from silver.t as t(a, b, x)",
    "select x from (unpivot (select id, email from silver.t) on email into name k value x)",
    "select columns('em.*') from silver.t",
    "select email.lower() as x from silver.t",
    "select t.email as id, max(id) as email from silver.t as t group by 1",
    "select id, lag(email, 0) over w as x from silver.t window w as (order by id)",
    "select * replace (email as v) from silver.t",
    "select cast(t as varchar) as x from (select email from silver.t) as t",
    "select 1 as n, 'a' as x union all by name select email as x, 2 as n from silver.t",
]


def test_a_model_that_carries_a_value_on_keeps_no_statistics_of_it(lakehouse):
    lakehouse.write("models/first.yml", {"sql": "select email as x from silver.t"})
    for number, sql in enumerate(CARRYING):
        lakehouse.write(f"models/m{number}.yml", {"sql": sql})
    lakehouse.entity(contract())
    lakehouse.send(1, "id,v,email / 1,1,secret@secret / 2,-1,secret@secret")
    assert [sql for n, sql in enumerate(CARRYING) if "secret" not in str(lakehouse.rows(f"gold.m{n}"))] == []
    assert leaking(lakehouse) == []


@pytest.mark.parametrize("on_load", [False, True])
def test_validate_warns_of_a_sensitive_partition_column(lakehouse, on_load):
    partitions = {"partition_by": ["Mail"]}
    entity = {"path": "t.csv", "contract": contract({**EMAIL, "from": "Mail"})}
    lakehouse.load({"t": entity if on_load else entity | partitions}, **(partitions if on_load else {}))
    [found] = [each for each in lakehouse.project.validate() if "sensitive" in each.message]
    line = (lakehouse.root / found.file).read_text().splitlines()[found.line - 1]
    assert (found.level, "partition_by" in line) == ("warning", True)


@pytest.fixture
def marked_late(lakehouse):
    lakehouse.write("models/m.yml", {"sql": "select id, email from silver.t"})
    lakehouse.entity(contract("string"), partition_by=[])
    send_days(lakehouse, 1, 2)
    lakehouse.project.maintain("t")
    send_days(lakehouse, 3)
    lakehouse.entity(contract(), partition_by=[])
    assert leaking(lakehouse) == ["bronze.t", "gold.m", "quarantine.t", "silver.t"]
    return lakehouse


def test_a_dry_run_counts_the_files_and_changes_none(marked_late):
    before = logs(marked_late)
    assert all(each.cleaned_log_files for each in marked_late.project.maintain(dry_run=True).tables)
    assert logs(marked_late) == before


def versions(lakehouse, table, last):
    delta = lakehouse.delta(table)
    return [delta.load_as_version(n) or sorted(map(str, pa.table(delta.scan()).to_pylist())) for n in range(last + 1)]


def test_maintain_takes_out_old_statistics_and_keeps_every_version(marked_late):
    last = marked_late.delta("silver.t").version()
    before = versions(marked_late, "silver.t", last)
    times = {path: round(path.stat().st_mtime, 2) for path in logs(marked_late) if path.suffix == ".json"}

    assert "Statistics of sensitive columns taken out" in marked_late.cli("maintain").stdout

    assert (leaking(marked_late), indexed(marked_late, "silver.t")) == ([], {"id", "v"})
    assert versions(marked_late, "silver.t", last) == before
    assert {path: pytest.approx(path.stat().st_mtime, abs=0.01) for path in times} == times
    assert [each.cleaned_log_files for each in marked_late.project.maintain().tables] == [0] * 4
    marked_late.lose_state_store()
    assert not marked_late.project.adopt().failed
    assert [tuple(table.behind) for table in marked_late.project.status().tables] == [(), ()]
    assert marked_late.send(2, "id,v,email / 2,2,secret").status == "OK"
    assert marked_late.rows("silver.t", "id") == [(n,) for n in (1, 2, 3, 7, 11, 13, 21, 23)]
    assert leaking(marked_late) == []


def test_it_also_takes_out_those_of_a_column_that_has_since_been_renamed(marked_late):
    columns = {**KEYED["columns"], "contact": {**EMAIL, "from": "email"}}
    marked_late.write("models/m.yml", {"sql": "select id from silver.t"})
    marked_late.entity({**KEYED, "columns": columns}, partition_by=[])
    assert not marked_late.project.rebuild("silver.t").failed
    assert not marked_late.project.maintain().failed
    assert leaking(marked_late) == []


def test_it_takes_out_what_another_tool_wrote(lakehouse):
    lakehouse.entity(contract(), partition_by=[])
    send_days(lakehouse, 1, 2)
    lakehouse.delta("bronze.t").alter.set_table_properties({"delta.checkpoint.writeStatsAsStruct": "true"})
    lakehouse.delta("bronze.t").optimize.compact()
    lakehouse.delta("bronze.t").create_checkpoint()
    # Spark repeats the statistics in its removals and its checksums, and spells a wide decimal in full.
    commit = max(lakehouse.root.glob("lake/bronze/t/_delta_log/*.json"))
    actions = [json.loads(line) for line in commit.read_text().splitlines()]
    removal = next(each["remove"] for each in actions if "remove" in each)
    removal["stats"] = '{"numRecords":6,"maxValues":{"email":"secret","v":12345678901234567.89,"id":0.25}}'
    commit.write_text("\n".join(map(json.dumps, actions)))
    commit.with_suffix(".crc").write_text(json.dumps({"allFiles": [removal]}))
    rows = lakehouse.rows("bronze.t")

    assert not lakehouse.project.maintain().failed

    assert (leaking(lakehouse), lakehouse.rows("bronze.t")) == ([], rows)
    assert r"\"maxValues\": {\"id\": 0.25}" in commit.read_text()


def test_it_takes_them_out_of_the_first_releases_tables(tmp_path):
    shop = Lakehouse(tmp_path / "shop")
    with tarfile.open(Path(__file__).parents[1] / "saved/0.1.0.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    shop.now = datetime(2026, 1, 4, 2, tzinfo=UTC)
    rows = shop.rows("silver.customers")
    assert "silver.customers" in leaking(shop, "@example.com")
    assert not shop.project.maintain("Sales_Crm").failed
    assert [name for name in leaking(shop, "@example.com") if not name.startswith("control.")] == []
    assert (shop.run(None, "Sales_Crm").status, shop.rows("silver.customers")) == ("OK", rows)
    shop.close()
