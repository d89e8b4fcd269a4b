"""What `validate` says of deletes and history, and what other tools are told of them."""

import pytest

from tests.support.changes import CITIES, FEED, HISTORY, MISSING, drop
from tests.support.console import serving
from tests.support.terminal import typed

INCREMENTS = {"path": "in/*", "mode": "incremental"}


@pytest.mark.parametrize(
    ("contract", "keys", "said"),
    [
        (CITIES | {"deletes": "absent"}, {}, "write `missing`, or a condition"),
        (CITIES | {"deletes": {"if": "id = 1"}}, {}, "Unknown key 'if'"),
        (MISSING | {"key": []}, {}, "needs a `key`"),
        (CITIES | HISTORY | {"key": []}, {}, "needs a `key`"),
        (MISSING | {"write": "append"}, {}, "needs `write: merge` or `write: history`"),
        (CITIES | {"max_delete_ratio": 0.5}, {}, "nothing without `deletes: missing`"),
        (MISSING, INCREMENTS, "`missing` needs every key"),
        (MISSING, {"changes": "dms"}, "names its own deletes"),
        (CITIES | {"order_by": "city"}, {"changes": "debezium"}, "a delete does not have the row's values"),
        (FEED | {"order_by": "city"}, {}, "9 comes after 10"),
        (None, {"changes": "debezium"}, "needs a contract with a `key`"),
        (FEED | {"deletes": {"when": "opp = 'D'"}}, {}, "Did you mean 'op'?"),
        (FEED | {"deletes": {"when": "op"}}, {}, "must be true or false"),
        (FEED | {"deletes": {"when": "year(now()) > seq"}}, {}, "must not read the clock"),
        (FEED | HISTORY | {"columns": FEED["columns"] | {"seq": {"type": "int", "required": False}}}, {}, "bounds"),
        (CITIES | {"columns": {"id": {"type": "int", "track": False}}}, {}, "nothing without `write: history`"),
    ],
)
def test_validate_names_what_cannot_work(lakehouse, contract, keys, said):
    lakehouse.entity(contract, **keys)
    assert said in " ".join(map(str, lakehouse.project.validate()))


@pytest.mark.parametrize(("where", "is_warned"), [("", True), ("where _valid_to is null", False)])
def test_validate_warns_of_a_model_that_counts_every_version(lakehouse, where, is_warned):
    lakehouse.entity(CITIES | HISTORY)
    lakehouse.write("models/m.yml", {"sql": f"select count(*) as n from silver.t {where}"})
    assert ("a row for each version" in " ".join(map(str, lakehouse.project.validate()))) == is_warned


def test_a_rejected_delete_is_shown_apart_from_the_other_rejects(lakehouse):
    lakehouse.entity(FEED, **INCREMENTS)
    task = drop(lakehouse, "1.csv", "id,city,seq,op / 1,a,1,I / 2,a,1,I / 2,,2,D / 1,,x,D")
    [failure] = lakehouse.project.diagnose().failures
    assert (failure.rejects.reason, failure.rejected_deletes.samples[0].values) == ("seq.type", {"id": "1", "seq": "x"})
    assert "1 for delete.rejected" in typed("-p", lakehouse.root, "diagnose", "last").out
    with serving(lakehouse.project) as client:
        page = client.get(f"/runs/{task.run_id}").text
    assert "1 delete rejected, so silver may keep rows" in page
    assert 'data-label="Deleted">1<' in page
