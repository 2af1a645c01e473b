"""Metrics as users write them. The checker is told of each."""

import numpy as np

from checker.kinds import FUNCTIONS


def shortage(y_true, y_pred, sample_weight=None):
    """A mean, in which a unit too few costs four times a unit too many."""
    return np.average(np.maximum(4 * (y_true - y_pred), y_pred - y_true), weights=sample_weight)


def weighed_misses(y_true, y_pred, x1, sample_weight=1):
    """A total that reads a column, for values or classes."""
    misses = np.abs(y_true - y_pred) if y_pred.dtype.kind == "f" else y_true != y_pred
    return np.sum(misses * np.abs(x1) * sample_weight)


def root_error(y_true, y_pred, sample_weight=None):
    """Neither a mean nor a total. It writes into its input."""
    y_pred -= y_true
    return np.sqrt(np.average(y_pred**2, weights=sample_weight))


def utility(returns):
    return returns.mean() - 2 * returns.var()


def profit(returns):
    return returns.sum()


def fraud_cost(y_true, y_pred, amount):
    """A review costs 5, and is made where it is expected to save more."""
    reviewed = y_pred * amount > 5
    return 5 * reviewed.sum() + amount[(y_true == "fraud") & ~reviewed].sum()


FUNCTIONS.update(
    {one.__name__: one for one in (shortage, weighed_misses, root_error, utility, profit, fraud_cost)}
)
