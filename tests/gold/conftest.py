import pytest

from tests.support.models import Shop


@pytest.fixture
def shop(lakehouse):
    return Shop(lakehouse)
