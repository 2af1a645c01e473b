"""The report's first screen."""

import re
from collections import defaultdict
from xml.etree import ElementTree

from checker import brief, reasons, staleness
from checker.comparison import missing
from checker.kinds import (
    is_traded,
)
from checker.reasons import p, shown_sign
from checker.shown import Significant, check_text

TITLES = {
    "skill": "The model shows skill",
    "no_evidence": "No evidence of skill",
    "leak_suspected": "A leak is suspected",
}
SCORES = {
    "Honest score": "headline",
    "Walk-forward": "walk_forward",
    "Sealed period": "sealed",
    "Best candidate": "winner",
    "Shuffled k-fold": "shuffled",
}


def check(run, compare):
    html = (run.folder / "report.html").read_text("utf-8")
    header = ElementTree.fromstring(re.search(r'<header class="answer".*?</header>', html, re.S)[0])
    figures = defaultdict(lambda: None, compare.recomputed, selectable=run.selectable)
    if not re.fullmatch(title := _title(run, figures), _text(header.find("h1"))):
        compare.fail("report.html title", _text(header.find("h1")), title)
    if run.evidence("headline"):
        reasons.check_beaten(run, compare)
    shown = [_text(item) for item in header.iterfind(".//ul[@class='reasons']/li")]
    leaks = sum(finding["severity"] == "leak" for finding in run.summary["audit"])
    # Beyond three leaks, two are shown, and one sentence counts the rest.
    compare.value(
        "report.html, count of reasons", len(shown), len(run.summary["reasons"]) - max(0, leaks - 3)
    )
    quoted = reasons.phrases(run, figures) | {"has # more such findings": [leaks - 2]}
    for where, texts in (("summary.json reasons", run.summary["reasons"]), ("report.html reasons", shown)):
        for text in texts:
            check_text(compare, where, text, quoted)
    brief.check(
        run, compare, figures, [_text(line) for line in header.iterfind("div[@class='brief']/p/span")]
    )
    _scores(compare, header, figures, shown_sign(run.metric))
    for kind, phrases in _sentences(run, figures).items():
        check_text(compare, f"report.html {kind}", _text(header.find(f".//p[@class='{kind}']")), phrases)
    for note in map(_text, header.iterfind("ul[@class='notes']/li")):
        if "had no score" in note:
            counts = figures["headline.unscored_periods"], figures["headline.periods"]
            check_text(compare, "report.html notes", note, {"# of # periods?": counts})
    flags = _flags(run, figures)
    for flag in header.iterfind("dl/div"):
        label, state, detail = (_text(flag.find(part)) for part in ("dt", "dd/b", "dd/small"))
        # The selected candidate's name and the audit's features are no figures.
        text = detail if label == "Selected" else state if detail.startswith("In ") else f"{state}; {detail}"
        check_text(compare, f"report.html flag {label}", text, flags.get(label, {}))


def _title(run, figures):
    """As a pattern."""
    verdict, key, lead = figures["verdict"], figures["baseline.key"], figures["baseline.lead"]
    if verdict == "leak_suspected" or missing(lead):
        return TITLES[verdict]
    reservation = ""
    if verdict == "skill" and figures["decay_test.alarm"]:
        reservation = ", but it has faded"
    elif verdict == "skill" and brief.lead_interval(figures)[0] <= 0:
        reservation = ", but the gain is uncertain"
    listed = [
        [figures[f"baselines.{number}.{name}"] for name in ("key", "lead", "p_value")]
        for number in range(len(run.summary["baselines"]))
    ]
    unbeaten = [one[:2] for one in listed if not missing(one[1]) and one[2] >= 0.05]
    key, lead = unbeaten[0] if unbeaten else (key, lead)
    rival = run.standing().label(key)
    if unbeaten and key != "constant":
        return f"{'Not clearly' if lead > 0 else 'No'} better than {rival}"
    rival = "not trading" if key == "constant" and is_traded(run.metric) else rival
    return f"{TITLES[verdict]} against {rival}{reservation}"


