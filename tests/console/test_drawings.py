from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import combinations

from goldseam.console.charts import timeline, volume_chart
from goldseam.console.graph import MOST_BOXES, draw
from goldseam.monitors.backtest import DayVolume
from goldseam.state.task_runs import AttemptRecord, TaskRun


def task(position, name, after=(), status="OK", load=None):
    state = "done" if status else "upstream_failed"
    return TaskRun(
        run_id="r",
        position=position,
        task=name,
        action="load",
        load_key=load,
        depends_on=after,
        state=state,
        status=status,
        code="X",
    )


def test_a_task_stands_after_its_inputs_and_a_failures_path_is_marked():
    graph = draw([task(0, "last", [2], None), task(1, "a"), task(2, "m", [1, 3], None), task(3, "b", status="FAILED")])
    x = {box.name: box.x for box in graph.boxes}
    assert x["a"] == x["b"] < x["m"] < x["last"]
    assert sorted(is_broken for _, is_broken in graph.edges) == [False, True, True]
    assert all(abs(a.x - b.x) >= a.width or abs(a.y - b.y) >= a.height for a, b in combinations(graph.boxes, 2))


def test_a_large_run_is_drawn_by_load_and_keeps_its_failure():
    graph = draw([task(n, f"L{n // 10}.e{n}", [], "FAILED" if n == 987 else "OK", f"L{n // 10}") for n in range(1000)])
    assert (len(graph.boxes), graph.left_out) == (MOST_BOXES, 1000 - 10 * MOST_BOXES)
    assert [(box.name, box.note) for box in graph.boxes if box.state == "failed"] == [("L98", "1 failed, 9 ok")]


def test_a_box_for_many_dates_names_their_range_and_no_name_is_cut():
    name, first = "Load." + "long_" * 12, date(2026, 1, 1)
    [box] = draw([replace(task(n, name), snapshot_date=first + timedelta(days=n)) for n in range(30)]).boxes
    assert (box.name, box.dates, box.note) == (name, "2026-01-01 to 2026-01-30", "30 ok")


def test_loads_whose_tasks_wait_for_each_other_are_still_drawn():
    graph = draw([task(n, f"e{n}", [n - 1] if n else [], load="AB"[n % 2]) for n in range(30)])
    assert [box.name for box in graph.boxes] == ["A", "B"]


def test_row_counts_are_plotted_from_zero_with_a_band_where_there_is_a_range():
    days = [DayVolume(date(2026, 1, 1), 100, None, None), DayVolume(date(2026, 1, 2), 0, 50, 200)]
    chart = volume_chart(days)
    assert [(point.x, point.y, point.measurement.tone) for point in chart.points] == [
        (25, 50, "running"),
        (75, 100, "failed"),
    ]
    assert chart.bands == ["50.00,0.00 100.00,0.00 100.00,75.00 50.00,75.00"]
    assert volume_chart([DayVolume(date(2026, 1, 1), 0, 0, 0)]).grid == [(100, "0"), (0, "1")]


def test_a_repair_hours_later_gets_a_scale_of_its_own():
    def at(seconds):
        return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)

    attempts = [
        AttemptRecord(0, 1, "t", "done", "FAILED", "X", at(5), at(10)),
        AttemptRecord(0, 2, "t", "running", None, None, at(9000), None),
    ]
    passes = timeline(attempts, [at(0), at(9000)], at(9004), {})
    spans = [(each.length.seconds, span.x, span.width, span.tone) for each in passes for span in each.lanes[0][1]]
    assert spans == [(10, 50, 50, "failed"), (4, 0, 100, "running")]
