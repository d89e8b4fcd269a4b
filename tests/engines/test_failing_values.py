"""SQL that fails on a value gets one code and one message, wherever the SQL stands and whatever the value says."""

import pytest

from tests.support.spark import ONCE_ON_SPARK

pytestmark = ONCE_ON_SPARK

CAST = "CAST(v AS INT)"
COLUMNS = {"v": {"type": "string", "sensitive": True}}
PLACES = {
    "a derived column": ({"columns": {**COLUMNS, "n": {"type": "int", "sql": CAST}}}, None),
    "a contract's expectation": ({"columns": COLUMNS, "expectations": {"e": {"sql": f"{CAST} > 0"}}}, None),
    "a model": ({"columns": COLUMNS}, {"sql": f"SELECT {CAST} AS n FROM silver.t"}),
    "a model's expectation": (
        {"columns": COLUMNS},
        {"sql": "SELECT v FROM silver.t", "expectations": {"e": {"sql": f"{CAST} > 0"}}},
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_cast_fails_alike_on_any_value(lakehouse, place):
    contract, model = PLACES[place]
    lakehouse.entity(contract)
    if model:
        lakehouse.write("models/m.yml", model)

    def ending(value):
        lakehouse.deliver(1, f"v / {value}")
        task = lakehouse.run(1).tasks[-1]
        assert value not in task.message
        return task.status, task.code, task.attempts, task.message

    plain = ending("abc")
    assert plain[1] != "UNEXPECTED" and plain[0] != "OK"
    assert {ending(value) for value in ("Disk IO Error", "gzip", "Out of Memory")} == {plain}
