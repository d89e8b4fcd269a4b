import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from goldseam.engines.base import ParquetFile, ParquetScan

SECOND_FILES = {
    "the same": ({"n": [3], "m": [4]}, (3, 4)),
    "in another order": ({"m": [4], "n": [3]}, (3, 4)),
    "lacks a column": ({"n": [3]}, (3, None)),
    "has one more": ({"n": [3], "m": [4], "x": [5]}, (3, 4)),
    "narrower": ({"n": pa.array([3], pa.int32()), "m": [4]}, (3, 4)),
}


def scanned(engine, folder, *tables):
    files = [ParquetFile(str(folder / f"{number}.parquet"), {"day": number}) for number in range(len(tables))]
    for file, table in zip(files, tables, strict=True):
        pq.write_table(pa.table(table), file.path)
    schema = pa.schema([(name, pa.int64()) for name in (*tables[0], "day")])
    return engine.rows(f"SELECT * FROM {engine.scan(ParquetScan(tuple(files), schema, with_file=True))} ORDER BY _file")


@pytest.mark.parametrize("case", SECOND_FILES)
def test_files_are_read_as_the_tables_schema(engine, tmp_path, case):
    second, values = SECOND_FILES[case]
    assert scanned(engine, tmp_path, {"n": [1], "m": [2]}, second) == [(1, 2, 0, 0), (*values, 1, 1)]


@pytest.mark.parametrize("name", ["file_index", "File_Index", "file_row_number", "filename"])
def test_a_column_may_have_the_name_of_one_of_duckdbs_own(engine, tmp_path, name):
    assert scanned(engine, tmp_path, {name: [7]}, {name: [8]}) == [(7, 0, 0), (8, 1, 1)]
