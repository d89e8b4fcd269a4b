"""An incremental entity `t` on each kind of source, whose rows a test sets."""

import pickle
import sqlite3
from contextlib import closing

from goldseam.project import workspace_of
from goldseam.state.batches import batches
from goldseam.state.cursors import Cursor, cursor, move
from tests.support.postgres import run_sql

_FUNCTION = """
import pickle

def rows():
    with open("rows.pickle", "rb") as file:
        return pickle.load(file)
"""


class Feed:
    """`kind` is `sqlite`, `postgresql`, `mysql`, `rest` or `python`. The cursor is the column `at`."""

    def __init__(self, request, kind, lakehouse=None):
        self.lakehouse = lakehouse or request.getfixturevalue("lakehouse")
        self.rows = []
        self.entity = {"mode": "incremental", "cursor": "at"}
        self.execute = None
        if kind == "rest":
            self._connection = {"type": "rest", "url": request.getfixturevalue("serve")(lambda call: self.rows).url}
        elif kind == "python":
            self._connection, self.entity["function"] = {"type": "python"}, "feed:rows"
            self.lakehouse.write("feed.py", _FUNCTION)
        else:
            url, self.execute = self._database(request, kind)
            self._connection, self.entity["source_table"] = {"type": "sql", "url": url}, "t"

    def _database(self, request, kind):
        if kind == "mysql":
            mysql = request.getfixturevalue("mysql")
            return mysql.url(), mysql.run
        if kind == "postgresql":
            url = request.getfixturevalue("postgres_url")
            return url, lambda sql: run_sql(url, sql)
        return "sqlite:///shop.db", self._in_sqlite

    def _in_sqlite(self, sql):
        with closing(sqlite3.connect(self.lakehouse.root / "shop.db")) as connection:
            connection.executescript(sql)

    def create(self, columns):
        """Starts the source anew, with no rows."""
        self.rows = []
        if self.execute:
            self.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})")

    def add(self, number, at, **more):
        row = {"id": number, "at": at, **more}
        self.rows.append(row)
        if self.execute:
            self.execute(f"INSERT INTO t ({', '.join(row)}) VALUES ({', '.join(map(self._literal, row.values()))})")

    def _literal(self, value):
        if isinstance(value, bytes):
            is_postgres = self._connection["url"].startswith("postgres")
            return rf"'\x{value.hex()}'" if is_postgres else f"x'{value.hex()}'"
        return "NULL" if value is None else f"'{value}'"

    def save(self):
        self.lakehouse.load({"t": self.entity}, connection=self._connection)
        self.lakehouse.write("rows.pickle", pickle.dumps(self.rows))

    def run(self):
        """Returns the task's result."""
        self.save()
        return self.lakehouse.run().tasks[0]

    def landed(self):
        """Runs, and returns how many rows landed. The run must be OK."""
        result = self.run()
        assert result.status == "OK", result.message
        return result.total_rows

    def ids(self, schema="silver"):
        return sorted(int(number) for (number,) in self.lakehouse.rows(f"{schema}.t", "id"))

    @property
    def watermark(self):
        with workspace_of(self.lakehouse.project).store.reading() as connection:
            return cursor(connection, "t").value

    def as_first_release_left_it(self, watermark=None):
        """Takes from the store what Goldseam 0.1.0 did not record, and sets the watermark that it would have kept."""
        with workspace_of(self.lakehouse.project).store.writing() as connection:
            connection.execute(batches.update().values(sent_files=None))
            if watermark is not None:
                move(connection, "t", Cursor(watermark))
