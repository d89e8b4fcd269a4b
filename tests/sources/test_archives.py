import gzip
import io
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldseam.codes import LoadError
from goldseam.formats import archives
from tests.support.formats import extracted, read, refusal, zipped
from tests.support.lakehouse import KEYED
from tests.support.spark import ONCE_ON_SPARK

WORKBOOK = Path(__file__).parent / "workbooks/cells.xlsb"
ONE = zipped({"a.jsonl": '{"id": 1}\n' * 20})


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.zip"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else zipped(content))
        return tmp_path / name

    return save


def parts(path, **entity):
    with extracted(path, **entity) as extract:
        return [part.name for part in extract.parts]


class TestOnEachEngine:
    pytestmark = ONCE_ON_SPARK

    def test_each_member_is_read_in_its_own_format_and_its_name_is_no_path(self, lakehouse):
        pq.write_table(pa.table({"id": ["3"]}), parquet := io.BytesIO())
        members = {
            "../../../../../out.csv": "id\n1\n",
            f"{lakehouse.root}/out.jsonl.gz": gzip.compress(b'{"id": 2}'),
            "year=2026\\p.parquet": parquet.getvalue(),
            "irregular.csv": "id,v\n" + "4,x\n" * 200 + ",\n5,x\n",
            **dict.fromkeys(["__MACOSX/._a.csv", ".hidden.csv", "sub/", "Thumbs.db", "_SUCCESS"], "x"),
        }
        lakehouse.write("landing/a.zip", zipped(members))
        lakehouse.entity(None, path="*.zip")
        assert lakehouse.run().status == "OK"
        assert sorted(set(lakehouse.rows("bronze.t", "id", "year", "_source_file"))) == [
            ("1", None, "a.zip!/../../../../../out.csv"),
            ("2", None, f"a.zip!/{lakehouse.root}/out.jsonl.gz"),
            ("3", "2026", "a.zip!/year=2026/p.parquet"),
            *((number, None, "a.zip!/irregular.csv") for number in "45"),
        ]
        assert not list(lakehouse.root.rglob("out.*"))


@pytest.mark.parametrize(
    ("glob", "found"),
    [("*.csv", ["in/O_2.CSV", "in/o_10.csv"]), ("o_1*", ["in/o_10.csv"]), ("in/**/*_2.csv", ["in/O_2.CSV"])],
)
def test_members_is_a_glob_in_any_folder_and_letter_case(saved, glob, found):
    path = saved({"in/o_10.csv": "id\n1", "in/O_2.CSV": "id\n2", "README": "Hello"})
    assert parts(path, read={"members": glob}) == [f"a.zip!/{name}" for name in found]
    assert "It holds README, in/O_2.CSV" in refusal(path, "RAW-SCHEMA", read={"members": "*.xml"})
    assert "README in a.zip cannot be told" in refusal(path, "CFG-INVALID-01")


def test_a_declared_format_finds_an_archive_by_its_content_and_a_workbook_is_none(saved):
    assert parts(saved({"rows": "id\n1"}, "a.bin"), format="csv") == ["a.bin!/rows"]
    assert parts(saved(WORKBOOK.read_bytes(), "a.bin"), format="excel") == ["a.bin"]
    assert parts(saved({"b.xlsb": WORKBOOK.read_bytes()}), format="excel") == ["a.zip!/b.xlsb"]


@pytest.mark.parametrize("content", [b"", {}])
def test_an_empty_archive_is_an_empty_file(saved, content):
    assert parts(saved(content)) == []


