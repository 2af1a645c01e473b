"""The numbers that the verdict's reasons quote."""

import re

import numpy as np

from checker.shown import Significant
from checker.verdict import second_test


def p(value):
    return Significant(value, 2)


def phrases(run, figures):
    headline = run.evidence("headline")
    known = {
        # The audit's findings and the features' names are about the input, which the folder does not hold.
        **{re.escape(finding["text"]).replace(r"\#", "."): () for finding in run.summary["audit"]},
        r"^.*?(?: \(and # more\))? drifts slowly": [len(run.summary["persistent_features"]) - 1],
        r"(?:shows? skill|skill holds|does not hold) \(p = #\)": lambda: [p(second_test(run))],
        r"# candidates were tried .* in # runs?, .* about # independent tests?\. .* \(p = #\)": lambda: [
            figures["trials"],
            figures["multiple_testing.earlier_runs"] + 1,
            figures["multiple_testing.effective_candidates"] + figures["multiple_testing.effective_earlier"],
            p(figures["multiple_testing.p_value"]),
        ],
        r"moved in time, p = #": lambda: [p(figures["permutation.p_value"])],
        r"losing (?:all|#) of its earlier lead \(p = #\)": lambda: [
            figures["decay_test.lost"],
            p(figures["decay_test.p_value"]),
        ],
        r"the Sharpe ratio is #, which .* above 0 .* \(p = #\)": lambda: _traded(run),
    }
    if headline is None:
        return known
    return known | {
        r"Out of sample, .* is #, against #": [
            Significant(one.value, 3) for one in (headline.score, headline.baseline)
        ],
        r"correlation with the outcomes is #": [Significant(np.tanh(headline.test.value), 2)],
        r"explain \(p = #\)": [p(headline.test.p_value)],
        r"the best scores #": [Significant(headline.constant.value, 3)],
        r"could be chance \(p = #\)": lambda: [p(headline.hedged.p_value)],
        r"its 95% interval": (),
        r"a true \w+ of # with 80% power": [Significant(headline.detectable, 2)],
    }


def _traded(run):
    traded = run.evidence("headline", "net_sharpe")
    return traded.score.value, p(traded.p_value(widened=2 if run.summary["persistent_features"] else 1))
