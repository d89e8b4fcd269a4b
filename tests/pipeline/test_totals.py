import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldseam.codes import LoadError
from goldseam.config.totals import Totals
from goldseam.formats.totals.control_files import parse_control
from tests.support.formats import extracted, zipped
from tests.support.spark import ONCE_ON_SPARK

ROWS = "id,name,amount\n1,Ann,10.00\n2,Bo,20.00\n3,Cy,15.50\n"
FIXED = "001Ann    10.00\n002Bo     20.00\n003Cy     15.50\n"
WIDTHS = {"widths": {"id": 3, "name": 6, "amount": 6}}
NAMED = {"rows": "record_count", "sums": {"amount": "total"}}
IN_A_FILE = NAMED | {"file": "{stem}.ctl"}
CONTRACT = {
    "key": ["id"],
    "max_reject_ratio": 0.5,
    "columns": {"id": "int", "amount": {"type": "decimal(8,2)", "min": 0}},
}


def trailer_of(tmp_path, content, rows, total, **read):
    (tmp_path / "a.csv").write_text(content)
    with extracted(tmp_path / "a.csv", totals={"rows": rows, "sums": {"amount": total}}, read=read) as extract:
        return extract.totals["a.csv"].rows, dict(extract.totals["a.csv"].sums)["amount"]


@pytest.mark.parametrize(
    ("content", "rows", "total", "read"),
    [
        (ROWS + "TRAILER,record_count=3,total=45.50,20260105\n\n", "record_count", "total", {}),
        (ROWS + "# RecordCount: 3  Hash Total: 99  Total: 45.50", "record_count", "total", {}),
        (ROWS + "record_count=3\ntotal=45.50\nEND\n", "record_count", "total", {"skip_footer": 3}),
        (ROWS + "EOF,total,45.50,record_count,3", "record_count", "total", {}),
        (ROWS + "TRL,3,45.50\r\n\x1a", "2", "3", {"skip_footer": 1}),
        (ROWS + "TRL|0003|45.50", "2", "3", {}),
        (ROWS + 'Total,3,"45.50"', "name", "amount", {}),
        (ROWS + "TRL,3,45.50", "record_count", "total", {}),
        ("t,n,amount\n1,1,2\n1,2,2\n9,3,45.50", "2", "3", {}),
        (FIXED + "TRL000003 45.50", "name", "amount", WIDTHS),
        (FIXED + "TRL000003 45.50", "2", "3", WIDTHS),
        (FIXED + "TRAILER 3 45.50", "2", "3", WIDTHS),
        (FIXED + "T0000000345.50", "2-9", "10-14", WIDTHS),
    ],
)
def test_a_trailers_figures_are_found_by_name_number_or_column(tmp_path, content, rows, total, read):
    assert trailer_of(tmp_path, content, rows, total, **read) == (3, "45.50")


@pytest.mark.parametrize(
    ("content", "rows", "total", "read"),
    [
        (ROWS, "record_count", "total", {}),
        (ROWS + "TRAILER,record_count=3", "record_count", "total", {}),
        ("", "2", "3", {}),
        ("id,amount\n0,0\n1,5\n2,5\n", "id", "amount", {}),
        ("t,n,amount\nD,7,5\nD,1,5\n", "2", "3", {}),
        (FIXED, "id", "amount", WIDTHS),
    ],
)
def test_a_last_row_never_passes_for_a_missing_trailer(tmp_path, content, rows, total, read):
    with pytest.raises(LoadError, match="does not end in a trailer") as raised:
        trailer_of(tmp_path, content, rows, total, **read)
    assert raised.value.code == "RAW-TOTALS"


CONTROL_FILES = [
    "file=a.csv\nrecord_count={0}\ntotal={1}\n",
    "[control]\n# Written at 06:00\nRecord Count : {0}\nTotal : {1} EUR",
    "record_count={0};total={1}",
    "file;record_count;total\na.csv;{0};{1}\n",
    'file,record_count,total\nb.csv,1,1\nout/A.csv,"{0}","{1}"\n',
    "name,value\nrecord_count,{0}\ntotal,{1}",
    '{{"record_count": {0}, "sums": {{"total": "{1}"}}, "by": [{{"step": 1}}]}}',
    '{{"files": [{{"name": "b.csv"}}, {{"name": "a.csv", "record_count": {0}, "total": {1}}}]}}',
]


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(CONTROL_FILES),
    st.integers(0, 10**10),
    st.decimals(-(10**15), 10**15, places=2),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_control_file_gives_back_its_figures(form, rows, total, encoding, end):
    content = form.format(rows, total).replace("\n", end).encode(encoding)
    stated = parse_control("a.ctl", content, Totals(**IN_A_FILE)).stated_for("in/a.csv")
    assert (stated.rows, stated.sums) == (rows, (("amount", str(total)),))


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("", "is empty"),
        ("rows=3\ntotal=1", "no value for `record_count`. Its fields are rows, total"),
        ("record_count=3\nrecord_count=4\ntotal=1", "more than one value"),
        ("record_count=3.5\ntotal=1", "no number of rows"),
        ('{"record_count": 3', "not valid JSON"),
        ("file,record_count,total\nb.csv,1,1\nc.csv,1,1", "no entry for a.csv"),
        (" " * 1_000_001, "limit for a control file"),
    ],
    ids=lambda value: value[:20],
)
def test_a_control_file_without_the_figures_fails(content, fault):
    with pytest.raises(LoadError, match=fault):
        parse_control("a.ctl", content.encode(), Totals(**IN_A_FILE)).stated_for("a.csv")


