"""A Delta table in an object store, as the files of a source."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from goldseam.storage.folder import open_folder

pytestmark = pytest.mark.xdist_group("object_stores")


def test_a_remote_delta_table_gives_its_current_rows(lakehouse, server, tmp_path):
    made = tmp_path / "made"
    for ids in ([1, 2, 3], [4, 5]):
        rows = pa.table({"id": ids, "region": ["New York"] * len(ids)})
        write_deltalake(made, rows, mode="overwrite", partition_by=["region"])
    home = open_folder(server.new_location(), server.options)
    for file in filter(lambda path: path.is_file(), made.rglob("*")):
        home.write(f"t/{file.relative_to(made).as_posix()}", file.read_bytes())
    connection = {"type": "files", "root": home.location, "storage_options": server.options}
    lakehouse.load({"t": {"path": "t/*.parquet"}}, connection=connection)
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("bronze.t") == [(4, "New York"), (5, "New York")]
