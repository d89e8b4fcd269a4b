"""Answers a runbook's checks. The page's own SQL is run, so that the page and the diagnosis cannot drift apart."""

import re
import shlex
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import pyarrow as pa
from sqlglot import exp

from goldseam.catalog.catalog import Catalog
from goldseam.catalog.control import control_names, control_schema
from goldseam.catalog.sensitivity import Sensitivity
from goldseam.codes import GoldseamError
from goldseam.codes.runbooks import Check
from goldseam.config.names import without_schema
from goldseam.config.project import ProjectConfig
from goldseam.config.secrets import MASK
from goldseam.diagnosis.command_checks import answer_command
from goldseam.diagnosis.placeholders import UnanswerableError, fill_command, fill_sql, fill_text
from goldseam.diagnosis.report import Answer, Evidence
from goldseam.diagnosis.symptom import Symptom
from goldseam.engines.base import Engine, EngineError, Relation
from goldseam.engines.translate.sql import parse, reads_unnamed_table
from goldseam.state import control
from goldseam.state.control import Match
from goldseam.workspace import Workspace

_PLAIN_JOINS = ("", "INNER", "OUTER", "CROSS")


def matches_in(tree: exp.Expr, name: str) -> tuple[Match, ...]:
    """Returns the filter of each use of a control table in a query, or none if a use may read any row."""
    texts = {column for column, kind in control.column_types(without_schema(name)).items() if kind == "string"}
    uses = [table for table in tree.find_all(exp.Table) if f"{table.db}.{table.name}".lower() == name]
    found = tuple(dict.fromkeys(_match(table, texts) for table in uses))
    return found if all(found) else ()


def _match(table: exp.Table, texts: set[str]) -> Match:
    query = table.parent.parent if isinstance(table.parent, exp.From | exp.Join) else None
    if not isinstance(query, exp.Select) or not (where := query.args.get("where")):
        return ()
    # These pair or rename rows in ways that leaving some out beforehand would change.
    has_odd_join = any(join.method or join.kind not in _PLAIN_JOINS for join in query.args.get("joins", ()))
    if has_odd_join or table.alias_column_names or table.args.get("pivots"):
        return ()
    terms = where.this.flatten() if isinstance(where.this, exp.And) else [where.this]
    return tuple(
        (term.this.name.lower(), term.expression.name)
        for term in terms
        if isinstance(term, exp.EQ) and isinstance(term.this, exp.Column) and term.expression.is_string
        if term.this.name.lower() in texts and term.this.table.lower() in ("", table.alias_or_name.lower())
    )


class MaskedTables:
    """The tables that checks read, with their sensitive columns masked."""

    def __init__(self, catalog: Catalog, engine: Engine, sensitivity: Sensitivity) -> None:
        self._catalog, self._engine, self.sensitivity = catalog, engine, sensitivity
        self._relations: dict[tuple[str, tuple[Match, ...]], Relation] = {}

    def bind(self, query: str, dialect: str) -> tuple[str, list[str]]:
        """Returns the query for the engine, and the masked columns that it names."""
        tree = parse(query, dialect)
        if self.sensitivity.matters:
            _refuse_files(tree)
        names = {f"{table.db}.{table.name}".lower() for table in tree.find_all(exp.Table) if table.db}
        relations = {name: self._relation(name, tree) for name in sorted(names)}
        hidden = {column for name in names for column in self.sensitivity.hidden(name)}
        named = hidden & {column.name.lower() for column in tree.find_all(exp.Column)}
        return self._engine.bind(query, dialect, relations), sorted(named)

    def _relation(self, name: str, tree: exp.Expr) -> Relation:
        is_control = name in control_names()
        matches = matches_in(tree, name) if is_control else ()
        if (name, matches) not in self._relations:
            if not is_control and name not in self._catalog.names():
                raise UnanswerableError(f"The table {name} does not exist.")
            rows = self._matching_rows(name, matches) if matches else self._catalog.relation(self._engine, name)
            if not rows:
                raise UnanswerableError(f"There is no Delta table at the place of {name}.")
            self._relations[name, matches] = self._masked(name, rows)
        return self._relations[name, matches]

    def _matching_rows(self, name: str, matches: Sequence[Match]) -> Relation:
        with self._catalog.store.reading() as connection:
            rows = control.matching_rows(connection, without_schema(name), matches)
        return self._engine.stream_in(pa.Table.from_pylist(rows, control_schema(name)).to_reader())

    def _masked(self, name: str, rows: Relation) -> Relation:
        engine = self._engine
        sql, mask = engine.dialect, engine.dialect.text(MASK)
        masks = {
            each: f"CASE WHEN {sql.name(each)} IS NOT NULL THEN {mask} END" for each in self.sensitivity.hidden(name)
        }
        if name == "control.events":
            tasks = [task for (task,) in engine.rows(f"SELECT DISTINCT task FROM {rows} AS e WHERE task IS NOT NULL")]
            is_hidden = sql.is_in("task", [task for task in tasks if self.sensitivity.may_log_values(task)])
            masks["detail"] = f"CASE WHEN detail IS NOT NULL AND {is_hidden} THEN {mask} ELSE detail END"
        if not masks:
            return rows
        columns = engine.schema(f"SELECT * FROM {rows} AS t").names
        shown = ", ".join(f"{masks.get(column, sql.name(column))} AS {sql.name(column)}" for column in columns)
        return f"(SELECT {shown} FROM {rows} AS t)"


