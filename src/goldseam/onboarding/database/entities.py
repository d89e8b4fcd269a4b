"""Writes the entity of a table: its contract, its references, and a cursor where one is safe."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, TypeVar

from goldseam.config.contract import NUMBERS
from goldseam.config.names import normalize
from goldseam.onboarding.database.tables import SourceTable
from goldseam.onboarding.database.trial import SAMPLE_ROWS, TriedColumn
from goldseam.onboarding.yaml_text import comment, flow
from goldseam.sources.database.declarations import DeclaredColumn, TableName

K = TypeVar("K")
V = TypeVar("V")

CONTRACT_DEFAULTS = {"deletes": "missing", "trim": False, "null_values": []}

# Not `created_at`, which an update leaves alone, nor `price_updated_at`, which only some updates set.
_UPDATED = re.compile(
    r"(row|record|sys|system|date|time|dt|ts)?(last)?(updated?|modified|modify|modification|changed?|modstamp)"
    r"(at|on|date|time|datetime|timestamp|ts|dt)?(utc)?|writedate|mtime"
)


@dataclass(frozen=True)
class Target:
    """A silver table that `references` can name."""

    table: str
    columns: Mapping[str, tuple[str, str]]
    """By a column's name in the database, its name and type in silver."""
    declared: Mapping[str, DeclaredColumn]

    @classmethod
    def of(cls, name: str, table: SourceTable) -> "Target":
        columns = {each.source: (column, each.types[0]) for column, each in table.trial.columns.items()}
        return cls(name, columns, table.declared.columns)


def entity_names(tables: Iterable[TableName], taken: Collection[str] = ()) -> dict[TableName, str]:
    """Returns distinct names. A table whose own name is plain keeps it, and namesakes get their schema's in front."""
    stems = {table: _plain(table.name) for table in tables}
    schemas: dict[str, set[str]] = {}
    for table, stem in stems.items():
        schemas.setdefault(stem, set()).add(table.schema)
    stems = {table: _plain(" ".join(table)) if len(schemas[stem]) > 1 else stem for table, stem in stems.items()}
    names, used, wanted = {}, set(taken), set(stems.values())
    for table in sorted(stems, key=lambda table: stems[table] != table.name):
        numbered = (name for number in count(2) if (name := f"{stems[table]}_{number}") not in wanted)
        names[table] = next(name for name in numbered if name not in used) if stems[table] in used else stems[table]
        used.add(names[table])
    return {table: names[table] for table in stems}


def entity_lines(
    name: str, source_table: str, table: SourceTable, targets: Mapping[TableName, Target], defaults: Mapping[str, Any]
) -> Iterator[str]:
    """Yields an entity's YAML for a load with these `defaults`. It leaves out those that do not fit the table."""
    trial, (cursor, why), inherited = table.trial, _cursor(table), defaults.get("contract") or {}
    yield f"  {flow(name)}:"
    cut = f"its types were tried on the first {SAMPLE_ROWS:,} rows" if trial.rows == SAMPLE_ROWS else None
    yield _line(2, "source_table", source_table, cut)
    if table.declared.comment:
        yield _line(2, "description", table.declared.comment)
    if "allow_empty" not in defaults:
        yield _line(2, "allow_empty", True)
    if trial.may_hide_rows and not defaults.get("allow_row_security"):
        yield _line(2, "allow_row_security", False, "a policy may hide rows from this account; `true` if that is meant")
    if cursor or why or defaults.get("mode"):
        yield _line(2, "mode", "incremental" if cursor else "snapshot", None if cursor else why)
    if cursor:
        yield _line(2, "cursor", cursor, why)
    if as_text := [normalize(each.source) or column for column, each in trial.columns.items() if each.fault]:
        yield _line(2, "as_text", [*dict.fromkeys(as_text)])
    yield "    contract:"
    if trial.key:
        yield _line(3, "key", list(trial.key))
    else:
        lack = "its primary key does not tell its rows apart" if table.declared.primary_key else "it has no key"
        yield _line(3, "write", "replace", f"{lack}, so each run takes the place of the last")
        yield from [_line(3, "key", None)] if "key" in inherited else ()
    for key, value in CONTRACT_DEFAULTS.items():
        if key not in inherited and (trial.key or key != "deletes"):
            yield _line(3, key, value)
    yield "      columns:"
    yield from (column_line(column, table, targets) for column in trial.columns)
    yield from (_line(4, column, None) for column in inherited.get("columns") or () if column not in trial.columns)


