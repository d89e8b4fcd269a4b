import json
import subprocess
import sys

import pytest

import goldseam
from goldseam.onboarding.demo import play_demo
from tests.support.console import serving


@pytest.mark.slow
def test_the_demo_leaves_a_history_that_fills_the_console_and_a_failure_that_can_be_mended(tmp_path):
    command = [sys.executable, "-m", "goldseam", "demo"]
    story = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True).stdout
    assert len(story.splitlines()) < 25
    assert [line.split()[3] for line in story.splitlines()[-3:]] == ["status", "diagnose", "serve"]

    folder = tmp_path / "goldseam-demo"
    with goldseam.open(folder) as project:
        assert {run.status for run in project.runs(30)} == {"OK", "WARN", "FAILED"}
        report = project.on_call_report()
        assert (report.runs, report.incidents, report.still_open, report.pages, report.absorbed) == (21, 3, 1, 3, 1)
        assert project.ownership().dead_ends == {}
        [(moved_on,)] = [
            row.values() for row in project.sql("select min(snapshot_date) + 14 from control.batches").to_pylist()
        ]
        homes = project.sql("select country, _valid_to from silver.customers where customer_id = 8 order by 1")
        assert homes.to_pydict() == {"country": ["DE", "NO"], "_valid_to": [moved_on, None]}
        gone = "select order_id from versions.orders except select order_id from silver.orders"
        assert project.sql(gone).num_rows == 1
        assert [each.status for each in (*project.test(), *project.verify())] == ["OK"] * 4
        built = "select count(*) from control.task_runs where task = 'gold.fact_orders' and message like '%again%'"
        assert project.sql(built)[0][0].as_py() > 12
        with serving(project) as client:
            fact = client.get("/tables/gold.fact_orders").text
            assert all(
                text in fact for text in ("all_money", "decimal(12,2)", "own currency", "dim_customer.customer_key")
            )
            assert "is deleted" in client.get("/tables/silver.customers").text
            assert "It hung on a full disk." in client.get("/locks").text
            assert "<code>goldseam replay Sales_Shop.orders --batch" in client.get("/drift").text
            assert "Promoted" in client.get("/").text
            assert "Range predicted" in client.get("/tables/silver.orders").text
            assert "0001-01-01</td>" in client.get("/tables/silver.shipments").text

        load = folder / "loads" / "Sales_Shop.yml"
        load.write_text(load.read_text().replace("GBP]", "GBP, CHF]"))
        assert project.repair().status == "OK"
        assert project.incidents() == []
    alerts = [json.loads(line) for line in (folder / "alerts.jsonl").read_text().splitlines()]
    assert [(alert["event"], alert["owner"]) for alert in alerts[-2:]] == [
        ("opened", "shop-team"),
        ("resolved", "shop-team"),
    ]

    again = play_demo(folder)
    assert next(again).result.status == "OK"
    again.close()
    with goldseam.open(folder) as project:
        assert len(project.runs()) == 1


def test_the_demo_leaves_a_folder_of_other_files_alone(tmp_path):
    (tmp_path / "goldseam.yml").write_text("# mine")
    with pytest.raises(goldseam.UsageError, match="not empty"):
        next(play_demo(tmp_path))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("goldseam.yml", "# mine")]
