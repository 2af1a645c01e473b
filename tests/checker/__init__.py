"""Recomputes a run's figures from its folder. It shares no code with backfold, and never imports it."""

import warnings

import numpy as np
from sklearn import config_context

from checker import (
    baselines,
    candidates,
    chronology,
    counts,
    decay,
    errors,
    page,
    results,
    segments,
    staleness,
    trading,
    verdict,
)
from checker.comparison import Comparison
from checker.run import Run

# The page comes last, since it is held against what the others recomputed.
PARTS = (
    *(counts, candidates, results, baselines, chronology, decay),
    *(staleness, trading, segments, errors, verdict, page),
)


def check(folder):
    """The disagreements between what a run says and what its tables give."""
    run = Run(folder)
    compare = Comparison(run.summary)
    with warnings.catch_warnings(), np.errstate(all="ignore"), config_context(skip_parameter_validation=True):
        warnings.simplefilter("ignore")
        for part in PARTS:
            part.check(run, compare)
    return compare.disagreements + compare.unchecked()
