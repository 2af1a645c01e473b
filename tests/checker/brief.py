"""The numbers in the first lines of the report."""

import re

from checker.comparison import missing
from checker.kinds import is_traded, quantile_of
from checker.reasons import p, shown_sign
from checker.shown import Significant, check_text

_LABELS = ("What is predicted", "How well", "How sure", "What to do next")


def baseline(run, figures):
    """The strongest one's name as a pattern, and its score as it is shown."""
    name, value = "(?:the best constant forecast|a forecast with no skill)", figures["headline.baseline"]
    if _is_naive(figures):
        name, value = run.standing().label(figures["baseline.key"]), figures["baseline.value"]
    elif is_traded(run.metric):
        name = "not trading"
    return name, None if missing(value) else shown_sign(run.metric) * value


def check(run, compare, figures, lines):
    compare.value("report.html, count of first lines", len(lines), len(_LABELS))
    names = {baseline(run, figures)[0]: (), rf"\(quantile {quantile_of(run.metric)}\)": ()}
    every = (
        _prediction(run),
        _performance(run, figures),
        _certainty(run, figures),
        {run.standing().label(key): () for key in run.standing().counted} if run.evidence("headline") else {},
    )
    for label, text, phrases in zip(_LABELS, lines, every, strict=False):
        check_text(compare, f"report.html {label}", re.sub("“.*?”", "", text), phrases | names)


def _is_naive(figures):
    return figures["baseline.key"] not in (None, "constant")


def _prediction(run):
    data = run.summary["study"]["data"]
    threshold, horizon = (data.get("label") or {}).get("threshold", 0), str(data.get("horizon"))
    return {
        r"\(# in all\)": [run.summary["data"]["entities"]],
        "from (?:time )?@ to @[.,]": (),
        r"usually \S+ \w+ apart": (),
        "more than #": [Significant(threshold, 6)],
        "exceeds #": [Significant(threshold, 6)],
        "# time steps?": lambda: [int(horizon)],
        "# (?:minute|hour|day|week|month|year)s?": lambda: [float(re.match(r"[\d.]+", horizon)[0])],
        horizon: (),
    }


def _performance(run, figures):
    sign, (name, other) = shown_sign(run.metric), baseline(run, figures)
    own = figures["baseline.score" if _is_naive(figures) else "headline.value"]
    return {
        "the model's .*? is #": lambda: [sign * figures["headline.value"]],
        "On the # rows that the baseline also forecasts, it is #": lambda: [
            figures["baseline.rows"],
            sign * own,
        ],
        f"against # for {name}": [other],
        ": (?:almost )?# less error": lambda: [1 - sign * own / other],
        ": # more error": lambda: [sign * own / other - 1],
        r"risk\) is #": [figures["trading.headline.value"]],
        # A metric's name may hold numbers.
        r"\(season \d+\)": (),
        r"\(.*?\)": (),
    }


def _certainty(run, figures):
    chance = figures["p_value"]
    phrases = {
        "this good is under 1%" if chance < 0.01 else "this good is #": () if chance < 0.01 else [chance],
        "p = # over all tests": [p(chance)],
        r"skill needs less than 0\.05": (),
        r"\(95% interval\)": (),
        "# of # periods?": [figures["headline.unscored_periods"], figures["headline.periods"]],
    }
    low, high, in_percent = lead_interval(figures)
    if missing(low):
        sign = shown_sign(run.metric)
        ends = [figures["headline.low"], figures["headline.high"]][::sign]
        return phrases | {"Its true .* likely to be # to #": lambda: [sign * end for end in ends]}
    better, worse = ("lower", "higher") if in_percent else ("better", "worse")
    skill = figures["verdict"] == "skill"
    if low > 0:
        opening = "Its" if skill else "Taken alone, its"
        return phrases | {f"{opening} true .* likely to be # to # {better}": [low, high]}
    opening = f"{'the gain is uncertain: its' if skill else 'Its'} true .* likely to be"
    if high < 0:
        return phrases | {f"{opening} # to # {worse}": [-high, -low]}
    return phrases | {f"{opening} # {worse} to # {better}": [-low, high]}


def lead_interval(figures):
    """Its ends, and whether they are shares of the baseline's loss."""
    if not _is_naive(figures):
        return figures["headline.gain_low"], figures["headline.gain_high"], False
    if missing(figures["baseline.ratio_high"]):
        return figures["baseline.low"], figures["baseline.high"], False
    return 1 - figures["baseline.ratio_high"], 1 - figures["baseline.ratio_low"], True
