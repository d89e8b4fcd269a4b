"""Reads a CSV file on the executors, strictly, with each record's true number.

Spark's own reader is lenient, cannot split a file whose fields hold line breaks, and does not count records. So the
file is read as lines, block by block, and SQL does the rest. The driver sees one row of counts for each block.
"""

from collections.abc import Sequence

from goldseam.engines.base import ROW_NUMBER, Cause, CsvScan, Engine, EngineError, Relation
from goldseam.engines.dialects.spark import SparkDialect
from goldseam.engines.spark.lines import gapless_shifts, is_utf8, totals_before, with_shifts

sql = SparkDialect()

_PLACES_IN_A_PARTITION = 2**33
_IS_FILLED = "line NOT IN ('', '\\r')"
_QUOTES = "CASE WHEN contains(line, '\"') THEN octet_length(line) - octet_length(replace(line, '\"')) ELSE 0 END"


def csv_relation(engine: Engine, scan: CsvScan, lines: Relation) -> Relation:
    # Kept, since another reading might cut the file into other blocks.
    lines = engine.stage(f"SELECT *, ({_QUOTES}) % 2 AS odd, {_IS_FILLED} AS filled FROM {lines}")
    is_header = f"(block = 0 AND place % {_PLACES_IN_A_PARTITION} < {scan.skip_lines})"
    counted = f"filled AND NOT {is_header}"
    # Lines end only at LF here, so a header that ends with a lone CR would take the next row with it.
    hides_a_row = f"{is_header} AND " + sql.finds("line", r"\r(?!\z)")
    is_unfit = f"NOT {is_utf8('line')} OR octet_length(line) > {scan.max_record_bytes} OR ({hides_a_row})"
    blocks = sorted(
        engine.rows(
            f"SELECT block, count_if({is_header}), count_if({is_unfit}), count_if({counted}), "
            f"count_if(odd = 1 AND NOT {is_header}), min(place) FILTER (WHERE {counted}), "
            f"max(place) FILTER (WHERE {counted}) FROM {lines} GROUP BY block"
        )
    )
    if not blocks or blocks[0][1] != scan.skip_lines or any(block[2] for block in blocks):
        raise EngineError(Cause.DATA, _fault(scan))
    body = f"(SELECT * FROM {lines} WHERE NOT {is_header})"
    starts, _, _, counts, odd_lines, firsts, lasts = zip(*blocks, strict=True)
    if any(odd_lines) or (shifts := gapless_shifts(counts, firsts, lasts)) is None:
        return _fields(scan, _joined_lines(engine, scan, body, starts, odd_lines))
    return _fields(
        scan, f"(SELECT line, place + shift AS number FROM {with_shifts(body, starts, shifts)} WHERE filled)"
    )


def _joined_lines(
    engine: Engine, scan: CsvScan, body: Relation, blocks: Sequence[int], odd_lines: Sequence[int]
) -> Relation:
    """Joins lines into records. A record starts at a line that has an even number of quotes before it."""
    so_far = "OVER (PARTITION BY block ORDER BY place ROWS UNBOUNDED PRECEDING)"
    quoted = f"SELECT *, (shift + sum(odd) {so_far} - odd) % 2 = 1 AS inside"
    quoted += f" FROM {with_shifts(body, blocks, totals_before(odd_lines))}"
    marked = engine.stage(
        f"SELECT block, place, line, count_if(NOT inside) {so_far} AS record "
        f"FROM ({quoted}) AS q WHERE filled OR inside"
    )
    blocks, counts = zip(*sorted(engine.rows(f"SELECT block, max(record) FROM {marked} GROUP BY block")), strict=True)
    numbered = (
        f"SELECT block, place, line, record + shift AS number FROM {with_shifts(marked, blocks, totals_before(counts))}"
    )
    # After a stray quote, the rest of the file would be gathered as one record.
    sized = f"SELECT *, sum(octet_length(line)) OVER (PARTITION BY number) AS size FROM ({numbered}) AS n"
    line = f"CASE WHEN size <= {scan.max_record_bytes} THEN line ELSE {_refusal(scan)} END AS line"
    whole = f"array_join(array_sort(collect_list(struct(block, place, {line}))).line, '\\n')"
    return f"(SELECT {whole} AS line, number FROM ({sized}) AS sized GROUP BY number)"


def _fields(scan: CsvScan, records: Relation) -> Relation:
    """Splits records into fields. Quotes must follow RFC 4180, which also proves that lines were joined rightly."""
    stored = len(scan.columns) - len(scan.constants)
    mark = rf"\x{{{ord(scan.delimiter):x}}}"
    field = rf'"(?:[^"]++|"")*+"|[^"\r\n{mark}]*+'
    bare = "CASE WHEN endswith(line, '\\r') THEN substr(line, 1, length(line) - 1) ELSE line END"
    is_regular = sql.finds("line", rf"\A(?:{field})(?:{mark}(?:{field}))*+\z")
    quoted = f"regexp_extract_all({sql.text(scan.delimiter)} || line, {sql.text(f'{mark}({field})')}, 1)"
    split = (
        f"CASE WHEN NOT (contains(line, '\"') OR contains(line, '\\r')) "
        f"THEN split(line, {sql.text(_plain(scan.delimiter))}, -1) WHEN {is_regular} THEN {quoted} END"
    )
    blanks = rf'(?:"[ \t]*+"|[ \t&&[^{mark}]]*+)'
    is_blank = sql.finds("line", rf"\A{blanks}(?:{mark}{blanks})*+\z")
    checked = f"CASE WHEN size(sent) = {stored} AND NOT {is_blank} THEN sent ELSE {_refusal(scan)} END"
    cells = [_unquoted(f"fields[{index}]") for index in range(stored)]
    cells += (f"CAST({sql.literal(each)} AS STRING)" for each in scan.constants)
    values = ", ".join(f"{cell} AS {sql.name(name)}" for cell, name in zip(cells, scan.columns, strict=True))
    rows = f"(SELECT {bare} AS line, number FROM {records} AS r)"
    rows = f"(SELECT line, {split} AS sent, number FROM {rows} AS r)"
    return f"(SELECT {values}, number AS {ROW_NUMBER} FROM (SELECT {checked} AS fields, number FROM {rows} AS r) AS r)"


def _plain(delimiter: str) -> str:
    """Spells a delimiter in the one way that Java splits at without compiling a pattern for each line."""
    return delimiter if delimiter.isalnum() else "\\" + delimiter


def _unquoted(field: str) -> str:
    inside = f"replace(substr({field}, 2, length({field}) - 2), '\"\"', '\"')"
    return f"CASE WHEN startswith({field}, '\"') THEN {inside} WHEN {field} <> '' THEN {field} END"


def _fault(scan: CsvScan) -> str:
    return f"CSV Error in {scan.path}: a row is blank, has another width, or has a stray quote or byte"


def _refusal(scan: CsvScan) -> str:
    return f"raise_error({sql.text(_fault(scan))})"