def column_line(
    name: str, table: SourceTable, targets: Mapping[TableName, Target], taken: Collection[str] = (), **more: object
) -> str:
    """Returns a column's YAML, under its name in bronze unless that is `taken`."""
    column, stem = table.trial.columns[name], normalize(table.trial.columns[name].source) or name
    others = (each for number in count(2) if (each := f"{stem}_{number}") not in table.trial.columns)
    own = next(each for each in chain([name], others) if each not in taken)
    keys: dict[str, object] = {"type": column.types[0]}
    if own != name or _is_indistinct(table, name) or (_has_symbols(column.source) and name not in table.trial.key):
        keys["from"] = f'"{column.source}"'
    if not column.declared.nullable and column.is_filled and name not in table.trial.key and not more:
        keys["required"] = True
    if target := reference_of(table, column, targets):
        keys["references"] = target
    keys |= more | ({"description": column.declared.comment} if column.declared.comment else {})
    return _line(4, own, keys if len(keys) > 1 else keys["type"], _remark(column))


def reference_of(table: SourceTable, column: TriedColumn, targets: Mapping[TableName, Target]) -> str | None:
    for link in table.declared.foreign_keys:
        if list(link.columns) == [column.source] and len(link.targets) == 1:
            target = _in_any_case(targets, link.table)
            found = target and _in_any_case(target.columns, link.targets[0])
            theirs = target and _in_any_case(target.declared, link.targets[0])
            # The database passes over a CHAR's padding, and what a collation ignores. `references` does not.
            if (
                target
                and found
                and theirs
                and theirs.is_exact
                and (_family(found[1]), theirs.padded_to) == (_family(column.types[0]), column.declared.padded_to)
            ):
                return f"silver.{target.table}.{found[0]}"
    return None


def _in_any_case(among: Mapping[K, V], wanted: K) -> V | None:
    """Finds a name, which SQLite's foreign keys may spell in another case."""
    alike = (value for name, value in among.items() if repr(name).lower() == repr(wanted).lower())
    return among.get(wanted) or next(alike, None)


def _family(kind: str) -> str:
    return "number" if kind.startswith(NUMBERS) else kind


def _cursor(table: SourceTable) -> tuple[str | None, str | None]:
    """Returns the cursor and why it was chosen; or None, and why a likely one was not."""
    trial = table.trial
    stamped = [name for name, each in trial.columns.items() if each.declared.is_stamped and not each.fault]
    times = (name for name, each in trial.columns.items() if each.types[0] == "timestamp")
    name = next(iter([*stamped, *(name for name in times if _UPDATED.fullmatch(name.replace("_", "")))]), None)
    if name is None or not trial.key:
        return None, None
    column = trial.columns[name]
    if any(_is_indistinct(table, each) for each in (*trial.key, name)):
        return None, f"{name} is no cursor, since its name or the key's is not distinct"
    if not column.is_filled:
        return None, f"{name} is no cursor, since some rows have no value in it"
    if column.declared.type != "rowversion" and any(link.edits_rows for link in table.declared.foreign_keys):
        return None, f"{name} is no cursor, since a foreign key's cascade would change rows without setting it"
    if stamped:
        return name, "the server sets it at each update"
    return name, "guessed: an update that does not set it is missed. If there are any, remove this line and `mode`"


def _remark(column: TriedColumn) -> str | None:
    if column.fault:
        return f"it {column.fault}"
    if column.misfit:
        return f"{column.misfit} would not hold all of its values"
    if column.is_binary:
        return "bytes: silver has them as UTF-8 text where they are that, and otherwise in hex"
    if column.types[0].startswith("decimal(38,") and "(38," not in column.declared.type:
        return "guessed: a value with more digits or places is rejected, and can fail its batch"
    return None


def _is_indistinct(table: SourceTable, name: str) -> bool:
    """Tells whether a column's name in bronze depends on its place: it has a twin, or no letter or digit."""
    source = table.trial.columns[name].source
    names = [normalize(each.source) for each in table.trial.columns.values()]
    return names.count(own) > 1 if (own := normalize(source)) else bool(source)


def _has_symbols(name: str) -> bool:
    """Tells whether a name has a part with a meaning that bronze's lacks, as `Margin %` and `Price $` do."""
    return any(each in "%‰#" or unicodedata.category(each).startswith("S") for each in name)


def _plain(name: str) -> str:
    return re.sub(r"\W", "", normalize(name)).strip("_") or "table"


def _line(depth: int, key: str, value: object, remark: str | None = None) -> str:
    return f"{'  ' * depth}{flow(key)}: {flow(value)}" + (f"  {comment(remark)}" if remark else "")
