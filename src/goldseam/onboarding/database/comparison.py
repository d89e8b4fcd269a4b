"""Says what a database has gained and lost against the loads that read it, with the YAML to add."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date

from goldseam.codes import LoadError
from goldseam.config.contract import Contract
from goldseam.config.names import normalize
from goldseam.config.project import ProjectConfig
from goldseam.config.specs import EntitySpec
from goldseam.contracts.binding import bind
from goldseam.onboarding.database.entities import Target, column_line, entity_lines, entity_names, reference_of
from goldseam.onboarding.database.tables import Database, SourceTable
from goldseam.onboarding.yaml_text import flow
from goldseam.sources.database.config import SqlEntity
from goldseam.sources.database.declarations import TableName


def differences(database: Database, config: ProjectConfig, specs: Sequence[EntitySpec]) -> list[str]:
    """Returns a paragraph for each difference, after a line that sums them up. Queries are not looked into."""
    read = [
        (database.table_named(entity.name_on(date.min)), spec)
        for spec in specs
        if isinstance(entity := spec.entity, SqlEntity) and entity.source_table and not entity.is_dated
    ]
    names = database.names({name.schema for name, _ in read})
    folded = {repr(name).lower(): name for name in names} if database.dialect.name in ("sqlite", "mssql") else {}
    read = [(folded.get(repr(name).lower(), name), spec) for name, spec in read if database.is_chosen(name)]
    tables, left_out = database.read(names)
    load, known = config.loads[specs[0].lock], {name for name, _ in read}
    taken = {spec.table.removeprefix(load.table_prefix) for spec in config.entities.values()} | {*load.entities}
    new = entity_names([name for name in tables if name not in known], taken)
    targets = {
        name: Target.of(f"{load.table_prefix}{new[name]}".lower().replace("-", "_"), tables[name]) for name in new
    }
    targets |= {name: _target(spec, tables[name]) for name, spec in read if name in tables and spec.contract}

    found = []
    for name, spec in read:
        if name not in names:
            found.append(f"{spec.task}: the table {database.source_table(name)} is gone, or hidden from this account.")
        elif name in tables and spec.contract:
            found += (f"{spec.task}: {each}" for each in _of_contract(spec, spec.contract, tables[name], targets))
    defaults = {"mode": load.mode, **(load.defaults or {})}
    for name, entity_name in new.items():
        source_table = database.source_table(name)
        lines = entity_lines(entity_name, source_table, tables[name], targets, defaults)
        found.append("\n".join([f"The table {source_table} is new. Add under `entities:` in {specs[0].file}:", *lines]))
    files = ", ".join(dict.fromkeys(spec.file for spec in specs))
    verdict = "They differ:" if found else "The source has gained and lost nothing."
    return [f"{files} reads this database already, and is left as it is. {verdict}", *found, *left_out]


def _of_contract(
    spec: EntitySpec, contract: Contract, table: SourceTable, targets: Mapping[TableName, Target]
) -> Iterator[str]:
    columns, bound = table.trial.columns, _bound(contract, table)
    for name, written in contract.columns.items():
        if name not in bound and not (written.sql or written.may_be_absent):
            yield f"the column {name} is gone. Remove it from the contract, or give it `may_be_absent: true`."
        if bound.get(name) not in columns or any("." in source.rpartition('"')[2] for source in written.sources):
            continue
        column = columns[bound[name]]
        if not _is_same_type(written.type, column.types):
            change = f"is {written.type} in the contract, and the source now gives {column.types[0]}"
            yield f"the column {name} {change}. {_steps(spec)}"
        if written.required and column.declared.nullable and name not in contract.key:
            yield f"the column {name} is required in the contract, and may be null at the source."
        if not written.references and (target := reference_of(table, column, targets)):
            yield f"the column {name} has a foreign key. Give it `references: {target}`."
    if table.trial.may_hide_rows and not getattr(spec.entity, "allow_row_security", False):
        yield "row-level security may hide rows from this account. If that is meant, add `allow_row_security: true`."
    for name in columns:
        if name not in bound.values():
            # Earlier batches lack it, and a rebuild reads them too.
            line = column_line(name, table, targets, contract.columns, may_be_absent=True)
            older = f"\nEarlier rows get it after: goldseam reset-cursor {spec.task}" if spec.entity.cursor else ""
            as_text = f"\nList it in `as_text` too, since it {columns[name].fault}." if columns[name].fault else ""
            shown = (
                name
                if name == normalize(source := columns[name].source) and name not in contract.columns
                else f"'{source}'"
            )
            yield f"the column {shown} is new. Add under its `columns:` in {spec.file}:\n{line}{as_text}{older}"
    if {bound.get(name) for name in contract.key} != set(table.trial.key):
        ours, theirs = (flow(list(key)) if key else "none" for key in (contract.key, table.trial.key))
        yield f"the key is {ours} in the contract, and {theirs} at the source."


def _steps(spec: EntitySpec) -> str:
    """Returns how to follow a change of type."""
    again = f" If the values were converted, also `goldseam reset-cursor {spec.task}`." if spec.entity.cursor else ""
    return (
        f"To follow it, change its `type` and run `goldseam rebuild {spec.target}`. Unless it is only a wider integer "
        f"or decimal, list it in `as_text` too.{again}"
    )


def _is_same_type(written: str, types: Sequence[str]) -> bool:
    """Tells whether a contract's type is the source's. The places of a widest decimal are a guess, and may differ."""
    return written == types[0] or (
        len(types) > 1 and all(each.startswith("decimal(38,") for each in (written, types[0]))
    )


def _bound(contract: Contract, table: SourceTable) -> dict[str, str]:
    """Returns, for each contract column that the source has, its name in bronze."""
    header, bound = [column.source for column in table.trial.columns.values()], {}
    for name, column in contract.columns.items():
        # A name that has come to match two columns reads neither.
        with suppress(LoadError):
            if found := bind(contract.model_copy(update={"columns": {name: column}}), [header]).get(name):
                bound[name] = found[0].column
    return bound


def _target(spec: EntitySpec, table: SourceTable) -> Target:
    assert spec.contract is not None
    sources, columns = table.trial.columns, spec.contract.published
    bound = ((name, at) for name, at in _bound(spec.contract, table).items() if name in columns and at in sources)
    return Target(
        spec.table, {sources[at].source: (name, columns[name].type) for name, at in bound}, table.declared.columns
    )
