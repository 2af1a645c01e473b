"""The numbers that the verdict's reasons quote."""

import re

import numpy as np

from checker.shown import Significant
from checker.verdict import second_test


def p(value):
    return Significant(value, 2)


def shown_sign(metric):
    """An error is saved below 0, and shown above it."""
    return -1 if metric.startswith("neg_") else 1


def _quoted(text):
    """As a pattern. The page sets code in its own type, without backticks."""
    return re.escape(text).replace(r"\#", ".").replace("`", "`?")


def phrases(run, figures):
    headline = run.evidence("headline")
    known = {
        # The audit's findings and the features' names are about the input, which the folder does not hold.
        **{_quoted(finding["text"]): () for finding in run.summary["audit"]},
        r"^.*?(?: \(and # more\))? drifts slowly": [len(run.summary["persistent_features"]) - 1],
        r"(?:shows? skill|skill holds|does not hold) \(p = #\)": lambda: [p(second_test(run))],
        r"# candidates were tried .* in # runs?, .* about # independent tests?\. .* \(p = #\)": lambda: [
            figures["trials"],
            figures["multiple_testing.earlier_runs"] + 1,
            figures["multiple_testing.effective_candidates"] + figures["multiple_testing.effective_earlier"],
            p(figures["multiple_testing.p_value"]),
        ],
        r"Trading costs are #": lambda: [run.summary["trading"]["cost_bps"]],
        r"would vanish at # bp": lambda: [figures["trading.tear_sheet.strategy.break_even_bps"]],
        r"moved in time, p = #": lambda: [p(figures["permutation.p_value"])],
        rf"{_fall(run, figures)} \(p = #\)": lambda: [
            *filter(None, [figures["verdict"] == "skill" and figures["decay_test.lost"]]),
            p(figures["decay_test.p_value"]),
        ],
    }
    if headline is None:
        return known
    standing, sign = run.standing(), shown_sign(run.metric)
    known |= _about_trading(run) | _about_baselines(standing, sign)
    return known | {
        r"Out of sample, .* is #, against # for (?:not trading|a forecast|always pred|the best constant)": [
            sign * one.value for one in (headline.score, headline.baseline)
        ],
        r"correlation with the outcomes is #": [Significant(np.tanh(headline.test.value), 2)],
        r"explain \(p = #\)": [p(headline.test.p_value)],
        r"the best scores #": [sign * headline.constant.value],
        r"could be chance \(p = #\)": lambda: [p(headline.hedged.p_value)],
        r"follow the outcomes \(p = #\)": lambda: [p(headline.correlation.p_value)],
        r"its 95% interval": (),
        r"a real \w+ of less than # could": [Significant(headline.detectable, 2)],
        **{standing.label(key): () for key in standing.counted},
    }


def _fall(run, figures):
    rival = (
        run.standing().label(run.standing().strongest) if run.evidence("headline") else "a constant forecast"
    )
    if figures["verdict"] != "skill":
        return f"losing ground to {rival}"
    if figures["decay_test.lost"]:
        return f"losing (?:all|#) of its earlier lead over {rival}"
    return f"falling behind {rival}"


def _about_trading(run):
    if "trading" not in run.summary or run.metric == "net_sharpe":
        return {}
    traded, leads = run.evidence("headline", "net_sharpe"), run.leads("headline", "net_sharpe")
    p_value = traded.p_value(widened=2 if run.summary["persistent_features"] else 1)
    rivals = "".join(f", and above the # of {run.standing('net_sharpe').label(one.key)}" for one in leads)
    clearly = "is" if p_value < 0.05 else "is not"
    wider = r"\. The 95% interval .* down to 0" * bool(p_value < 0.05 and traded.interval()["low"] <= 0)
    return {
        rf"Sharpe ratio is #, which {clearly} clearly above 0, with and .* moves{rivals} \(p = #\){wider}": [
            traded.score.value,
            *(one.scored.value for one in leads),
            p(p_value),
        ]
    }


def _about_baselines(standing, sign):
    """Only the sentences that the figures call for, so that any other leaves its numbers unexplained."""
    found = {}
    for key in standing.counted:
        lead, label = standing.lead(key), standing.label(key)
        if key != standing.strongest:
            found |= {rf"than {label} \(#\)": [sign * lead.scored.value]} if lead.test.p_value >= 0.05 else {}
            continue
        where, numbers = "Out of sample", [sign * lead.model.score.value, sign * lead.scored.value]
        if lead.model is not lead.whole:
            where, numbers = "On the # test rows that have an earlier label", [lead.rows, *numbers]
        if not lead.lead.value > 0:
            meaning = "the model adds nothing"
        elif lead.hindsight is not None and lead.model.score.value <= lead.hindsight:
            meaning = "a lead that knowing each entity's level would give"
        else:
            meaning = (
                rf"a lead that luck {'does not' if lead.test.p_value < 0.05 else 'could'} explain \(p = #\)"
            )
            numbers.append(p(lead.test.p_value))
        found[f"{where}, .* is #, against # for {label}: {meaning}"] = numbers
    return found


def check_beaten(run, compare):
    """The sentence that lists the other baselines that the model beats."""
    standing = run.standing()
    if not np.isfinite(standing.evidence.lead.value + standing.evidence.lead.error):
        return
    said = next(
        (text for text in run.summary["reasons"] if text.startswith(("It does beat", "It also beats"))), ""
    )
    for key in standing.counted:
        lead = standing.lead(key)
        clear = lead.ratio[1] < 1 if lead.ratio else lead.lead.value > lead.lead.margin
        beaten = key != standing.strongest and lead.test.p_value < 0.05 and clear
        if re.search(standing.label(key), said) and not beaten:
            compare.fail("summary.json reasons", said, f"that {key} is not beaten")
