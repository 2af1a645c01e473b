"""The `data.read` section."""

import codecs
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from backfold.study.base import Section

Format = Literal["csv", "parquet", "feather", "excel", "json", "jsonl"]


class ReadOptions(Section):
    """How to read a file whose layout cannot be told from its contents."""

    format: Format | None = None
    """Default: by the file's suffix, else csv."""
    encoding: str = "utf-8"
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    """Default: the comma, semicolon, tab, bar or space that splits the lines evenly."""
    sheet: str | None = None
    """The name of a workbook's sheet."""
    records: str | None = None
    """The key under which a JSON file holds its rows, such as data or result.rows."""
    skip_rows: int | None = Field(default=None, ge=0)
    """Lines above the header. Default: found from where the values begin."""
    header_rows: int | None = Field(default=None, ge=1)
    """Lines that the header takes. Later ones join a name only where the first repeats it."""
    names: tuple[str, ...] | None = Field(default=None, min_length=1)
    """Column names, for a file with no header."""
    skip_footer: int = Field(default=0, ge=0)
    """Lines below the table, blank ones not counted."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Default: a point."""
    thousands: Literal[",", ".", " ", "'"] | None = None
    """The mark between groups of three digits."""
    strip: tuple[str, ...] = ()
    """Signs and units to take off numbers, such as $ or %."""
    multipliers: dict[
        Annotated[str, Field(min_length=1)], Annotated[int | float, Field(gt=0, lt=float("inf"))]
    ] = Field(default_factory=dict)
    """What each letter after a number stands for, such as {K: 1000, M: 1000000}."""
    missing: tuple[str, ...] = ()
    """Markers of a missing value, beside the usual ones."""
    text: tuple[str, ...] = ()
    """Columns to keep as written, such as codes with leading zeros."""
    file_column: str | None = None
    """A column to add, which holds the name of each row's file without its suffix."""
    date_format: str | None = Field(default=None, pattern="%")
    """As strptime writes it, such as %d/%m/%Y. A time of day after the date needs no mention."""
    time_format: str | None = Field(default=None, pattern="%[HI]")
    """Likewise for a column of times of day, such as %H.%M.%S."""
    date_parts: tuple[str, ...] | None = Field(default=None, min_length=2, max_length=6)
    """The columns for year, month, day, hour and so on, which make the column `date`."""
    week_start: Literal["monday", "sunday"] | None = None
    """For `date_parts` of a year and a week. Default: monday, as in ISO weeks."""
    month_columns: tuple[str, ...] | None = Field(default=None, min_length=12, max_length=12)
    """For a table with a row a year, the columns from January on. They become `month` and `value`."""
    time_unit: Literal["s", "ms", "us", "ns", "excel"] | None = None
    """What numeric times count since 1970, or excel for a spreadsheet's day numbers."""
    timezone: str | None = None
    """Such as Europe/Paris. Times without a zone are read in it, and others are converted to it."""
    storage_options: dict[str, Any] = Field(default_factory=dict, repr=False, exclude=True)
    """Passed to fsspec, and never written out."""
    # What a long file has shown, and a short one may not. These are set by backfold, and never by a study.
    known_text: SkipJsonSchema[tuple[str, ...] | None] = None
    """The columns that hold text."""
    known_order: SkipJsonSchema[str | None] = None
    """The format of the dates, whose order of day, month and year decides where several fit."""
    known_header: SkipJsonSchema[tuple[str, tuple[tuple[str, ...], ...]] | None] = None
    """The separator, and the header's rows."""
    known_value_column: SkipJsonSchema[int | None] = None
    """The position of a column that holds a value in a row, and none in a title, header or footer."""

    @property
    def skips_lines(self) -> bool:
        return bool(self.skip_rows or self.header_rows or self.skip_footer)

    @field_validator("strip", "missing", "text", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str | int | float) else given

    @field_validator("separator", mode="before")
    @classmethod
    def _one_ascii_character(cls, given: Any) -> Any:
        given = "\t" if given in ("\\t", "tab") else given
        if isinstance(given, str) and (not given.isascii() or given in '"\r\n'):
            raise ValueError("give one ASCII character other than a quote or a line break.")
        return given

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.date_format and self.time_unit:
            raise ValueError("give `date_format` or `time_unit`, not both.")
        if self.week_start and len(self.date_parts or ()) != 2:
            raise ValueError("`week_start` needs `date_parts` with the columns of the year and the week.")
        if self.names and self.header_rows:
            raise ValueError("`names` is for a file with no header. Pass over a header with `skip_rows`.")
        if self.thousands == (self.decimal or "."):
            raise ValueError("`thousands` and `decimal` must differ. Give both.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not an encoding, as cp1252 and utf-16 are.") from None
        try:
            ZoneInfo(self.timezone or "UTC")
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{self.timezone!r} is not a time zone, as America/New_York is.") from None
        return self
