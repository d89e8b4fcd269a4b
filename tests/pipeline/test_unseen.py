import pyarrow as pa
import pytest

from goldseam.config.contract import Contract
from goldseam.pipeline.overlap import unseen_rows
from goldseam.project import workspace_of

CONTRACT = Contract.model_validate({"key": ["id"], "columns": {"id": "long", "state": "string"}}).resolved()


@pytest.mark.parametrize(
    ("sent", "unseen"),
    [(["open"], ["open"]), (["closed"], []), (["open", "closed"], []), (["paid"], ["paid"])],
)
def test_a_row_that_changes_back_under_one_cursor_value_is_new_again(lakehouse, engine, sent, unseen):
    lakehouse.entity(None)
    lakehouse.send(1, "id,state,day / 7,open,1")
    lakehouse.send(2, "id,state,day / 7,closed,1")
    bronze = workspace_of(lakehouse.project).catalog(workspace_of(lakehouse.project).config).table("bronze.t")
    rows = [
        {"id": "7", "state": state, "day": "1", "_source_file": "query", "_row_number": number}
        for number, state in enumerate(sent, start=1)
    ]
    read = engine.stream_in(pa.Table.from_pylist(rows, bronze.schema).to_reader())
    query = unseen_rows(engine, bronze, f"SELECT * FROM {read} AS r", bronze.schema, "day", CONTRACT)
    assert engine.rows(f"SELECT state FROM ({query}) AS unseen") == [(state,) for state in unseen]
