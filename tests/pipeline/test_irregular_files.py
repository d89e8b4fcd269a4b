"""A CSV file that turns out to be irregular is read again the slow way."""

import pytest

from goldseam.pipeline import bronze_files


@pytest.mark.parametrize("value", ["v", '"v"'], ids=["without quotes", "with quotes"])
def test_only_the_irregular_files_of_a_batch_are_read_again(lakehouse, monkeypatch, value):
    lakehouse.entity(None, path="t/{date}/*.csv")
    # The fault lies beyond the sample from which the layout is taken.
    regular = "id,v\n" + f"1,{value}\n" * 100_000
    for name, end in {"a": "", "b": ",\n", "c": "", "d": "2,v,surplus\n"}.items():
        lakehouse.write(f"landing/t/2026-01-01/{name}.csv", f"{regular}{end}3,v\n")
    find, read_again = bronze_files._suspects, []
    monkeypatch.setattr(bronze_files, "_suspects", lambda *given: read_again.append(find(*given)) or read_again[-1])
    assert lakehouse.run(1).status == "OK"
    assert [[part.name[-5:] for part in parts] for parts in read_again] == [["b.csv", "d.csv"]]
    assert lakehouse.sql("select count(*) from bronze.t where id = '3'") == [(4,)]
