"""A CSV file that Spark's executors find irregular is read again on the driver. One machine reads each file once."""

from goldseam.formats import base
from goldseam.sources.loader import Loader
from tests.support.spark import ON_EACH_ENGINE


@ON_EACH_ENGINE
def test_only_the_irregular_files_of_a_batch_are_read_again(lakehouse, engine_type, monkeypatch):
    monkeypatch.setattr(base, "END_BYTES", 4000)
    lakehouse.entity(None, path="t/{date}/*.csv")
    # The fault lies beyond both ends, from which the layout is taken.
    regular = '1,"v"\n' * 1000
    for name, middle in {"a": "", "b": ",\n", "c": "2,v,surplus\n"}.items():
        lakehouse.write(f"landing/t/2026-01-01/{name}.csv", f"id,v\n{regular}{middle}{regular}3,v\n")
    reread, read_again = Loader.reread, []
    monkeypatch.setattr(Loader, "reread", lambda self, part: read_again.append(part.name[-5:]) or reread(self, part))
    assert lakehouse.run(1).status == "OK"
    assert read_again == (["b.csv", "c.csv"] if engine_type == "spark" else [])
    assert lakehouse.sql("select count(*), count(_malformed) from bronze.t") == [(3 * 2001 + 1, 1)]
