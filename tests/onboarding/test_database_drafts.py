"""`init --from` a database: what it drafts, where the password goes, and what a second run says."""

import sqlite3
import stat
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

import goldseam
from goldseam.catalog.column_history import ColumnHistory
from goldseam.codes import Code
from goldseam.config.contract import Contract
from goldseam.config.reader import read_project
from goldseam.config.variables import environment
from goldseam.contracts.twins import twin_doubts
from goldseam.onboarding.database.address import Address
from goldseam.sources.database.connection import database_url
from tests.support.postgres import PASSWORD, run_sql


@pytest.fixture
def shop(lakehouse):
    """Runs statements in a SQLite file, and then `init` on it."""

    def shop(statements, *tables):
        with closing(sqlite3.connect(lakehouse.root / "shop.db")) as connection:
            connection.executescript(statements)
        return goldseam.init(lakehouse.root, lakehouse.root / "shop.db", tables)

    return shop


def specs(lakehouse):
    config = read_project(lakehouse.root)
    assert not config.errors
    return {spec.name: spec for spec in config.entities.values()}


def test_sqlites_declarations_count_only_where_its_values_keep_to_them(lakehouse, shop):
    kinds = [
        ("DECIMAL(10,3)", "1.234", Decimal("1.234")),
        ("DECIMAL(10,2)", "0.125", Decimal("0.125")),
        ("BOOLEAN", "1", True),
        ("DATE", "'2026-01-05'", date(2026, 1, 5)),
        ("DATE", "'01/02/2026'", "01/02/2026"),
        ("DATE", "''", ""),
        ("DATETIME", "'2026-01-05 10:00'", datetime(2026, 1, 5, 10, tzinfo=UTC)),
        ("INTEGER", "'n/a'", "n/a"),
        ("BLOB", "'text'", "text"),
        ("UUID", "7", "7"),
        ("", "1.5", "1.5"),
    ]
    columns = ", ".join(f"c{at} {each[0]}" for at, each in enumerate(kinds))
    shop(f"CREATE TABLE t ({columns}); INSERT INTO t VALUES ({', '.join(each[1] for each in kinds)})")
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("silver.t") == [tuple(each[2] for each in kinds)]


def test_only_safe_cursors_keys_and_references_are_drafted(lakehouse, shop):
    notes = shop(
        """
        CREATE TABLE safe (id INTEGER PRIMARY KEY, LastModified DATETIME, boss INT REFERENCES SAFE);
        CREATE TABLE created (id INT PRIMARY KEY, created_at DATETIME, price_updated_at DATETIME);
        CREATE TABLE gaps (id INT PRIMARY KEY, updated_at DATETIME); INSERT INTO gaps VALUES (1, NULL);
        CREATE TABLE keyless (id INT UNIQUE, updated_at DATETIME NOT NULL, z INT REFERENCES zoo (id));
        CREATE TABLE nulled (id INT PRIMARY KEY, updated_at DATETIME, s INT REFERENCES safe (id) ON DELETE SET NULL);
        CREATE TABLE loose (id TEXT PRIMARY KEY, s TEXT REFERENCES safe (id)); INSERT INTO loose VALUES (NULL, NULL);
        CREATE TABLE partial (id INT NOT NULL); CREATE UNIQUE INDEX some ON partial (id) WHERE id > 0;
        CREATE TABLE zoo (id INT PRIMARY KEY); CREATE VIEW stale AS SELECT * FROM gone;
        """,
        "[A-R]*",
        "safe, stale",
    ).notes
    found = {
        name: (spec.entity.cursor, spec.contract.key, spec.contract.write, spec.contract.references)
        for name, spec in specs(lakehouse).items()
    }
    assert found == {
        "safe": ("lastmodified", ("id",), "merge", {"boss": "silver.safe.id"}),
        "created": (None, ("id",), "merge", {}),
        "gaps": (None, ("id",), "merge", {}),
        "keyless": (None, (), "replace", {}),
        "nulled": (None, ("id",), "merge", {"s": "silver.safe.id"}),
        "loose": (None, (), "replace", {}),
        "partial": (None, (), "replace", {}),
    }
    assert "stale is left out" in notes[1]


