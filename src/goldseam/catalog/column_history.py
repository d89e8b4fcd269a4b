"""The names that a contract's columns have had, and so which of an entity's stored columns are sensitive."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from goldseam.config.contract import Column, Contract, holders_of, mentioned
from goldseam.config.names import column_names, normalize
from goldseam.config.specs import EntitySpec
from goldseam.lake.table import Table
from goldseam.state import batches
from goldseam.state.store import Store

HISTORY = "goldseam.column_history"
"""The table property that holds it, so that it outlives the state store."""

_AS_SENT = ("bronze", "quarantine")
_ROWS_IN_EVENTS = ("before", "after", "source", "payload")


@dataclass(frozen=True)
class ColumnHistory:
    spec: EntitySpec
    names: Mapping[str, frozenset[str]]
    """By contract column, past or present: the bronze columns besides its own name that it has been read from.

    They are kept for every column, since any may be marked later.
    """
    sensitive: frozenset[str]
    """The contract columns that are sensitive or feed one, or that did until they were dropped."""

    @classmethod
    def of(
        cls, spec: EntitySpec, schema: str, open_table: Callable[[str], Table | None], store: Store
    ) -> "ColumnHistory":
        """Adds today's contract to what the table of this schema has recorded. Bronze and quarantine share theirs."""
        shared = _AS_SENT if spec.contract and schema in _AS_SENT else [schema]
        tables = [table for each in shared if (table := open_table(each))]
        records = [json.loads(table.properties[HISTORY]) for table in tables if HISTORY in table.properties]
        columns = {normalize(name): column for name, column in spec.contract.columns.items()} if spec.contract else {}
        holders = {name: _holders(each) for name, each in columns.items()}
        found = [*(record["names"] for record in records), holders]
        if columns and tables and not records and schema in _AS_SENT:
            found.append(_unrecorded_names(spec, columns, store))
        names = {
            name: frozenset(holder for each in found for holder in each.get(name, ())) - {name}
            for name in set().union(*found)
        }
        sources = spec.contract.sensitive_sources() if spec.contract else set()
        marked = {
            name for name, each in columns.items() if each.sensitive or (each.sources and holders[name] <= sources)
        }
        dropped = {name for record in records for name in record["sensitive"]} - set(columns)
        return cls(spec, {name: others for name, others in names.items() if others}, frozenset(marked | dropped))

    def with_likely_names(self, store: Store) -> "ColumnHistory":
        """Adds the names under which the source may have sent a sensitive column without the contract's knowing."""
        columns = self.spec.contract.columns if self.spec.contract and self.sensitive else {}
        likely = _unrecorded_names(self.spec, {normalize(name): each for name, each in columns.items()}, store)
        added = {name: self.names.get(name, frozenset()) | likely[name] for name in self.sensitive & likely.keys()}
        return replace(self, names={**self.names, **added})

    def to_property(self) -> str:
        names = {name: sorted(others) for name, others in self.names.items()}
        return json.dumps({"names": names, "sensitive": sorted(self.sensitive)}, sort_keys=True)

    def hidden(self, schema: str, columns: Collection[str]) -> set[str]:
        """Returns those of a table's columns that may hold sensitive values."""
        if not self.sensitive:
            return set()
        if schema == "audit":
            return {"original_value"}
        if schema in ("silver", "versions", "baseline"):
            contract = self.spec.contract
            # A column that the contract has dropped stays until the next rebuild.
            dropped = _of_source(columns).difference(contract.columns if contract else ())
            return dropped | (_in_silver(contract) if contract else set())
        # A malformed row holds every field in one text, and a repeated column is its twin's.
        holders = {"_malformed", *self.sensitive}.union(*(self.names.get(name, ()) for name in self.sensitive))
        # So does an event, whose `source` may quote the statement.
        holders.update(_ROWS_IN_EVENTS if self.spec.entity.changes == "debezium" else ())
        return {column for column in columns if {column, re.sub(r"_\d+$", "", column)} & holders}

    def unindexed(self, schema: str, columns: Collection[str]) -> set[str]:
        """Returns the columns that get no statistics: the hidden ones, and those that the contract does not read.

        When a source renames a sensitive column, its values land under the new name before the contract knows it.
        """
        hidden = self.hidden(schema, columns)
        if not (self.sensitive and self.spec.contract and schema in _AS_SENT):
            return hidden
        read = {normalize(self.spec.entity.cursor or "")}.union(*map(_holders, self.spec.contract.columns.values()))
        return hidden | (_of_source(columns) - read)


def _holders(column: Column) -> set[str]:
    return {name for source in column.sources for name in holders_of(source)}


def _of_source(columns: Iterable[str]) -> set[str]:
    return {name for name in columns if not name.startswith("_")}


def _in_silver(contract: Contract) -> set[str]:
    sources = contract.sensitive_sources()
    hidden: set[str] = set()
    for name, column in contract.columns.items():
        read = {normalize(each) for source in column.sources for each in (source, source.partition(".")[0])}
        if column.sensitive or read & sources or mentioned(hidden, column.sql):
            hidden.add(name)
    is_bound = (
        contract.write == "history" and not contract.deletes_missing and hidden.intersection(contract.order_by[:1])
    )
    return hidden | ({"_valid_from", "_valid_to"} if is_bound else set())


def _unrecorded_names(spec: EntitySpec, columns: Mapping[str, Column], store: Store) -> dict[str, set[str]]:
    """Returns the names that columns may have had before a history was kept, as in tables of Goldseam 0.1.0, or since.

    Where a file lacks a column under every known name, it may be any of the file's that the contract does not read.
    """
    if not columns or spec.entity.changes == "debezium":
        return {}
    with store.reading() as connection:
        landed = batches.at_stage(connection, spec.table, *batches.IN_BRONZE)
    headers = {frozenset(column_names(header)) for each in landed for header in each.sent.headers}
    known = {name: {name, *_holders(column)} for name, column in columns.items() if column.sources}
    read = set().union(*known.values())
    return {
        name: set().union(*(header - read for header in headers if header.isdisjoint(own)))
        for name, own in known.items()
    }
