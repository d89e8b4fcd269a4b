import threading
from datetime import timedelta

import pytest

from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code
from goldseam.console import background


class Audits:
    """The project's own audit, counted, which a test can hold up or break."""

    def __init__(self, audit):
        self._audit, self.count, self.fault = audit, 0, None
        self.may_end = threading.Event()
        self.may_end.set()

    def __call__(self):
        self.count += 1
        self.may_end.wait(120)
        if self.fault:
            raise self.fault
        return self._audit()


@pytest.fixture
def audits(shop):
    shop.project.audit = Audits(shop.project.audit)
    return shop.project.audit


@pytest.fixture
def get(audits, client, monkeypatch):
    """However busy the machine is, a renewal ends within the request unless that is `hurried`."""

    def get(path, hurried=False):
        monkeypatch.setattr(background, "_PATIENCE_SECONDS", 0 if hurried else 120)
        return client.get(path)

    yield get
    audits.may_end.set()


def test_drift_is_audited_once_a_minute_but_always_for_the_api(shop, audits, get):
    counts = []
    for seconds, path in ((0, "/drift"), (59, "/drift?page=2"), (1, "/drift"), (0, "/api/drift")):
        shop.now += timedelta(seconds=seconds)
        assert get(path).status_code == 200
        counts.append(audits.count)
    assert counts == [1, 1, 2, 3]


def test_a_slow_audit_leaves_the_last_one_shown_with_its_age(shop, audits, get):
    assert "Checking again" not in get("/drift").text
    audits.may_end.clear()
    shop.now += timedelta(minutes=2)
    shop.write("models/broken.yml", {"no_such_key": 1})
    for page in (get("/drift", hurried=True).text, get("/drift", hurried=True).text):
        assert "02:00:00</time>, before the config changed. Checking again" in page
        assert 'data-refresh="2"' in page and "broken.yml" not in page
    audits.may_end.set()
    page = get("/drift").text
    assert "broken.yml" in page and "02:02:00</time>." in page and "data-refresh" not in page
    assert audits.count == 2


def test_a_result_from_before_a_deploy_says_so_while_the_next_is_slow(shop, audits, get):
    get("/drift")
    audits.may_end.clear()
    shop.project.deploy()
    assert ", before the last deploy. Checking again" in get("/drift", hurried=True).text


def test_an_audit_that_fails_is_not_hidden_behind_the_last_good_one(shop, audits, get):
    get("/drift")
    shop.now += timedelta(minutes=2)
    audits.fault = LoadError(Code.CFG_SYNC, "It is out of reach.")
    assert get("/drift").status_code == 503
    assert get("/drift", hurried=True).status_code == 503
    audits.fault = None
    assert get("/drift").status_code == 200


def test_the_schedule_follows_a_change_of_config_at_once(shop, get):
    assert "gold.later" not in get("/schedule").text
    shop.write("models/later.yml", {"sql": "select 1 as n"})
    assert "gold.later" in get("/schedule").text


def test_a_finding_stays_text_beside_its_code(shop, get):
    shop.write("models/odd.yml", {"`<i>`<b>": 1})
    assert "<code>&lt;i&gt;</code>&lt;b&gt;" in get("/drift").text