def test_a_second_run_shows_the_changes_and_its_lines_bring_the_load_up_to_date(lakehouse, shop):
    [file, *_] = shop("""
        CREATE TABLE a (id INT PRIMARY KEY, n INT NOT NULL, old TEXT); CREATE TABLE b (id INT);
        CREATE TABLE z (id INT PRIMARY KEY, updated_at DATETIME);
        INSERT INTO z VALUES (1, '2026-01-01'), (2, '2026-01-02');
    """)
    assert lakehouse.run(None, "Shop_Db.z").status == "OK"
    drafted = file.read_text()
    again = shop("""
        DROP TABLE a; DROP TABLE b; CREATE TABLE a (id INT, n TEXT, PRIMARY KEY (id, n));
        ALTER TABLE z ADD "New One" INT NOT NULL DEFAULT 7; CREATE TABLE c (z INT REFERENCES z (id));
    """)
    assert again == [] and file.read_text() == drafted
    *of_a, gone, column, table = again.notes[1:]
    assert [each.removeprefix("Shop_Db.a: the ").partition(". ")[0] for each in of_a] == [
        "column n is long in the contract, and the source now gives string",
        "column n is required in the contract, and may be null at the source.",
        "column old is gone",
        "key is [id] in the contract, and [id, n] at the source.",
    ]
    assert "the table b is gone" in gone and "reset-cursor Shop_Db.z" in column
    lines = [line for note in (column, table) for line in note.splitlines() if line.startswith(" ")]
    file.write_text(drafted + "\n".join(lines))
    lakehouse.project.reset_cursor("Shop_Db.z")
    assert lakehouse.run(None, "Shop_Db.z", "Shop_Db.c").status == "OK"
    assert lakehouse.rows("silver.z", "id", "new_one") == [(1, 7), (2, 7)]
    assert specs(lakehouse)["c"].contract.references == {"z": "silver.z.id"}
    assert len(shop("", "c", "z").notes) == 1


def test_tables_whose_names_the_project_has_get_a_prefix(lakehouse, shop):
    lakehouse.entity()
    shop("CREATE TABLE t (id INT PRIMARY KEY, boss INT REFERENCES t (id))")
    drafted = read_project(lakehouse.root).entities["Shop_Db.t"]
    assert (drafted.table, drafted.contract.references) == ("shop_t", {"boss": "silver.shop_t.id"})


def test_schemas_are_chosen_by_glob_and_partitions_and_denied_tables_are_left_out(lakehouse, postgres_url):
    guest = postgres_url.rpartition("/")[2]
    run_sql(
        postgres_url,
        f"""
        CREATE SCHEMA hr; CREATE TABLE hr.t (id int PRIMARY KEY); CREATE TABLE hr.pay (id int);
        CREATE TABLE t (id int REFERENCES hr.t) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t DEFAULT;
        CREATE ROLE {guest} LOGIN PASSWORD 'p@ss/wo#rd'; GRANT USAGE ON SCHEMA hr TO {guest};
        GRANT SELECT ON t, t1, hr.t TO {guest}
        """,
    )
    url = f"postgresql://{guest}:p%40ss%2Fwo%23rd@{postgres_url.partition('@')[2]}"
    with pytest.raises(goldseam.UsageError, match=r"no table that matches x\*\. Other schemas: hr"):
        goldseam.init(lakehouse.root, url, "x*")
    lakehouse.write(".env", "OTHER=1").chmod(0o644)
    lakehouse.write(".gitignore", "lake/")
    notes = goldseam.init(lakehouse.root, url, "*.*").notes
    assert "hr.pay is left out" in notes[1] and "permission denied" in notes[1]
    drafted = specs(lakehouse)
    assert {name: spec.entity.source_table for name, spec in drafted.items()} == {"hr_t": "hr.t", "public_t": "t"}
    assert drafted["public_t"].contract.references == {"id": "silver.hr_t.id"}
    assert drafted["hr_t"].connection.url == url and environment(lakehouse.root)["OTHER"] == "1"
    assert stat.S_IMODE((lakehouse.root / ".env").stat().st_mode) == 0o600
    assert (lakehouse.root / ".gitignore").read_text() == "lake/\n.env\n"


