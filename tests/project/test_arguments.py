"""An argument of another type than the one meant either works or is a `UsageError`."""

from datetime import UTC, date, datetime

import pytest

from goldseam import Project, UsageError


@pytest.fixture
def project(lakehouse):
    lakehouse.entity()
    return lakehouse.project


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda project: project.silence("Sales_Shop", 2, "a resend"), "'2' is not a duration"),
        (lambda project: project.silence("Sales_Shop", None, "a resend"), "not a duration"),
        (lambda project: project.silence("Sales_Shop", "2h", None), "Give a reason"),
        (lambda project: project.maintain(retain=7), "'7' is not a duration"),
        (lambda project: project.maintain(keep_events=30), "'30' is not a duration"),
        (lambda project: project.run(date=5), "not a date"),
        (lambda project: project.tick(at=5), "not a time"),
        (lambda project: Project(None), "is a path"),
    ],
)
def test_what_has_no_meaning_is_refused(project, call, words):
    with pytest.raises(UsageError, match=words):
        call(project)


def test_a_date_names_a_batch_or_a_midnight(lakehouse, project):
    lakehouse.send(1, "id,v / 1,1 / 2,-1")
    lakehouse.send(2, "id,v / 1,1 / 2,-1")
    assert project.quarantine("t", batch=date(2026, 1, 1)) == project.quarantine("t", batch="2026-01-01")
    assert project.at(date(2026, 1, 1)).clock() == datetime(2026, 1, 1, tzinfo=UTC)


def test_a_text_names_a_folder(lakehouse, project):
    with Project(str(lakehouse.root)) as opened:
        assert (opened.root, [each.table for each in opened.status().tables]) == (lakehouse.root, ["silver.t"])


def test_the_routes_of_a_watched_table_have_the_name_that_its_incidents_have(lakehouse, project):
    lakehouse.settings(watch={"CRM": {"path": "crm"}})
    assert {route.load for route in project.routes() if route.load.startswith("watch.")} == {"watch.crm"}