def _refuse_files(tree: exp.Expr) -> None:
    """Refuses a query that opens files itself, since that would get past the tables' masks."""
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    for table in tree.find_all(exp.Table):
        source = table.this
        if isinstance(source, exp.Func):
            is_safe = not reads_unnamed_table(table)
        else:
            is_safe = (table.db or table.name.lower() in own) and not re.search(r"[/\\*]", table.db + table.name)
        if not is_safe:
            raise UnanswerableError("Where columns are sensitive, a check reads only tables, named with their schema.")


MOST_ROWS = 5
TIMEOUT_SECONDS = 30.0


@dataclass(frozen=True)
class CheckRunner:
    """The runner of a runbook's checks, which only reads."""

    workspace: Workspace
    config: ProjectConfig
    tables: MaskedTables
    engine: Engine

    def answer(self, check: Check, symptom: Symptom, dialect: str) -> Answer:
        """Runs a check. It never raises: the answer to a check that cannot run says why."""
        values, is_sql = symptom.values, check.language.lower() == "sql"
        question, text = fill_text(check.question, values), fill_text(check.text, values)
        language = "sql" if is_sql else "console" if check.text else ""
        try:
            if not check.text:
                raise UnanswerableError("The page gives no query or command for it.")
            text = fill_sql(check.text, values, dialect) if is_sql else fill_command(check.text, values)
            found = self._query(text, dialect) if is_sql else self._command(text, symptom)
        except Exception as error:
            return Answer(question, language, text, False, note=self.config.redact(why_not(error)))
        rows = [[self._plain(value) for value in row] for row in found.rows[:MOST_ROWS]]
        has_more = found.has_more or len(found.rows) > MOST_ROWS
        return Answer(question, language, text, True, list(found.columns), rows, self._plain(found.note), has_more)

    def _command(self, command: str, symptom: Symptom) -> Evidence:
        try:
            program, *arguments = shlex.split(command.removeprefix("$ "))
        except ValueError:
            raise UnanswerableError("A quote in its command is not closed.") from None
        if program != "goldseam" or ("\n" in command and arguments[:1] != ["sql"]):
            raise UnanswerableError("A diagnosis runs no shell, so this one is yours to run.")
        if len(arguments) == 2 and arguments[0] == "sql":
            return self._query(arguments[1], self.config.settings.sql_dialect)
        return answer_command(self.workspace, self.tables.sensitivity, arguments, symptom)

    def _query(self, query: str, dialect: str) -> Evidence:
        bound, masked = self.tables.bind(query, dialect)
        with _time_limit(self.engine):
            answer = self.engine.stream(f"{bound} LIMIT {MOST_ROWS + 1}").read_all()
        rows = list(zip(*map(_values, answer.columns), strict=True))
        # A count or a comparison over a masked column is not that of the real values, and must not pass for it.
        note = f"Masked before the query ran: {', '.join(masked)}." if masked else ""
        return Evidence(answer.column_names, rows, note)

    def _plain(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float | Decimal | date):
            return value
        return self.config.redact(str(value))


def why_not(error: Exception) -> str:
    if isinstance(error, EngineError):
        return error.summary
    # The text of another library's exception may quote a row.
    return str(error) if isinstance(error, GoldseamError) else f"It raised {type(error).__name__}."


@contextmanager
def _time_limit(engine: Engine) -> Iterator[None]:
    overdue = threading.Event()

    def stop() -> None:
        overdue.set()
        engine.interrupt()

    timer = threading.Timer(TIMEOUT_SECONDS, stop)
    timer.daemon = True
    timer.start()
    try:
        yield
    except (KeyboardInterrupt, EngineError):
        if overdue.is_set():
            raise UnanswerableError(f"It was stopped after {TIMEOUT_SECONDS:g} seconds.") from None
        raise
    finally:
        timer.cancel()


def _values(column: pa.ChunkedArray) -> list[Any]:
    try:
        values = column.to_pylist()
    except (OverflowError, ValueError):
        # Python's dates end at the year 9999, and its times at microseconds.
        return list(column.cast("string").to_pylist())
    # The sum of integers comes as a decimal.
    is_whole = pa.types.is_decimal(column.type) and not column.type.scale
    return [None if value is None else int(value) for value in values] if is_whole else list(values)