def test_twins_and_nameless_columns_land_as_text_and_padding_makes_no_orphans(lakehouse, postgres_url):
    run_sql(
        postgres_url,
        """
        CREATE TABLE none ();
        CREATE TABLE t (
            note text, "#" char(3) PRIMARY KEY, "D" date, d date, "%" date, updated_at timestamp,
            padded char(3) REFERENCES t, bare varchar REFERENCES t
        );
        INSERT INTO t VALUES ('', 'a', '2026-01-05', 'infinity', 'infinity', '2026-01-05', 'a', 'a')
        """,
    )
    assert "none is left out. It has no columns." in goldseam.init(lakehouse.root, postgres_url).notes
    drafted = specs(lakehouse)["t"]
    assert (drafted.entity.cursor, drafted.contract.references) == (None, {"padded": "silver.t.column_2"})
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("silver.t")[0][:5] == ("", "a  ", date(2026, 1, 5), "infinity", "infinity")


def test_an_account_that_may_only_read_gets_mysqls_cursors_and_references(lakehouse, mysql):
    guest, own = mysql.name[:30], "id int PRIMARY KEY, stamp timestamp NOT NULL ON UPDATE now(), a int"
    mysql.run(f"""
        CREATE TABLE a ({own} REFERENCES a (id)); CREATE TABLE b ({own} REFERENCES a (id) ON UPDATE CASCADE);
        CREATE USER {guest} IDENTIFIED BY 'word'; GRANT SELECT ON {mysql.name}.* TO {guest}
    """)
    goldseam.init(lakehouse.root, mysql.url(guest, "word"))
    found = [(spec.entity.cursor, spec.contract.references) for spec in specs(lakehouse).values()]
    assert found == [("stamp", {"a": "silver.a.id"}), (None, {"a": "silver.a.id"})]


def test_the_lines_for_a_new_table_leave_out_the_defaults_that_it_does_not_fit(lakehouse, shop):
    defaults = {"mode": "incremental", "cursor": "id", "contract": {"key": ["id"], "columns": {"id": "long"}}}
    head = "domain: A\nsource: B\nconnection: {type: sql, url: 'sqlite:///shop.db'}\n"
    load = f"{head}defaults: {defaults}\nentities:\n  a: {{source_table: A}}\n"
    lakehouse.write("loads/mine.yml", load)
    [_, new] = shop("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b (n INT); INSERT INTO b VALUES (1)").notes
    lakehouse.write("loads/mine.yml", load + new.partition("\n")[2])
    assert lakehouse.run().status == "OK" and lakehouse.rows("silver.b") == [(1,)]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("mysql://me:hidden@db/shop", "mysql://me:${SHOP_PASSWORD_2}@db/shop"),
        ("mysql://me:taken@db/shop", "mysql://me:${SHOP_PASSWORD}@db/shop"),
        ("mysql://me:${SHOP_PASSWORD}@db/shop", "mysql://me:${SHOP_PASSWORD}@db/shop"),
        ("mysql://me:hidden@${HOST}/shop", "mysql://me:${SHOP_PASSWORD_2}@db/shop"),
        ("postgres://db/shop?password=hidden%26&user=me", "postgres://db/shop?user=me&password=${SHOP_PASSWORD_2}"),
        ("mssql+pyodbc:///?odbc_connect=PWD%3Dhidden", "mssql+pyodbc:///?odbc_connect=${SHOP_ODBC_CONNECT_SECRET}"),
    ],
)
def test_a_urls_secrets_go_to_variables_that_are_free(tmp_path, given, written):
    variables = {"SHOP_PASSWORD": "taken", "HOST": "db"}
    address = Address.of(given, variables)
    url, needed = address.written(tmp_path, "shop", variables)
    assert url == written
    assert database_url(Address.of(url, variables | needed).filled, tmp_path) == address.url


@pytest.mark.parametrize(
    "mistake",
    [("goldseam:", "nobody:"), ("://", ":/"), ("postgresql://", ""), ("@", "@hidden/x@"), ("postgresql", "postgress")],
)
def test_a_mistake_in_the_url_writes_nothing_and_shows_no_password(tmp_path, postgres_server, mistake):
    with pytest.raises(goldseam.GoldseamError) as raised:
        goldseam.init(tmp_path, postgres_server.url().replace(*mistake))
    assert getattr(raised.value, "code", None) in (Code.RAW_DENIED, Code.CFG_INVALID, None)
    assert PASSWORD not in str(raised.value) and "hidden" not in str(raised.value)
    assert not any(tmp_path.iterdir())


