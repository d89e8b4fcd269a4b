"""Parses one statement. A runner needs only this to order models, so it imports no data library."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError


class StatementError(ValueError):
    pass


def parse_statement(text: str, written_in: str) -> exp.Expr:
    try:
        statements = [tree for tree in sqlglot.parse(text, read=written_in) if tree and tree.key != "semicolon"]
    except ParseError as error:
        fault = error.errors[0] if error.errors else {}
        where = f"near '{fault.get('highlight', '')}' (line {fault.get('line', 1)} of the SQL)"
        raise StatementError(f"The SQL cannot be parsed {where}.") from error
    except SqlglotError as error:
        raise StatementError("The SQL cannot be parsed: a quote or a comment is not closed.") from error
    if len(statements) != 1:
        raise StatementError(f"The SQL must be one statement, not {len(statements)}.")
    return statements[0]
