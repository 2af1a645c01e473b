"""The `data.read` section."""

from backfold.study.base import Section


class ReadOptions(Section):
    """How to read a file whose layout cannot be told from its contents."""
