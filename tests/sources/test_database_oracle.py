"""Oracle's column descriptions, as python-oracledb gives them. No server is run."""

from types import SimpleNamespace

import pytest

from goldseam.codes.registry import Code
from goldseam.sources.cursor_values import cursor_value
from goldseam.sources.database.reader import described
from tests.support.extracts import failure_of


def column(type_name):
    return ("PAID_AT", SimpleNamespace(name=type_name), 23, None, 0, 6, True)


@pytest.mark.parametrize("type_name", ["DB_TYPE_TIMESTAMP_TZ", "DB_TYPE_TIMESTAMP_LTZ"])
def test_a_timestamp_whose_zone_the_driver_drops_is_refused(type_name):
    error = failure_of(described, column(type_name))
    assert error.code is Code.CFG_INVALID and "TO_CHAR(PAID_AT," in error.message


def test_a_plain_timestamp_and_the_advised_text_are_read():
    assert described(column("DB_TYPE_TIMESTAMP")).name == "PAID_AT"
    assert cursor_value("2026-06-01 19:00:00.000000+08:00").rank == cursor_value("2026-06-01T11:00Z").rank
