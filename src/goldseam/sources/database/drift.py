"""Notices what has changed under a cursor, and so may have changed rows below the watermark, which are not read again.

The query's digest and the columns' types travel in the source's position. So each change is said once, and
`reset-cursor` forgets them.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import pyarrow as pa

from goldseam.codes.doubts import Doubt, Note
from goldseam.codes.phrases import listed
from goldseam.config.contract import Contract, holders_of
from goldseam.config.names import column_names
from goldseam.config.specs import EntitySpec
from goldseam.engines.types import plain_type, type_name
from goldseam.formats.staging import positions_of
from goldseam.sources.database.config import SqlEntity

_INTEGERS = ("int16", "int", "long")


@dataclass(frozen=True)
class Shape:
    """What a read asked for, and got."""

    query: str
    types: Mapping[str, str | None]
    """By their names in bronze. None where the declaration does not show."""
    stale: list[str]
    """The columns that have come or changed while the contract did not read them."""

    @classmethod
    def of(cls, entity: SqlEntity, header: Sequence[str], types: Sequence[pa.DataType | None]) -> "Shape":
        digest = hashlib.sha256(" ".join((entity.query or "").split()).encode()).hexdigest()[:16]
        textual = positions_of(entity.as_text, header)
        named = (type_name(plain_type(kind)) if kind and at not in textual else None for at, kind in enumerate(types))
        return cls(digest, dict(zip(column_names(header), named, strict=True)), [])

    @classmethod
    def stored(cls, state: object) -> "Shape | None":
        """Returns the shape in a position. Goldseam 0.1.0 kept none, and another kind of source keeps its own state."""
        return cls(**state) if isinstance(state, dict) and state.keys() == {each.name for each in fields(cls)} else None

    def after(self, earlier: "Shape", spec: EntitySpec) -> tuple["Shape", list[Note]]:
        """Returns the shape to keep, and what to say of the change."""
        new = [name for name in self.types if name not in earlier.types]
        retyped = [name for name, kind in self.types.items() if _may_convert(earlier.types.get(name), kind)]
        stale = [name for name in self.types if name in {*earlier.stale, *new, *retyped}]
        read = _read_by(spec.contract, stale)
        reset = f"goldseam reset-cursor {spec.task}"
        merges = spec.contract is not None and spec.contract.write in ("merge", "history")
        way_out = (
            f"To read them again, run `{reset}`."
            if merges
            else f"With no `key`, they stay so even after `{reset}`: to read them again, give the entity a new `table`."
        )

        def facts(among: Collection[str]) -> Iterator[str]:
            if names := [name for name in new if name in among]:
                yield f"Earlier rows lack {listed(names, 10)}, which the source has gained."
            for name in (name for name in retyped if name in among):
                change = f"from {earlier.types[name]} to {self.types[name]}"
                yield f"The source has changed {name} {change}, and earlier rows keep the values that they had."
            if names := [name for name in among if name not in (*new, *retyped)]:
                yield f"Earlier rows landed before the source gained or changed {listed(names, 10)}."

        notes: list[Note] = []
        if unread := [name for name in (*new, *retyped) if name not in read]:
            notes.append(" ".join([*facts(unread), way_out]))
        if read:
            advice = "Have them read again." if merges else way_out
            notes.append(Doubt(" ".join([*facts(read), advice]), command=reset if merges else None))
        if self.query != earlier.query:
            message = "`query` has changed, and the rows below the watermark are still those of the earlier one."
            notes.append(Doubt(f"{message} If the new one gives others, have them read.", command=reset))
        return replace(self, stale=[name for name in stale if name not in read]), notes


def _may_convert(before: str | None, after: str | None) -> bool:
    """Tells whether a change of type may have come with other values. Integers are widened to make room."""
    if before in _INTEGERS and after in _INTEGERS:
        return False
    return bool(before and after and before != after)


def _read_by(contract: Contract | None, columns: Sequence[str]) -> list[str]:
    """Returns those that the contract may read. A quoted name may be any twin, as `"Margin %"` may be `margin_2`."""
    sources = [source for names in (contract.expected_names if contract else ()) for source in names]
    holders = {name for source in sources for name in holders_of(source)}
    stems = {name for source in sources if source.startswith('"') for name in holders_of(source)}
    return [name for name in columns if name in holders or re.sub(r"_\d+$", "", name) in stems]
