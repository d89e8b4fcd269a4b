"""Runs a contract over a few rows, with no lake around it."""

import pyarrow as pa

from goldseam.batch import SentColumn, SentFile
from goldseam.config.contract import Contract
from goldseam.contracts.binding import bind
from goldseam.contracts.inputs import Landed, inputs
from goldseam.contracts.rules import typed_rows


def landed_as(engine, contract, columns, zoneless=()):
    """The rows of one file, as a resolved contract reads them."""
    table = pa.table(columns)
    count = table.num_rows
    bound = {name: {tuple(found): ["f"]} for name, found in bind(contract, [table.column_names]).items()}
    sent = SentFile((tuple(table.column_names),), tuple(SentColumn(name, zoneless=True) for name in zoneless))
    table = table.append_column("_source_file", pa.array(["f"] * count))
    table = table.append_column("_row_number", pa.array(range(count), pa.int64()))
    table = table.append_column("_malformed", pa.nulls(count, pa.string()))
    return Landed(
        engine.stream_in(table.to_reader()), table.schema, inputs(engine.dialect, bound, {"f": sent}, table.schema)
    )


def typed(engine, contract, columns, zoneless=()):
    """Each row's typed values and `_reasons`, in the order given."""
    contract = Contract.model_validate(contract).resolved()
    landed = landed_as(engine, contract, columns, zoneless)
    query = f"SELECT * FROM ({typed_rows(engine, contract, landed, 'duckdb')}) AS t ORDER BY _row_number"
    return engine.stream(query).read_all().to_pylist()


def readings(engine, column, values):
    """What each value becomes as this column: its typed value, or the rules that it breaks."""
    rows = typed(engine, {"columns": {"x": column}}, {"x": values})
    return [row["_reasons"].replace("x.", "") if row["_reasons"] else row["x"] for row in rows]
