"""The contract and write-mode suites again, with Spark behind `engine` and `lakehouse`."""

import pytest

from goldseam.formats.csv import reader
from tests.contracts.test_values import *  # noqa: F403
from tests.loading.test_resends import *  # noqa: F403
from tests.loading.test_write_modes import *  # noqa: F403
from tests.support.spark import NEEDS_SPARK

pytestmark = NEEDS_SPARK


@pytest.fixture(autouse=True)
def staged_landing(monkeypatch):
    """Reading CSV on the executors has tests of its own, and would be a third of these tests' time."""
    monkeypatch.setattr(reader, "engine_scan", lambda *_: None)