class TestOnEachEngine:
    pytestmark = ONCE_ON_SPARK

    def test_sums_are_exact_in_the_contracts_spelling_over_all_rows_sent(self, lakehouse):
        columns = {"id": "int", "amount": {"type": "decimal(20,2)", "min": 0, "from": "Betrag"}, "n": "int"}
        contract = CONTRACT | {"columns": columns, "decimal_separator": ",", "thousands_separator": "."}
        lakehouse.entity(contract, totals={"rows": 2, "sums": {"amount": 3, "n": 4}})
        rows = "id;Betrag;n / 1;90.071.992.547.409,93;1.000 / 2;-0,10; / 3;0,2;2"
        failed = lakehouse.send(1, f"{rows} / T;3;90.071.992.547.410,04;1002")
        assert (failed.status, failed.code) == ("FAILED", "RAW-TOTALS")
        assert (
            "adds up to 90071992547410.03, but the trailer of t/2026-01-01.csv says 90071992547410.04" in failed.message
        )
        assert lakehouse.send(1, f"{rows} / T;3;90071992547410.03;1.002").code == "RAW-QUARANTINE"
        assert lakehouse.rows("silver.t", "id") == [(1,), (3,)]


def test_a_wrong_resend_leaves_the_accepted_rows_whatever_is_run_next(lakehouse):
    lakehouse.entity(CONTRACT, path="t/{date}.*", totals=IN_A_FILE)
    lakehouse.deliver(1, ROWS)
    waiting = lakehouse.run(1).tasks[0]
    assert (waiting.code, "control file t/2026-01-01.ctl is missing" in waiting.message) == ("RAW-EMPTY", True)
    lakehouse.write("landing/t/2026-01-01.ctl", "record_count=3\ntotal=45.5")
    assert lakehouse.run(1).status == "OK"
    before = lakehouse.rows("silver.t")
    lakehouse.deliver(1, "id,name,amount / 1,Ann,99 / 2,Bo,x")
    failed = lakehouse.run(1)
    assert "has 2 rows, but t/2026-01-01.ctl says 3." in failed.tasks[0].message
    assert "99.00, but t/2026-01-01.ctl says 45.50. That leaves out 1 row" in failed.tasks[0].message
    assert lakehouse.project.repair(failed.run_id).code == "RAW-TOTALS"
    lakehouse.project.replay("Sales_Shop.t", "2026-01-01", force=True)
    lakehouse.project.rebuild("silver.t", force=True)
    assert lakehouse.rows("silver.t") == before


def test_an_increment_waits_for_each_control_file_and_a_mended_one_is_enough(lakehouse):
    lakehouse.entity(None, path="t/*", mode="incremental", totals=IN_A_FILE | {"counts": "header"})
    lakehouse.write("landing/t/a.csv", ROWS)
    lakehouse.write("landing/t/a.ctl", "record_count=3\ntotal=45.50")
    lakehouse.write("landing/t/waits.csv", ROWS)
    lakehouse.write("landing/t/inside.zip", zipped({"b.csv": "id,amount\n4,1", "b.ctl": "record_count=2,total=1"}))
    lakehouse.write("landing/t/beside.zip", zipped({"c.csv": "id,amount\n5,1", "d.csv": "id,amount\n6,2"}))
    lakehouse.write("landing/t/beside.ctl", {"record_count": 4, "total": 3})
    assert "a.csv has 3 rows and the header, but t/a.ctl says 3" in lakehouse.run().tasks[0].message
    lakehouse.write("landing/t/a.ctl", "record_count=4\ntotal=45.50")
    assert lakehouse.run().status == "OK"
    assert lakehouse.rows("bronze.t", "id") == [(str(number),) for number in range(1, 7)]


def test_a_missing_or_emptied_file_and_a_sensitive_sum_fail_without_a_value(lakehouse):
    contract = {"columns": {"amount": {"type": "long", "sensitive": True}}}
    lakehouse.entity(contract, path="t/*.csv", allow_empty=True, totals=NAMED | {"file": "manifest.json"})
    entries = [{"file": name, "record_count": 1, "total": 1234} for name in ("a.csv", "b.csv", "other.xml")]
    lakehouse.write("landing/t/manifest.json", json.dumps(entries))
    lakehouse.write("landing/t/a.csv", 'amount\n"1,234"')
    assert "lists b.csv, which has not come" in lakehouse.run().tasks[0].message
    lakehouse.write("landing/t/b.csv", "")
    message = lakehouse.run().tasks[0].message
    assert ("b.csv has 0 rows" in message, "1234" in message, "a.csv" in message) == (True, False, False)
    lakehouse.write("landing/t/b.csv", "amount\n1234")
    assert (lakehouse.run().status, lakehouse.rows("silver.t")) == ("OK", [(Decimal(1234),)] * 2)
