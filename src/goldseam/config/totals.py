"""The YAML keys of control totals: the figures that a sender states for its rows."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from goldseam.config.base import Faults, Scalar, Section

_LINE = {"enum": ["header", "trailer"]}
_Lines = Annotated[
    tuple[Literal["header", "trailer"], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    WithJsonSchema({"anyOf": [_LINE, {"type": "array", "items": _LINE}]}),
]


class Totals(Section):
    """Control totals, from a control file or else from each file's last line. A mismatch is RAW-TOTALS."""

    rows: Scalar | None = Field(
        None, description="The field that has the number of rows: its name, its number from 1, or characters as `4-9`."
    )
    sums: dict[str, Scalar] = Field({}, description="For each column to add up, the field that has its sum.")
    file: str | None = Field(
        None, description="The control file, such as `{stem}.ctl`. May hold `{stem}`, `{file}` and `{date}`."
    )
    counts: _Lines = Field((), description="The lines that the sender counts besides the rows: `[header, trailer]`.")

    @property
    def fields(self) -> list[str]:
        return [*filter(None, [self.rows]), *self.sums.values()]

    def _faults(self) -> Faults:
        if not self.fields:
            yield (), "needs `rows`, `sums` or both"
        if "0" in self.fields:
            yield (), "counts fields from 1"
