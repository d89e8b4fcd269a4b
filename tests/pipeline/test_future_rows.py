from datetime import UTC, datetime

import pytest

from tests.support.feeds import Feed
from tests.support.spark import ONCE_ON_SPARK


@ONCE_ON_SPARK
@pytest.mark.parametrize(("kind", "ends_it"), [("timestamp", "max"), ("date", "no order")])
def test_a_correction_that_loses_to_a_version_in_the_future_is_suspect(request, lakehouse, kind, ends_it, on_duckdb):
    lakehouse.now = datetime(2026, 3, 4, tzinfo=UTC)
    feed = Feed(request, "python")
    columns = {"id": "long", "at": {"type": kind}, "state": "string"}
    contract = feed.entity["contract"] = {"key": ["id"], "order_by": "at", "max_reject_ratio": 0.5, "columns": columns}
    feed.add(1, "2026-03-01", state="open")
    feed.add(2, "2062-03-01", state="open")
    with on_duckdb():
        assert feed.landed() == 2
    feed.rows[0] |= {"at": "2026-03-02", "state": "paid"}
    assert feed.landed() == 1
    feed.rows[1] |= {"at": "2026-03-03", "state": "paid"}
    result = feed.run()
    assert result.code == "RAW-SUSPECT" and "`max`" in result.message and "`order_by`" in result.message
    if ends_it == "max":
        columns["at"]["max"] = "2040-01-01"
    else:
        del contract["order_by"]
    feed.save()
    with on_duckdb():
        lakehouse.project.rebuild("silver.t")
        assert (feed.landed(), lakehouse.rows("silver.t", "id", "state")) == (0, [(1, "paid"), (2, "paid")])
