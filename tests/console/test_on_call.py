from datetime import UTC, date, datetime, timedelta

from goldseam.project import workspace_of
from goldseam.reports.on_call import AlertCounts, OwnerWorkload
from goldseam.state.outbox import Notification, notifications

FLAKY = """\
    from pathlib import Path

    def rows():
        down = Path(__file__).with_name("down")
        if down.exists():
            down.unlink()
            raise ConnectionError("no answer")
        yield {"id": 1}
"""


def test_a_retry_counts_as_absorbed_and_a_repair_by_a_person_does_not(shop):
    shop.write("flaky_bank.py", FLAKY)
    shop.write("down", "")
    shop.load({"r": {"function": "flaky_bank:rows"}}, "Bank", connection={"type": "python"}, retry_delay="1ms")
    assert shop.run(5, "Sales_Bank").tasks[0].attempts == 2
    failed = shop.run(5, "Sales_Shop")
    shop.now += timedelta(minutes=10)
    shop.project.ack(1)
    shop.now += timedelta(minutes=50)
    shop.deliver(5, "id,currency,email / 1,EUR,a@x")
    shop.project.repair(failed.run_id)

    report = shop.project.on_call_report()
    assert shop.project.on_call_report(str(report.first_day), str(report.last_day)) == report
    assert (report.failed_attempts, report.absorbed, report.incidents, report.still_open) == (2, 1, 1, 0)
    assert report.owners == [OwnerWorkload("lead", 1, 0, 0, timedelta(minutes=10), timedelta(hours=1))]
    assert report.noisiest_tables == [AlertCounts("Sales_Shop.t", 1, 1), AlertCounts("Sales_Bank.r", 0, 1)]
    assert shop.project.on_call_report(last_day=date(2026, 1, 4)).failed_attempts == 0


def test_a_page_is_one_alert_to_one_owner_and_night_is_the_projects(shop):
    shop.settings(timezone="Asia/Tokyo")
    sent = [
        (1, "opened", "pager", 14),
        (1, "opened", "chat", 14),
        (1, "resolved", "pager", 15),
        (2, "opened", "pager", 3),
        (None, "digest", "mail", 14),
    ]
    with workspace_of(shop.project).store.writing() as connection:
        for incident, event, channel, hour in sent:
            at = datetime(2026, 1, 4, hour, tzinfo=UTC)
            told = {"event": event, "owner": "ops", "channel": channel, "status": "sent"}
            notifications.insert(connection, Notification(incident_id=incident, queued_at=at, sent_at=at, **told))
    assert [(each.owner, each.pages, each.night_pages) for each in shop.project.on_call_report().owners] == [
        ("ops", 2, 1)
    ]
