"""The `data.label` section."""

from backfold.study.base import Section


class Label(Section):
    """A target that backfold computes, with each row's label end."""

    column: str