def test_a_new_column_draws_a_note_and_one_run_names_all_that_bronze_cannot_hold(lakehouse, shop):
    shop("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, 1, 1)")
    notes = []
    for change in ("", "ALTER TABLE t ADD c INT", ""):
        shop(change)
        assert lakehouse.run(progress=lambda each: notes.append(each.note)).status == "OK"
    assert [*filter(None, notes)] == ["The source has 1 new column: c. Silver has only the contract's columns."]
    shop("DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, a REAL, b TEXT); INSERT INTO t VALUES (1, 1.5, 'x')")
    [task] = lakehouse.run().tasks
    assert task.code == Code.RAW_SCHEMA and "`as_text: [a, b]`" in task.message


def test_names_with_symbols_are_followed_by_their_spelling(lakehouse, shop):
    [file, *_] = shop("""
        CREATE TABLE t (id INT PRIMARY KEY, note TEXT, "%" TEXT, "#" TEXT, "Margin %" TEXT, "P $" TEXT, "P €" TEXT);
        INSERT INTO t VALUES (1, '', 'share', 'count', 'm', 'dollar', 'euro')
    """)
    file.write_text(file.read_text().replace("column_4: {", "column_4: {sensitive: true, "))
    assert lakehouse.run().status == "OK"
    notes = shop("""
        ALTER TABLE t DROP note; ALTER TABLE t RENAME "Margin %" TO "Margin $";
        ALTER TABLE t DROP "P $"; ALTER TABLE t ADD "P £" TEXT DEFAULT 'pound'
    """).notes
    assert [each.split()[3] for each in notes if "is gone" in each] == ["note", "margin", "p"]
    [task] = lakehouse.run().tasks
    assert task.code == Code.RAW_SCHEMA and "column_3" not in task.message
    kept = [line for line in file.read_text().splitlines() if not line.strip().startswith(("note:", "margin:", "p:"))]
    file.write_text("\n".join([*kept, *(each.splitlines()[1] for each in notes if "is new" in each)]))
    assert lakehouse.project.rebuild("silver.t").status == lakehouse.run().status == "OK"
    columns = ("column_3", "column_4", "margin_2", "p_2", "p_3")
    assert lakehouse.rows("silver.t", *columns) == [("share", "count", "m", "euro", "pound")]
    history = ColumnHistory.of(specs(lakehouse)["t"], "bronze", lambda _: None, None)
    assert history.hidden("bronze", ["id", "column_2", "column_3"]) == {"column_2", "column_3"}
    by_place = Contract.model_validate({"columns": {"column_2": "string"}}).resolved()
    assert len([*twin_doubts(by_place, [("id", "#")], lambda: [("id", "%")])]) == 1


def test_keys_and_references_are_drafted_only_where_silver_would_keep_them(lakehouse, shop):
    shop("""
        CREATE TABLE bytes (id BLOB PRIMARY KEY, n INT); INSERT INTO bytes VALUES (x'ff00', 1), (x'66663030', 2);
        CREATE TABLE codes (a TEXT COLLATE NOCASE PRIMARY KEY, b TEXT UNIQUE);
        CREATE TABLE uses (a TEXT REFERENCES codes, b TEXT REFERENCES codes (b));
    """)
    drafted = specs(lakehouse)
    assert (drafted["bytes"].contract.key, drafted["uses"].contract.references) == ((), {"b": "silver.codes.b"})


def test_mysqls_text_has_references_only_under_a_collation_that_ignores_nothing(lakehouse, mysql):
    collations = {"a": "utf8mb4_general_ci", "b": "utf8mb4_bin", "c": "utf8mb4_nopad_bin"}
    column = "{0} varchar(9) COLLATE {1} UNIQUE, to_{0} varchar(9) COLLATE {1} REFERENCES t ({0})"
    mysql.run(f"CREATE TABLE t ({', '.join(column.format(*each) for each in collations.items())})")
    goldseam.init(lakehouse.root, mysql.url())
    assert specs(lakehouse)["t"].contract.references == {"to_c": "silver.t.c"}


@pytest.mark.parametrize(("scheme", "advice"), [("https", "`rest`"), ("sftp", "`root`"), ("s3", "`root`")])
def test_a_url_of_no_database_is_told_what_to_give_instead(tmp_path, scheme, advice):
    with pytest.raises(goldseam.UsageError, match=f"file or folder on this machine.*{advice}") as raised:
        goldseam.init(tmp_path, f"{scheme}://me:hidden@127.0.0.1:1/out")
    assert "hidden" not in str(raised.value)
