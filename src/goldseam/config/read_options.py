"""The YAML keys that say how files are read: `read` and `parquet_date_fix`."""

import codecs
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from goldseam.config.base import Faults, Scalar, Section, Texts

_NAMED_DELIMITERS = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


def _header(value: Any) -> Any:
    text = str(value).lower()
    if text in ("false", "true"):
        return text == "true" and 1
    if not text.isdecimal() or int(text) < 1:
        raise ValueError("give the header's line number, counted from 1, or false")
    return int(text)


def _delimiter(value: str) -> str:
    delimiter = _NAMED_DELIMITERS.get(value.lower(), value)
    if not delimiter or set(delimiter) & set('"\r\n') or any(map(str.isalnum, delimiter)):
        raise ValueError('give the character between fields, in quotes: ";", or "\\t" for a tab')
    return delimiter


def _encoding(value: str) -> str:
    try:
        "a".encode(value)
    except (LookupError, ValueError):
        raise ValueError(f"'{value}' is not an encoding; use a name such as utf-8, utf-16, cp1252 or cp1250") from None
    return codecs.lookup(value).name.removesuffix("-sig")


def _action(value: Any) -> Any:
    if value is None:
        raise ValueError('YAML reads an unquoted NULL as no value. Put it in quotes: action: "NULL"')
    return value


class ReadOptions(Section):
    """What to use in place of detection."""

    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = Field(
        None, description='What stands between fields, such as `";"`, `"||"` or `tab`.'
    )
    encoding: Annotated[str, AfterValidator(_encoding)] | None = Field(
        None, description="A Python codec name, such as `cp1250`. A byte order mark overrides it."
    )
    header: Annotated[Literal[False] | int, BeforeValidator(_header)] | None = Field(
        None, description="The header's line number, or `false` for none."
    )
    skip_rows: int | None = Field(
        None, ge=0, description="Rows just below the header that are no data, such as labels. 0 says that all are rows."
    )
    names: Texts = Field((), description="Column names, in place of the header's.")
    skip_footer: int | None = Field(
        None,
        ge=0,
        description="Lines to drop from the end, counted up from the last with text. 0 says that all are rows.",
    )
    sheet: Scalar | None = Field(None, description="A workbook's sheet; the first by default.")
    widths: dict[str, Annotated[int, Field(ge=1)]] = Field(
        {}, description="For `format: fixed`, each column's name and its width in characters, from left to right."
    )
    members: str | None = Field(None, description="A glob for the files to read in a zip archive; all by default.")
    range: str | None = Field(None, description="A workbook's cells, such as `A5:F15`.")
    formulas: Literal["text"] | None = Field(
        None, description="`text` accepts that a workbook's formulas land as their own text where no result was saved."
    )


class DateFix(Section):
    """What to do with Parquet dates before 1582-10-15, which break Spark readers."""

    enabled: bool = Field(True, description="`false` turns the fix off.")
    columns: Texts = Field((), description="The date and timestamp columns to treat; needed while it is enabled.")
    cutoff_date: date = Field(date(1900, 1, 1), description="Values before it are treated.")
    action: Annotated[Literal["NULL", "KEEP"], BeforeValidator(_action)] = Field(
        "NULL", description='`"NULL"` nulls and audits each value; `"KEEP"` lands it in today\'s calendar.'
    )

    def _faults(self) -> Faults:
        if self.enabled and not self.columns:
            yield (), "needs `columns`, the date and timestamp columns to treat"
