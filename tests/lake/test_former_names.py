"""A sensitive column stays masked under every name that it has had."""

import pytest

from goldseam.catalog.column_history import HISTORY
from goldseam.catalog.lineage import Lineage
from goldseam.catalog.sensitivity import Sensitivity
from goldseam.project import workspace_of
from tests.support.lakehouse import KEYED


def declare(lakehouse, name="email", **keys):
    column = {"type": "string", "pattern": ".*@.*", "sensitive": True, **keys}
    lakehouse.entity({**KEYED, "columns": {**KEYED["columns"], name: column}})


def send(lakehouse, day, header):
    assert lakehouse.send(day, f"id,v,{header} / 1,1,a@b / 2,2,secret{day}").status == "WARN"


def shown(lakehouse):
    export = lakehouse.root / "rejects.csv"
    return str(lakehouse.project.quarantine("t", export=export)) + export.read_text()


def hidden_from_diagnosis(lakehouse, table):
    workspace = workspace_of(lakehouse.project)
    config = workspace.config
    return Sensitivity(config, workspace.catalog(config), Lineage.of(config)).hidden(table) - {"_malformed"}


@pytest.mark.parametrize("first", ["email", "E-Mail Address"])
@pytest.mark.parametrize("is_marked_at_once", [True, False])
def test_earlier_rejects_stay_masked_through_new_names_and_a_lost_store(lakehouse, first, is_marked_at_once):
    for day, name in enumerate([first, "Second"], 1):
        declare(lakehouse, sensitive=is_marked_at_once, **{"from": name})
        send(lakehouse, day, name)
    declare(lakehouse, **{"from": "Third"})
    assert "secret" not in shown(lakehouse)
    send(lakehouse, 3, "Third")
    lakehouse.lose_state_store()
    assert "secret" not in shown(lakehouse)
    assert not lakehouse.project.adopt().failed
    assert ("secret" in shown(lakehouse), shown(lakehouse).count('"2","2"')) == (False, 3)
    assert len(hidden_from_diagnosis(lakehouse, "bronze.t")) == 3


def test_a_column_stays_masked_when_the_contract_renames_or_drops_it(lakehouse):
    declare(lakehouse, **{"from": "Mail"})
    send(lakehouse, 1, "Mail")
    declare(lakehouse, "contact", may_be_absent=True)
    assert "secret" not in shown(lakehouse)
    lakehouse.entity()
    assert "secret" not in shown(lakehouse)
    assert (hidden_from_diagnosis(lakehouse, "bronze.t"), hidden_from_diagnosis(lakehouse, "silver.t")) == (
        {"mail"},
        {"email"},
    )


def test_taking_the_mark_off_shows_the_values(lakehouse):
    declare(lakehouse, **{"from": "Mail"})
    send(lakehouse, 1, "Mail")
    declare(lakehouse, sensitive=False, **{"from": "New"})
    assert "secret1" in str(lakehouse.project.quarantine("t"))


@pytest.mark.parametrize("first", ["email", "Mail"])
def test_the_name_is_worked_out_for_tables_that_recorded_none(lakehouse, first):
    declare(lakehouse, **{"from": first})
    send(lakehouse, 1, first)
    for commit in lakehouse.root.glob("lake/*/t/_delta_log/*.json"):
        commit.write_text(commit.read_text().replace(HISTORY, "unknown.to.this.release"))
    declare(lakehouse, **{"from": "New"})
    assert "secret" not in shown(lakehouse)
    send(lakehouse, 2, "New")
    lakehouse.lose_state_store()
    assert hidden_from_diagnosis(lakehouse, "quarantine.t") == {first.lower(), "new"}


@pytest.mark.parametrize("may_be_absent", [True, False])
def test_a_column_that_the_source_renames_is_masked_before_the_contract_knows(lakehouse, may_be_absent):
    declare(lakehouse, may_be_absent=may_be_absent)
    lakehouse.send(1, "id,v,email,shop / 1,1,a@b,north / 2,x,c@d,north")
    assert "north" in shown(lakehouse)
    lakehouse.send(2, "id,v,mail / 1,1,a@b / 2,x,secret@b")
    assert ("secret" in shown(lakehouse), "north" in shown(lakehouse)) == (False, True)
    assert hidden_from_diagnosis(lakehouse, "bronze.t") == {"email", "mail"}
