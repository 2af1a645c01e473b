"""Sorting, cutting and packing arrays of positions and codes."""

import numpy as np


def distinct(ordered: np.ndarray) -> np.ndarray:
    """The distinct values of a sorted array: the array itself, if none repeats."""
    return ordered[run_starts(ordered)] if (ordered[1:] == ordered[:-1]).any() else ordered


def run_starts(ordered: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]][: len(ordered)])


def evenly_spaced(starts: np.ndarray, count: int) -> np.ndarray:
    """Those of the runs' starts that begin `count` groups of about equally many runs."""
    return starts[np.arange(count) * len(starts) // count]


def as_slice(ascending: np.ndarray) -> np.ndarray | slice:
    """Where the positions lie together, a slice saves copies."""
    together = len(ascending) and ascending[-1] - ascending[0] + 1 == len(ascending)
    return slice(ascending[0], ascending[-1] + 1) if together else ascending


def stable_order(codes: np.ndarray) -> np.ndarray:
    """Sorts codes, such as entities', and keeps equal ones in order. Narrow integers take linear time."""
    return np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")


def narrow(numbers: np.ndarray) -> np.ndarray:
    """Positions or steps, in half the memory if they fit."""
    fits = not len(numbers) or numbers.max() < 2**30
    return numbers.astype(np.int32, copy=False) if fits else numbers


def count_within(sizes: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... through each of the consecutive groups of these sizes."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
