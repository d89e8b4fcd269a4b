"""dlt's Delta upsert, fed with Arrow batches, which skip its row-by-row normalizer."""

import sys
from pathlib import Path

import dlt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv, json

FILE, SHAPE = sys.argv[1:]
BLOCK = 16_000_000
TYPES = {"amount": pa.decimal128(12, 2), "quantity": pa.int32(), "updated_at": pa.timestamp("us")}
SPELLED = {"order_date": pa.timestamp("s"), "amount": pa.string()}


def read_csv(types, formats=None, delimiter=","):
    parsing = csv.ParseOptions(delimiter=delimiter, invalid_row_handler=lambda row: "skip")
    typed = csv.ConvertOptions(column_types=TYPES | types, timestamp_parsers=formats)
    return csv.open_csv(FILE, csv.ReadOptions(block_size=BLOCK), parsing, typed)


def converted(batch, grouping="", zone=None):
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    amount = pc.if_else(pc.equal(columns["amount"], "n/a"), None, columns["amount"])
    if grouping:
        amount = pc.replace_substring(pc.replace_substring(amount, grouping, ""), ",", ".")
    columns |= {"amount": amount.cast(TYPES["amount"]), "order_date": columns["order_date"].cast(pa.date32())}
    if zone:
        columns["updated_at"] = pc.assume_timezone(columns["updated_at"], zone).cast(pa.timestamp("us", "UTC"))
    return pa.record_batch(columns)


@dlt.resource(
    table_format="delta", primary_key="order_id", write_disposition={"disposition": "merge", "strategy": "upsert"}
)
def orders():
    if SHAPE == "parquet":
        yield from pq.ParquetFile(FILE).iter_batches(131_072)
    elif SHAPE == "json-lines":
        yield from map(converted, json.open_json(FILE, json.ReadOptions(block_size=BLOCK)))
    elif SHAPE == "american":
        batches = read_csv(SPELLED | {"updated_at": pa.timestamp("us", "UTC")}, [csv.ISO8601, "%m/%d/%Y"])
        yield from (converted(batch, ",") for batch in batches)
    elif SHAPE == "european":
        batches = read_csv(SPELLED, ["%d.%m.%Y", "%d.%m.%Y %H:%M:%S"], ";")
        yield from (converted(batch, ".", "Europe/Berlin") for batch in batches)
    else:
        yield from read_csv({})


lake = dlt.destinations.filesystem(Path.cwd().as_uri())
dlt.pipeline("shop", pipelines_dir="pipelines", destination=lake, dataset_name="silver").run(orders)
