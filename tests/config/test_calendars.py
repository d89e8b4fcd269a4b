import subprocess
import sys
from datetime import date

import pytest

import goldseam
from goldseam.catalog.feeds import feeds_of
from goldseam.config.calendars import Calendar
from goldseam.config.reader import read_project

LOAD = "domain: Sales\nsource: Shop\nconnection: {type: files, root: landing}\nentities: {t: {path: t.csv}}\n"


@pytest.mark.parametrize(
    ("written", "day", "name"),
    [
        ("US", "2026-07-03", "Independence Day (observed)"),
        ("NO", "2027-05-17", "Constitution Day; Pentecost Monday"),
        ("de-by", "2026-01-06", "Epiphany"),
        ("DE", "2026-01-06", None),
        ("2026-12-24", "2026-12-24", "24 December"),
        ("[DE, US, 2026-12-24]", "2026-11-26", "Thanksgiving Day"),
        ("[DE, US, 2026-12-24]", "2027-12-23", None),
        ("[]", "2026-07-14", None),
        ("null", "2026-07-14", "National Day"),
    ],
)
def test_a_loads_holidays_replace_the_projects(lakehouse, monkeypatch, written, day, name):
    monkeypatch.setenv("LANGUAGE", "uk")
    lakehouse.settings(holidays="FR")
    lakehouse.write("loads/shop.yml", f"{LOAD}holidays: {written}\n")
    assert read_project(lakehouse.root).entities["Sales_Shop.t"].holidays.name(date.fromisoformat(day)) == name


def test_a_lunar_holiday_keeps_its_name_before_its_date_is_announced():
    names = [set(Calendar.of(["TR"]).between(date(year, 1, 1), date(year, 12, 31)).values()) for year in (2024, 2045)]
    assert "Eid al-Fitr" in names[0] & names[1]


@pytest.mark.parametrize(
    ("written", "line", "words"),
    [
        ("XX", 5, "no holidays are known for the country 'XX'"),
        ("MON", 5, "no holidays are known for the country 'MON'"),
        ("DE-XY", 5, "DE has no subdivision 'XY'; use one of BB, BE"),
        ("Germany", 5, "write a country such as US"),
        ("true", 5, "'true' is not a holiday calendar"),
        ("\n  - US\n  - 2026-02-30", 7, "'2026-02-30' is not a date"),
        ("{country: US}", 5, "expected a list"),
    ],
)
def test_an_unknown_calendar_is_an_error_on_its_line(lakehouse, written, line, words):
    lakehouse.write("loads/shop.yml", f"{LOAD}holidays: {written}\n")
    [problem] = read_project(lakehouse.root).errors
    assert (problem.file, problem.line) == ("loads/shop.yml", line)
    assert words in problem.message
    lakehouse.write("goldseam.yml", f"holidays: {written}\n")
    with pytest.raises(goldseam.ConfigError, match=f"goldseam.yml:{line - 4}:"):
        read_project(lakehouse.root)


def test_a_model_takes_its_inputs_holidays_or_else_the_projects(lakehouse):
    lakehouse.settings(holidays="FR", watch={"w": {"path": "w"}})
    for name, holidays in {"a": "US", "b": "DE", "c": []}.items():
        lakehouse.load({name: {"path": "x.csv"}}, name, holidays=holidays)
    models = {"one": "bronze.a", "two": "gold.one, bronze.b, bronze.c", "none": "bronze.c"}
    for name, tables in models.items():
        lakehouse.write(f"models/{name}.yml", {"sql": f"select 1 as n from {tables}"})
    found = {each.table: sorted(each.holidays.regions) for each in feeds_of(read_project(lakehouse.root))}
    assert found == {
        "bronze.a": ["US"],
        "bronze.b": ["DE"],
        "bronze.c": [],
        "gold.one": ["US"],
        "gold.two": ["DE", "US"],
        "gold.none": ["FR"],
        "watch.w": ["FR"],
    }


def test_the_package_is_not_imported_for_dates_alone(lakehouse):
    lakehouse.write("loads/shop.yml", f"{LOAD}holidays: [2026-12-24]\n")
    script = "import sys, goldseam; goldseam.open(sys.argv[1]).monitor(); sys.exit('holidays' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, lakehouse.root], check=True)
