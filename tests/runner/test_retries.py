from datetime import timedelta

import pytest

from goldseam.codes.outcome import Outcome
from goldseam.config.common import Attempts
from goldseam.runner.attempts import retry_delay
from tests.support.jobs import feed, job, python

DOWN = "RAW-UNREACHABLE"


@pytest.mark.parametrize(
    ("failures", "keys", "no_retry", "codes"),
    [
        (1, {}, False, [DOWN, "NONE"]),
        (9, {}, False, [DOWN] * 3),
        (9, {"retries": 0}, False, [DOWN]),
        (9, {"retries": 5}, True, [DOWN]),
    ],
)
def test_each_attempt_at_a_transient_failure_is_recorded(lakehouse, failures, keys, no_retry, codes):
    feed(lakehouse, failures=failures, **keys)
    result = lakehouse.run(no_retry=no_retry)
    assert (result.code, result.tasks[0].attempts) == (codes[-1], len(codes))
    for log in ("task_attempts", "load_runs"):
        assert [code for (code,) in lakehouse.sql(f"select code from control.{log} order by attempt")] == codes


def test_a_lasting_failure_is_not_retried(lakehouse):
    lakehouse.entity(retries=5)
    task = lakehouse.send(1, "id,v / 1,-1")
    assert (task.code, task.attempts) == ("RAW-REJECTS", 1)


def test_a_command_is_retried_where_it_says_so(lakehouse):
    job(lakehouse, flaky=python("raise SystemExit(1)", retries=1, retry_delay="10ms"))
    assert lakehouse.run(1, "nightly").tasks[0].attempts == 2


def test_delays_double_with_jitter_up_to_a_limit():
    rules, down = Attempts(retries=99, retry_delay="10s"), Outcome.failed(DOWN, "down")
    for failures, seconds in ((1, 10), (2, 20), (3, 40), (99, 900)):
        delays = {retry_delay(rules, down, failures, is_command=False) / timedelta(seconds=seconds) for _ in range(20)}
        assert len(delays) > 1 and 1 <= min(delays) <= max(delays) <= 1.25
