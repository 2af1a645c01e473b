"""The `schedule` section."""

from pydantic import Field

from backfold.study.base import Section


class Schedule(Section):
    """What a scheduled run does once it is saved. Other runs ignore it."""

    predict: bool = False
    """Score the newest rows with the latest model whose verdict was `skill`, and track those forecasts."""
    keep: int | None = Field(None, ge=1, strict=True)
    """How many of the study's run folders to keep, beside those in use. Default: all."""
