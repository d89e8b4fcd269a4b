import csv
from datetime import date, timedelta

import pytest

from goldseam.codes.errors import UsageError
from goldseam.config.calendars import Calendar
from goldseam.monitors.backtest import backtest, read_counts
from goldseam.monitors.volume_model import predict
from tests.support.real_data import real_data


def read(tmp_path, content):
    path = tmp_path / "counts.csv"
    path.write_bytes(content)
    return read_counts(path)


@pytest.mark.parametrize(
    "content",
    [
        b"date,rows\n2026-01-01,10\n2026-01-02,0",
        b"\xef\xbb\xbfDate;ROWS\r\n2026-01-02;0\r\n2026-01-01;10\r\n;\r\n",
        b'\nrows, note, date\n10, "caf\xe9, shut", 2026-01-01\n\n"0",,2026-01-02\n',
        b"date,rows\r2026-01-01 00:00:00,10.0\r2026-01-02T00:00:00Z,0\r",
        "date\trows\n2026-01-01\t10\n2026-01-02\t0\n".encode("utf-16"),
    ],
)
def test_the_usual_spellings_read_alike(tmp_path, content):
    assert read(tmp_path, content) == [(date(2026, 1, 1), 10), (date(2026, 1, 2), 0)]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("01/02/2026,5", "not a date"),
        ("2026-02-30,5", "not a date"),
        ("2026-01-02,-5", "not a count"),
        ("2026-01-02,1.000", "not a count"),
        ("2026-01-02,", "not a count"),
        ("2026-01-02,1,000", "has 3"),
        ("2026-01-02", "has 1"),
        ('2026-01-02,"5', "not valid CSV"),
        ("2026-01-01,5", "also on line 2"),
    ],
)
def test_a_fault_names_its_line(tmp_path, line, complaint):
    with pytest.raises(UsageError, match=f"counts.csv, line 3: .*{complaint}"):
        read(tmp_path, f"date,rows\n2026-01-01,10\n{line}\n".encode())


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(b"", "no counts"), (b"date,rows\n", "no counts"), (b"day,n\n", "It has: day, n"), (b"date,rows,rows\n", "once")],
)
def test_a_file_without_counts_says_what_it_needs(tmp_path, content, complaint):
    with pytest.raises(UsageError, match=complaint):
        read(tmp_path, content)


def test_a_missing_file_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match="Cannot read"):
        read_counts(tmp_path / "absent.csv")


def test_a_backtest_says_what_the_monitor_would_have_said():
    counts = [(date(2026, 1, 1) + timedelta(number), 900 + number * 37 % 200) for number in range(150)]
    for day in backtest(counts[::-1]):
        bounds = predict(counts, day.date)
        assert (day.low, day.high) == ((bounds.low, bounds.high) if bounds else (None, None))


@pytest.mark.parametrize(("holidays", "most_low"), [([], 0.025), (["US"], 0.005)])
def test_fifteen_years_of_births_rarely_alert_but_short_days_would(holidays, most_low):
    with (real_data("daily-counts") / "US_births_2000-2014_SSA.csv").open(newline="") as file:
        rows = [[int(cell) for cell in row] for row in list(csv.reader(file))[1:]]
    days = backtest([(date(*row[:3]), row[4]) for row in rows], Calendar.of(holidays))
    assert sum(day.is_low for day in days) <= most_low * len(days)
    assert sum(day.is_high for day in days) <= 0.005 * len(days)
    assert sum(day.rows * 0.7 < (day.low or 0) for day in days) >= 0.95 * len(days)
