"""Gives a driver's errors their codes: by number or SQLSTATE where it has one, and by its words where not."""

import re

from goldseam.codes import Code, LoadError

_BY_SQLSTATE = {
    Code.RAW_DENIED: ("28", "42501", "3D000"),
    Code.RAW_SCHEMA: ("42P01", "42703", "3F000", "42S02", "42S22"),
    Code.RAW_UNREACHABLE: ("08", "40", "53", "55P03", "57", "58", "HYT"),
    Code.RAW_UNREADABLE: ("22021", "22P05", "XX"),
    Code.CFG_INVALID: ("42", "0A", "21", "22", "25", "2F", "38", "39", "54", "55", "P0"),
}
# SQLite's primary result codes are below 100, and MySQL's errors above 1000. They come before the SQLSTATE, since MySQL
# gives 42000 for bad syntax, a missing privilege and too many connections alike.
_BY_NUMBER = {
    Code.RAW_DENIED: (
        *(14, 1044, 1045, 1049, 1130, 1698),  # the file, database, account or host
        *(1142, 1143, 1227, 1370, 1449),  # a privilege
        *(1820, 1862, 3118, 3159, 4151),  # an expired password, a locked account, or no TLS
    ),
    Code.RAW_SCHEMA: (1054, 1146, 1356),
    Code.RAW_UNREACHABLE: (
        *(5, 6, 1205, 1213, 1412),  # locks, and a table that was being altered
        *(10, 1021, 1037, 1040, 1041, 1114, 1203, 1226),  # the server's disk, memory or connections
        *(1053, 1317, 1927, 1969, 3024),  # a shutdown, or a query that was killed or timed out
        *(2002, 2003, 2006, 2013, 4031),  # no connection, or a lost one
    ),
    Code.RAW_UNREADABLE: (11, 26, 1194, 1195),
}
_QUOTED = re.compile(r"""['"].*['"]""", re.DOTALL)
# For drivers that give no SQLSTATE, and for a connection that failed before the server could send one.
_BY_WORDING = {
    Code.RAW_DENIED: r"authentication failed|no password supplied|pg_hba\.conf|(role|database) \".*\" does not exist"
    r"|permission (was )?denied|not permitted to log in|access denied|command denied|login failed|unknown database"
    r"|unable to open database file|ORA-0(1017|1031|1045)|ORA-2800[01]",
    Code.RAW_SCHEMA: r"no such (table|column)|unknown column|table .* doesn't exist|invalid (object|column) name"
    r"|ORA-00(942|904)",
    Code.RAW_UNREADABLE: r"not a database|disk image is malformed|could not decode",
    Code.RAW_UNREACHABLE: r"is locked|disk I/O error|connection.* (closed|lost|reset)"
    r"|(closed|lost|terminating).* connection|gone away|timed? ?out|deadlock|SSL SYSCALL"
    # Oracle: a lost session, a busy resource, and a read that a change to the table has overtaken.
    r"|ORA-0(0028|0054|1089|1466|1555|3113|3114|3135|8103)",
    Code.CFG_INVALID: r"invalid (connection option|\w+ value|integer value)",
}
_ABOUT_STATEMENT = re.compile(
    "syntax error|SQL syntax|is locked|no such function|ambiguous column|not a database|incomplete input"
    r"|Incorrect syntax|ODBC SQL type -?\d+ is not yet supported"
)
_WHAT_HAPPENED = {
    Code.RAW_DENIED: "refused access",
    Code.RAW_SCHEMA: "lacks a table or column that is read",
    Code.RAW_UNREACHABLE: "did not answer",
    Code.RAW_UNREADABLE: "holds data that cannot be read",
    Code.CFG_INVALID: "could not run the query",
}


def failure(error: BaseException, database: str, *, connected: bool) -> LoadError:
    number = _number(error)
    text = f"{_message(error)} (error {number})" if number and number > 1000 else str(error)
    # Once a statement runs, what an error quotes may be a row's value, which must not choose the code.
    words = _QUOTED.sub("", _message(error)) if connected else text
    sqlstate = _sqlstate(error, words)
    # MySQL gives both, and a stored routine's message may hold a value outside any quotes.
    by_wording = {} if number and sqlstate else _BY_WORDING
    found = (
        *(code for code, numbers in _BY_NUMBER.items() if number in numbers),
        *(code for code, prefixes in _BY_SQLSTATE.items() if sqlstate.startswith(prefixes)),
        *(code for code, pattern in by_wording.items() if re.search(pattern, words, re.IGNORECASE)),
    )
    code = found[0] if found else Code.CFG_INVALID if connected else Code.RAW_UNREACHABLE
    if not connected or _names_only(code, sqlstate, words):
        reason = f": {text.strip().partition(chr(10))[0].rstrip('.')[:300]}."
    else:
        reason = f"{f' (SQLSTATE {sqlstate})' if sqlstate else ''}. Its own words are in the event log."
    return LoadError(code, f"{database} {_WHAT_HAPPENED[code]}{reason}", text)


def _message(error: BaseException) -> str:
    """Returns an error's own words. `str` would put them in quotes where a number or a state comes first."""
    said = error.args[1] if len(error.args) > 1 else error
    # pyodbc's own errors, such as for a type that it lacks, have the state last.
    if isinstance(said, str) and re.fullmatch(r"HY\w{3}", said):
        said = error.args[0]
    return said.decode(errors="replace") if isinstance(said, bytes) else str(said)


def _number(error: BaseException) -> int | None:
    if (extended := getattr(error, "sqlite_errorcode", None)) is not None:
        return int(extended) & 0xFF
    first = error.args[0] if error.args else None
    return first if isinstance(first, int) and first > 1000 else None


def _sqlstate(error: BaseException, words: str) -> str:
    if state := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
        return str(state)
    # ODBC gives it as the first argument. Its 42000 also stands for a missing privilege, so the wording decides.
    first = str(error.args[0]) if error.args else ""
    found = re.fullmatch(r"(?!42000)([0-9A-Z]{5})", first) or re.search(r"SQLSTATE: ([0-9A-Z]{5})", words)
    return found[1] if found else ""


def _names_only(code: Code, sqlstate: str, words: str) -> bool:
    """Tells whether an error is about the statement or the server. One about data may quote a row's value."""
    if sqlstate:
        return sqlstate.startswith(("42", "0A", "25", "28", "3D", "3F", "08", "40", "53", "55", "57"))
    return code in (Code.RAW_DENIED, Code.RAW_SCHEMA) or bool(_ABOUT_STATEMENT.search(words))
