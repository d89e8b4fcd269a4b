"""Warns of an entity's rows that do not match, and may be the same person's all the same."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from goldseam.codes.phrases import listed, plural
from goldseam.engines.base import Relation, count_rows
from goldseam.maintenance.erase.sets import Sets
from goldseam.pipeline.erasures.matching import Matcher, arrow_in
from goldseam.pipeline.landed import contract_of
from goldseam.pipeline.task import Task
from goldseam.publish.registry import merges_repeats


def near_misses(
    task: Task, matcher: Matcher, values: Sequence[str], matched: Relation, left: Mapping[str, Relation]
) -> Iterator[str]:
    """`matched` are the keys and values of the rows that match, and `left` what stays of each table."""
    contract, sets, columns = contract_of(task), Sets(task.engine), listed(matcher.subjects)
    staying = {schema: left[schema] for schema in ("silver", "bronze") if schema in left}
    if unplaced := len(matcher.unplaced):
        yield (
            f"{task.name('bronze')} has {plural(unplaced, 'file')} without {columns} under any known name, so only "
            "long values were looked for in their other columns. Add the name to `from:`, and erase again."
        )
    if merges_repeats(contract):
        keys = sets.union(contract.key, [sets.among(rows, matched, contract.key) for rows in staying.values()])
        if count := count_rows(task.engine, f"({keys})"):
            yield (
                f"{task.name('silver')} keeps {plural(count, 'key')} that once had an erased value, and has rows "
                f"with another {columns}. If that is the same person, erase that value too."
            )
    for name in matcher.subjects if values else ():
        counts = ((schema, _count_in_other_case(task, rows, name, values)) for schema, rows in staying.items())
        for schema, count in islice((each for each in counts if each[1]), 1):
            yield (
                f"{task.name(schema)} keeps {plural(count, 'row')} whose {name} differs from a value only in upper "
                "and lower case. Erase those spellings too."
            )


def _count_in_other_case(task: Task, rows: Relation, name: str, values: Sequence[str]) -> int:
    if contract_of(task).columns[name].kind != "string":
        return 0
    given, value = (
        arrow_in(task.engine, "_given", values),
        task.engine.dialect.trimmed(task.engine.dialect.names([name], "r")),
    )
    alike = f"(SELECT r.* FROM {rows} AS r SEMI JOIN {given} AS g ON lower({value}) = lower(g._given))"
    return count_rows(task.engine, alike)