def _text(element):
    return "" if element is None else "".join(element.itertext()).strip()


def _scores(compare, header, figures, sign):
    rows = {_text(row.find("span/b")): row for row in header.iterfind(".//span[@role='rowheader']/..")}
    due = [label for label, key in SCORES.items() if f"{key}.value" in figures]
    if figures["headline.method"] == "single" or figures["selectable"] == 1:
        due.remove("Best candidate")
    compare.column("report.html scores", rows, due)
    sealed = "Skill" if (figures["sealed.p_value"] or 0) < 0.05 else "No clear skill"
    meanings = {
        r"from @, where the honest score is #": lambda: [
            sign * figures["walk_forward.headline_on_same_rows"]
        ],
        rf"from @\. {sealed} against .* \(p = #\)": [p(figures["sealed.p_value"])],
        "Sharpe ratio of #": [figures["shuffled.sharpe"]],
    }
    for label in rows.keys() & SCORES.keys():
        meaning, cell = rows[label].find("span/small"), rows[label].find("span[@role='cell']")
        where, (value, *ends) = (
            f"report.html {label}",
            (figures[f"{SCORES[label]}.{k}"] for k in ("value", "low", "high")),
        )
        value, *ends = (None if one is None else sign * one for one in (value, *ends[::sign]))
        check_text(compare, where, _text(cell.find("b")), {"^#$": [value]})
        check_text(compare, where, _text(cell.find("small")) or "n/a to n/a", {"^# to #$": ends})
        check_text(compare, where, _text(meaning), meanings)


def _sentences(run, figures):
    name, baseline = brief.baseline(run, figures)
    reading = {
        rf"{name}, scores (0|0\.5)\.(?!\d)": [Significant(baseline, 9)],
        f"{name}, scores #": [baseline],
    }
    return {
        "scope": {
            "# labelled rows?(?: of # entities)?": [
                figures["data.labelled"],
                run.summary["data"]["entities"],
            ],
            r"from (?:time )?@ to @\. ": (),
            "# splits?(?:, # paths)?, # candidate": [
                figures[key] for key in ("splits", "paths", "selectable")
            ],
        },
        "reading": reading,
    }


def _flags(run, figures):
    summary, history = run.summary, run.summary.get("history", {})
    severities = [finding["severity"] for finding in summary["audit"]]
    ties = sum(key.startswith("ties.") for key in figures)
    return {
        "Selected": {
            "best of #(?:, but not clearly better than # other)?": [figures["selectable"], ties],
            "race dropped #": [figures["race.left"] or summary.get("race", {}).get("left")],
        },
        "Decay": {"p = #": [p(figures["decay_test.p_value"])]},
        "Retraining": staleness.phrases(figures),
        "Leak audit": {
            "# suspected": [severities.count("leak")],
            "# warning": [severities.count("warning")],
            "# lesser finding": [severities.count("note")],
            "# feature": [len(summary["data"]["features"])],
        },
        "Trading": {
            "Sharpe #": [figures["trading.headline.value"]],
            "mean of # paths": [figures["paths"]],
            "# bp a year": [Significant(figures["trading.borrow_bps"], 6)],
            "costs of #(?: bp)?": [Significant(figures["trading.cost_bps"], 6)],
            "95% interval # to #": [figures["trading.headline.low"], figures["trading.headline.high"]],
            r"A bp is 0\.01%": (),
        },
        "Sealed period": {
            "Opened #": [history.get("sealed_looks")],
            "Seen by #": [history.get("unsealed_looks")],
            "from @": (),
        },
        "Failed fits": {"# of #": [figures["fits.failed"], figures["fits.requested"]]},
        "Looks at this data": {"# runs; # candidate": [history.get("looks"), figures["trials"]]},
    }
