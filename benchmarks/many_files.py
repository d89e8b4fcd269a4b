"""An incremental entity with many small files: a run should cost no more than in proportion to their number."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import goldseam
from benchmarks import measure
from benchmarks.measure import Measurement, judge, require_counts

LOAD = """\
domain: Sales
source: Shop
connection: {type: files, root: landing}
entities:
  orders:
    path: "*.csv"
    mode: incremental
    contract: {KEY columns: {id: long, amount: {type: int, min: 0}}}
"""
_ROWS = 10
_BAD_EVERY = 50


def compare(files: int, repeat: int) -> None:
    for key, named in (("key: [id],", "with a key"), ("", "with no key")):
        print(f"many-files: {files:,} files of {_ROWS} rows against a tenth of them, {named}")
        ratios: dict[str, list[tuple[float, float]]] = {}
        for _ in range(repeat):
            with TemporaryDirectory(prefix="goldseam-files-") as name:
                runs = (_runs(Path(name, str(size)), size, key) for size in (files // 10, files))
                for (step, few), (_, many) in zip(*runs, strict=True):
                    print(f"  {step:13}{few.seconds:5.1f} s, and{many.against(few)}", flush=True)
                    ratios.setdefault(step, []).append((many.seconds / few.seconds, many.peak_bytes / few.peak_bytes))
        for step, found in ratios.items():
            for what, each in zip(("time", "memory"), zip(*found, strict=True), strict=True):
                judge(f"{step}, {what}", median(each), at_most=10)


def _runs(root: Path, files: int, key: str) -> Iterator[tuple[str, Measurement]]:
    for name in ("loads", "landing"):
        (root / name).mkdir(parents=True)
    (root / "goldseam.yml").write_text("")
    (root / "loads" / "orders.yml").write_text(LOAD.replace("KEY", key))
    amounts: dict[int, list[int]] = {}

    def send(number: int, sent: list[int]) -> None:
        amounts[number] = sent
        rows = "".join(f"{number * _ROWS + row},{amount}\n" for row, amount in enumerate(sent))
        (root / "landing" / f"{number:06}.csv").write_text(f"id,amount\n{rows}")

    def run(step: str) -> tuple[str, Measurement]:
        return step, measure.measure(measure.goldseam(root, "run"))

    for number in range(files):
        send(number, [-1 if number % _BAD_EVERY == 0 else number, *range(1, _ROWS)])
    yield run("first load")
    yield run("no change")
    send(files // 2, [7] * (_ROWS - 1))
    yield run("one changed")
    send(files, [8] * _ROWS)
    yield run("one new")
    good = [amount for sent in amounts.values() for amount in sent if amount >= 0]
    with goldseam.open(root) as project:
        found = project.sql("select count(*) as n, sum(amount) as total from silver.orders").to_pylist()
    require_counts("Goldseam", found, [{"n": len(good), "total": sum(good)}])