def encrypted():
    content = bytearray(ONE)
    content[ONE.index(b"PK\x01\x02") + 8] |= 1
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (ONE[:-30], "is cut short"),
        (ONE[:40] + b"??" + ONE[42:], "damaged"),
        (b"id\n1\n", "is no zip archive"),
        (encrypted(), "a.zip!/a.jsonl is encrypted"),
        (zipped({"a.csv": "id"}, zipfile.ZIP_BZIP2), "packed with bzip2"),
        ({"inner.zip": ONE}, "inside an archive"),
        ({"in/a.csv": "id\n1", "in\\a.csv": "id\n2"}, "the same name: in/a.csv"),
        ({"t/_delta_log/0.json": "{}"}, "Delta table"),
        ({"a.csv": "0" * 2_000_000}, "more than 250 times its size"),
        ({f"{number}.csv": "" for number in range(11)}, "more than 10 members"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_unpacked_whole_is_refused(saved, monkeypatch, content, fault):
    monkeypatch.setattr(archives, "ANY_RATIO_BYTES", 1_000_000)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 10)
    assert fault in refusal(saved(content), "RAW-UNREADABLE")


@pytest.mark.parametrize(("place", "byte"), [(32, 200), (46, ord("."))], ids=["swallows the next", "looks hidden"])
def test_a_damaged_entry_loses_no_member(saved, place, byte):
    content = bytearray(TWO)
    content[TWO.index(b"PK\x01\x02") + place] = byte
    assert "damaged" in refusal(saved(bytes(content)), "RAW-UNREADABLE")


def test_an_erased_value_leaves_the_names_of_members(lakehouse):
    lakehouse.settings(erasure_key="correct horse")
    contract = KEYED | {"columns": {"id": {"type": "long", "subject": "customer"}, "v": "int"}}
    lakehouse.entity(contract, path="*.zip", mode="incremental")
    lakehouse.write("landing/a.zip", zipped({"770077.csv": "id,v\n770077,1", "8.csv": "id,v\n8,1"}))
    lakehouse.run()
    lakehouse.project.erase("customer", 770077, reason="Request 12")
    assert "770077" not in str(lakehouse.sql("select * from control.batches"))
    lakehouse.write("landing/a.zip", zipped({"9.csv": "id,v\n9,1"}))
    assert (lakehouse.run().status, lakehouse.rows("silver.t")) == ("OK", [(9, 1)])


TWO = zipped({"a.jsonl": '{"id": 1}', "b.jsonl": '{"id": 2}'})


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.integers(0, len(TWO) - 1), st.integers(1, 255))
def test_a_damaged_byte_gives_an_error_or_all_the_rows(tmp_path_factory, place, change):
    (path := tmp_path_factory.mktemp("zip") / "a.zip").write_bytes(
        TWO[:place] + bytes([TWO[place] ^ change]) + TWO[place + 1 :]
    )
    try:
        found = read(path).rows
    except LoadError as error:
        found = error.code
    assert found in ([("1",), ("2",)], "RAW-UNREADABLE")


def test_a_resent_archive_takes_the_place_of_all_its_earlier_members(lakehouse):
    lakehouse.entity(KEYED, path="*.zip", mode="incremental")

    def send(name, members):
        lakehouse.write(f"landing/{name}", zipped({member: f"id,v\n{row}" for member, row in members.items()}))
        return lakehouse.run().tasks[0]

    send("a.zip", {"x.csv": "1,1", "y.csv": "2,1"})
    other = send("b.zip", {"x.csv": "3,1"})
    assert send("a.zip", {"z.csv": "1,2"}).status == "OK"
    assert (lakehouse.rows("silver.t"), len(lakehouse.rows("bronze.t"))) == ([(1, 2), (3, 1)], 2)
    lakehouse.lose_state_store()
    lakehouse.project.adopt()
    lakehouse.project.retract("Sales_Shop.t", other.batch_id, reason="Wrong")
    assert (lakehouse.run().status, lakehouse.rows("silver.t")) == ("OK", [(1, 2)])
    (lakehouse.root / "landing/b.zip").rename(lakehouse.root / "landing/c.zip")
    assert lakehouse.run().code == "RAW-SUSPECT"
    send("a.zip", {})
    assert lakehouse.rows("silver.t") == [(3, 1)]
