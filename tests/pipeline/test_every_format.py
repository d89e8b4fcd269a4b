"""The formats and keys of partners' files give the same rows on each engine."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.support.spark import ON_EACH_ENGINE

FILES = {
    "dump": ("t.tsv", "id\tname\n1\tA\\\\n\n2\t\\N\n", {"read": {"escape": "\\"}}),
    "fixed": ("t.dat", "1A\\n\n2   \n", {"read": {"widths": {"id": 1, "name": 3}}}),
    "xml": ("t.xml", '<ts><t id="1"><name>A\\n</name></t><t id="2"/></ts>', {}),
    "lists": (
        "t.json",
        '[{"id": 1, "l": [{"name": "A\\\\n"}]}, {"id": 2, "l": [{"name": null}]}]',
        {"records": "*.l", "parent": {"id": "id"}},
    ),
}


@ON_EACH_ENGINE
@pytest.mark.repeats_on_spark
def test_each_gives_its_rows_and_a_helper_reads_the_path(lakehouse):
    columns = {
        "id": "int",
        "name": "string",
        "path": {"type": "string", "from": "_source_file", "publish": False},
        "is_named": {"type": "boolean", "sql": "path LIKE 't%'"},
    }
    entities = {name: {"path": path, **keys} for name, (path, _, keys) in FILES.items()}
    for path, content, _ in FILES.values():
        lakehouse.write(f"landing/{path}", content.encode())
    write_deltalake(lakehouse.root / "landing/table", pa.table({"id": [1, 2], "name": ["A\\n", None]}))
    entities["delta"] = {"path": "table", "format": "delta"}
    lakehouse.load(entities, defaults={"contract": {"columns": columns}})
    assert [task.message for task in lakehouse.run().tasks if task.status != "OK"] == []
    expected = [(1, "A\\n", True), (2, None, True)]
    assert {name: lakehouse.rows(f"silver.{name}") for name in entities} == dict.fromkeys(entities, expected)
