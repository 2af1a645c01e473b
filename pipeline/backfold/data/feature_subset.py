"""Some of a table's features, read from the table's own matrix."""

from functools import cached_property

import numpy as np

from backfold.data.table import Features, Index

_SLAB_CELLS = 2**16


class FeatureSubset(Features):
    """What `Features.of` gives for these columns alone. Only `numbers` copies every row, once it is read."""

    whole: Features
    columns: np.ndarray
    """Where its numeric features lie in the whole's matrix."""

    def __init__(self, whole: Features, names: tuple[str, ...]) -> None:
        place = {name: position for position, name in enumerate(whole.numeric_names)}
        text = [name for name in names if name not in place]
        # The dataclass is frozen.
        vars(self).update(
            whole=whole,
            columns=np.array([place[name] for name in names if name in place], np.intp),
            dtypes={name: whole.dtypes[name] for name in names},
            others=whole.others[text] if text and whole.others is not None else None,
        )

    @cached_property
    def numbers(self) -> np.ndarray:
        return self.matrix(slice(None))

    @cached_property
    def dtype(self) -> np.dtype:
        single = all(self.dtypes[name] == np.float32 for name in self.numeric_names)
        return np.dtype(np.float32 if single else np.float64)

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def source(self) -> np.ndarray:
        return self.whole.numbers

    def own_columns(self, rows: np.ndarray) -> np.ndarray:
        """Of some rows of `source`."""
        return rows.take(self.columns, axis=1).astype(self.dtype, copy=False)

    def matrix(self, index: Index) -> np.ndarray:
        index = np.arange(*index.indices(len(self.source))) if isinstance(index, slice) else index
        size = max(256, _SLAB_CELLS // max(1, self.whole.width))
        rows = np.empty((len(index), self.width), self.dtype)
        for start in range(0, len(index), size):
            rows[start : start + size] = self.own_columns(self.whole.matrix(index[start : start + size]))
        return rows
