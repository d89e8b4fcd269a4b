"""Watched tables with Delta features, or logs, that Goldseam would never write."""

import json
import struct

import duckdb
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from goldseam import LoadError
from goldseam.project import workspace_of
from goldseam.state.tables import watched_tables

Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


class OtherTool:
    """Writes the watched table `crm`, which starts with the ids 0 to 4. The watched table `plain` is sound."""

    def __init__(self, house, **watch):
        house.settings(watch={"crm": {"path": "crm", **watch}, "plain": {"path": "plain"}})
        self.folder = house.root / "crm"
        for name in ("crm", "plain"):
            write_deltalake(house.root / name, pa.table({"id": pa.array(range(5), pa.int32())}))
        [first] = self.commits()
        self.first = {kind: it for line in first.read_text().splitlines() for kind, it in json.loads(line).items()}

    def commits(self):
        return sorted(self.folder.glob("_delta_log/*.json"))

    def commit(self, **actions):
        lines = (json.dumps({kind: action}) for kind, action in actions.items())
        (self.folder / f"_delta_log/{len(self.commits()):020}.json").write_text("\n".join(lines))

    def turn_on(self, feature, **columns):
        fields = [{"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in columns.items()]
        schema = json.dumps({"type": "struct", "fields": fields}) if fields else self.first["metaData"]["schemaString"]
        features = {"readerFeatures": [feature], "writerFeatures": [feature]}
        self.commit(
            protocol={"minReaderVersion": 3, "minWriterVersion": 7, **features},
            metaData=self.first["metaData"] | {"schemaString": schema},
        )

    def new_file(self, query, rows):
        file = self.folder / f"{len(self.commits())}.parquet"
        duckdb.sql(query).write_parquet(str(file))
        stats = json.dumps({"numRecords": rows})
        return self.first["add"] | {"path": file.name, "size": file.stat().st_size, "stats": stats}


def deletion_vector(*rows):
    """Returns an inline vector: a Roaring bitmap with one container, in Z85."""
    data = struct.pack(f"<IQIIIHHI{len(rows)}H", 1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16, *rows)
    words = struct.iter_unpack(">I", data + bytes(-len(data) % 4))
    text = "".join(Z85[word // 85**place % 85] for (word,) in words for place in range(4, -1, -1))
    return {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(data), "cardinality": len(rows)}


@pytest.fixture
def tool(house):
    return OtherTool(house, owner="shop")


def counts(house):
    with workspace_of(house.project).store.reading() as connection:
        return {each.name: each.row_count for each in watched_tables.find(connection)}


def brought(report):
    return [each.rows for each in report.volumes if each.feed.table == "watch.crm"]


def built(house):
    house.write("models/m.yml", {"sql": "select * from watch.crm"})
    return house.project.run("gold.m").tasks[0]


def test_deleted_rows_are_neither_counted_nor_read(lakehouse):
    tool = OtherTool(lakehouse)
    tool.turn_on("deletionVectors")
    old = tool.first["add"]
    tool.commit(remove={"path": old["path"], "dataChange": True}, add=old | {"deletionVector": deletion_vector(0, 1)})
    assert (brought(lakehouse.project.monitor()), counts(lakehouse)["watch.crm"]) == ([], 3)

    tool.commit(add=tool.new_file("from (values (7), (8), (9)) t(id)", 3) | {"deletionVector": deletion_vector(1)})
    assert (brought(lakehouse.project.monitor()), counts(lakehouse)["watch.crm"]) == ([2], 5)
    assert built(lakehouse).status == "OK"
    assert (
        lakehouse.rows("gold.m")
        == lakehouse.sql("select id from watch.crm order by 1")
        == [(2,), (3,), (4,), (7,), (9,)]
    )


@pytest.mark.parametrize(
    "info",
    [
        None,
        "by hand",
        [1],
        {"timestamp": "2026-01-01T00:00:00Z"},
        {"timestamp": None, "operation": None},
        {"timestamp": 1767225600000000000},
        {"timestamp": 1767225600000000},
        {"operation": "MERGE", "operationMetrics": "none"},
        {"operation": "MERGE", "operationMetrics": {"numTargetRowsInserted": "n/a", "numTargetRowsUpdated": "1"}},
    ],
    ids=str,
)
def test_any_json_may_be_a_commits_information(house, tool, info):
    tool.commit(commitInfo=info, add=tool.new_file("select 9 as id", 1))
    report = house.project.monitor()
    assert (report.findings, report.trouble, counts(house)) == ([], [], {"watch.crm": 6, "watch.plain": 5})


@pytest.mark.parametrize("stats", [None, "[]", "{"])
def test_a_file_with_no_usable_count_leaves_the_count_unknown(house, tool, stats):
    tool.commit(add=tool.new_file("select 9 as id", 1) | {"stats": stats})
    assert (house.project.monitor().trouble, counts(house)["watch.crm"]) == ([], None)


def add_a_variant(tool):
    tool.turn_on("variantType", id="integer", v="variant")
    tool.commit(add=tool.new_file("select 9 as id, {a: 1}::variant as v", 1))


@pytest.mark.parametrize(
    ("change", "says", "rows"),
    [
        (lambda tool: tool.turn_on("typeWidening", id="long"), "TypeWidening", 5),
        (lambda tool: tool.turn_on("typeWidening-preview", id="long"), "TypeWidening", 5),
        (add_a_variant, "variantType", 6),
    ],
)
def test_rows_that_cannot_be_read_are_still_counted_and_a_query_says_why_it_fails(lakehouse, change, says, rows):
    change(OtherTool(lakehouse))
    assert (lakehouse.project.monitor().findings, counts(lakehouse)["watch.crm"]) == ([], rows)
    task = built(lakehouse)
    assert (task.code, task.attempts, says in task.message) == ("CFG-TABLE-01", 1, True)
    with pytest.raises(LoadError, match=says) as caught:
        lakehouse.sql("select * from watch.crm")
    assert caught.value.code == "CFG-TABLE-01"


@pytest.mark.parametrize(
    ("feature", "columns"), [("fromTheFuture", {}), ("timestampNtz", {"id": "integer", "at": "geometry(4326)"})]
)
def test_a_log_that_cannot_be_read_is_one_finding_for_that_tables_owner(house, tool, feature, columns):
    tool.turn_on(feature, **columns)
    assert [(each.code, each.subject) for each in house.project.monitor().findings] == [("CFG-TABLE-01", "watch.crm")]
    house.tick("2h")
    assert (house.told(), counts(house)) == ([("shop", "opened", "CFG-TABLE-01")], {"watch.plain": 5})

    tool.commits()[-1].unlink()
    assert (house.project.monitor().findings, house.project.incidents()) == ([], [])


def test_a_broken_log_keeps_no_other_table_from_being_judged(house, tool):
    (tool.folder / f"_delta_log/{1:020}.json").write_text('{"add')
    [trouble] = house.project.monitor().trouble
    assert (trouble.startswith("watch.crm"), "<unknown>" in trouble, counts(house)) == (True, False, {"watch.plain": 5})
