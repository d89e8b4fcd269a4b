"""A table's rejects as people see them: by reason, or as a spreadsheet. Sensitive values are masked in both."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from goldseam.catalog.catalog import Catalog
from goldseam.catalog.column_history import ColumnHistory
from goldseam.codes import UsageError
from goldseam.config.contract import holders_of, mentioned
from goldseam.config.names import normalize
from goldseam.config.secrets import MASK
from goldseam.config.specs import EntitySpec
from goldseam.contracts.verdict import REJECTED_DELETE
from goldseam.engines.base import Engine
from goldseam.state import batches

_SAMPLES = 3
_LEADING = ("_reasons", "_batch_id", "_source_file", "_row_number")


@dataclass(frozen=True)
class RejectedRow:
    batch_id: str
    source_file: str
    row_number: int
    values: dict[str, str | None]
    """The columns that the reason is about."""


@dataclass(frozen=True)
class RejectReason:
    reason: str
    rows: int
    samples: list[RejectedRow]


@dataclass(frozen=True)
class Rejects:
    table: str
    batch_id: str | None
    rows: int
    reasons: list[RejectReason]
    """Most frequent first. A row that broke several rules counts for each."""


class Quarantine:
    def __init__(self, engine: Engine, catalog: Catalog, spec: EntitySpec, batch_id: str | None = None) -> None:
        assert spec.contract is not None
        self._engine, self._contract, self._batch_id = engine, spec.contract, batch_id
        self._name = f"quarantine.{spec.table}"
        with catalog.store.reading() as connection:
            if batch_id and not batches.of_batch(connection, spec.table, batch_id):
                raise UsageError(f"{spec.task} has no batch '{batch_id}'. `goldseam show` gives a run's batches.")
        table = catalog.table(self._name)
        self._columns = [name for name in table.schema.names if not name.startswith("_")] if table else []
        in_batch = f"_batch_id = {engine.dialect.text(batch_id)}" if batch_id else "TRUE"
        self._rows = table and f"(SELECT * FROM {table.relation(engine)} AS q WHERE {in_batch})"
        history = ColumnHistory.of(
            spec, "quarantine", lambda each: catalog.table(f"{each}.{spec.table}"), catalog.store
        )
        self._hidden = history.with_likely_names(catalog.store).hidden("quarantine", [*self._columns, "_malformed"])
        self._former_names = history.names

    def summary(self) -> Rejects:
        if not self._rows:
            return Rejects(self._name, self._batch_id, 0, [])
        found = self._engine.rows(f"SELECT _reasons, count(*) FROM {self._rows} AS q GROUP BY 1")
        counts: dict[str, int] = {}
        for reasons, rows in found:
            counts |= {reason: counts.get(reason, 0) + rows for reason in reasons.split(",")}
        ordered = sorted(counts, key=lambda reason: (-counts[reason], reason))
        reasons = [RejectReason(reason, counts[reason], self._samples(reason)) for reason in ordered]
        return Rejects(self._name, self._batch_id, sum(rows for _, rows in found), reasons)

    def export(self, path: Path) -> None:
        if path.suffix.lower() in (".xlsx", ".xls"):
            raise UsageError(f"The export is a CSV file, which Excel opens. Name it {path.stem}.csv.")
        try:
            with path.open("w", encoding="utf-8", newline="") as file:
                self.write_csv(file)
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {error.strerror}.") from error

    def write_csv(self, file: IO[str]) -> None:
        # Excel takes a file for UTF-8 only after a byte order mark.
        file.write("\ufeff")
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        columns = [*_LEADING, *self._columns, "_malformed"]
        writer.writerow(columns)
        if self._rows:
            query = (
                f"SELECT {self._shown(columns)} FROM {self._rows} AS q ORDER BY _batch_id, _source_file, _row_number"
            )
            for batch in self._engine.stream(query):
                writer.writerows(map(_escape_formula, row) for row in zip(*batch.to_pydict().values(), strict=True))

    def _samples(self, reason: str) -> list[RejectedRow]:
        columns = self._columns_behind(reason)
        has_reason = self._engine.dialect.lists("_reasons", reason)
        query = (
            f"SELECT {self._shown([*_LEADING[1:], *columns])} FROM {self._rows} AS q WHERE {has_reason} "
            f"ORDER BY _batch_id DESC, _source_file, _row_number LIMIT {_SAMPLES}"
        )
        rows = self._engine.rows(query)
        return [
            RejectedRow(batch, file, number, dict(zip(columns, values, strict=True)))
            for batch, file, number, *values in rows
        ]

    def _columns_behind(self, reason: str) -> list[str]:
        contract, subject = self._contract, reason.partition(".")[0]
        if reason == "row.malformed":
            return ["_malformed"]
        if contract.changes == "debezium":
            return [name for name in ("op", "before", "after", "payload") if name in self._columns]
        of_row = {"key.conflict": contract.key, REJECTED_DELETE: (*contract.key, *contract.order_by)}
        names = list(of_row.get(reason, [subject]))
        rule = contract.expectations.get(reason) or contract.columns.get(subject)
        names += mentioned(contract.columns, rule.sql if rule else None)
        sources = [source for name in names if name in contract.columns for source in contract.columns[name].sources]
        wanted = {name for source in sources for name in holders_of(source)}
        wanted = wanted.union(*(self._former_names.get(normalize(name), ()) for name in names))
        return [name for name in self._columns if name in wanted] or self._columns[:4]

    def _shown(self, columns: list[str]) -> str:
        sql = self._engine.dialect

        def shown(column: str) -> str:
            name = sql.name(column)
            masked = f"CASE WHEN {name} IS NOT NULL THEN {sql.text(MASK)} END AS {name}"
            return masked if column in self._hidden else name

        return ", ".join(map(shown, columns))


def _escape_formula(value: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would run as a formula. A plain number needs none."""
    if not isinstance(value, str) or re.fullmatch(r"-\d+([.,]\d+)?", value):
        return value
    # Where the list separator is a semicolon, Excel starts a new cell at each one, whatever the quotes.
    value = re.sub(r"""(?<=[;\t\r\n])(?=[ "]*[=+\-@＝＋－＠])""", "'", value)
    return f"'{value}" if re.match(r"[\t\r]|\s*[=+\-@＝＋－＠]", value) else value
