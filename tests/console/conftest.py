from datetime import UTC, datetime

import pytest

from tests.support.console import chromium, phone, serving

CONTRACT = {
    "key": ["id"],
    "max_reject_ratio": 0.5,
    "columns": {
        "id": "long",
        "currency": {"type": "string", "allowed": ["EUR"]},
        "email": {"type": "string", "pattern": ".+@.+", "sensitive": True},
    },
}


@pytest.fixture
def shop(lakehouse):
    """An entity with a sensitive column, and a model on top. Nothing has run."""
    lakehouse.now = datetime(2026, 1, 5, 2, tzinfo=UTC)
    lakehouse.settings(roles={"source": "shop-team", "silver": "sales-data", "admin": "lead"})
    lakehouse.entity(CONTRACT)
    lakehouse.write("models/total.yml", {"sql": "select count(*) as n from silver.t"})
    return lakehouse


@pytest.fixture
def client(shop):
    with serving(shop.project) as client:
        yield client


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, client):
    with phone(browser, client.base_url) as page:
        yield page
