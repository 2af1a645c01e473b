"""Which baselines a run has, which of them count, and which is the strongest."""

import re
from functools import cached_property

import numpy as np

from checker.kinds import (
    is_traded,
)

_OF_PAST_LABELS = ("last_value", "moving_average", "seasonal")


def _side(rule):
    """The one side that a position rule holds, 0 for both alike, or else what shows its usual side."""
    if isinstance(rule, dict):
        return bool(rule.get("top")) - bool(rule.get("bottom"))
    return {"long_short": 0, "long_only": 1, "sign": "signals", "proportional": "signals"}.get(
        rule, "exposure"
    )


class Standing:
    """The headline's, by one metric."""

    def __init__(self, run, metric):
        self.run, self.metric, self.evidence = run, metric, run.evidence("headline", metric)
        self.selects = metric == run.metric
        self.listed = run.summary["study"].get("baselines", ["auto"]) if self.selects else []

    @cached_property
    def keys(self):
        """Those that left a table, less the constant."""
        ending = "returns" if is_traded(self.metric) else "predictions"
        found = (re.fullmatch(rf"baseline_(.+)_{ending}", name) for name in self.run.summary["tables"])
        # The Sharpe ratio that stands beside another first metric is held against constant positions alone.
        return [
            one[1] for one in found if one and (self.selects or one[1].startswith(("always_", "every_bet")))
        ]

    @cached_property
    def named(self):
        """The names of those that the study lists, by their keys."""
        return {self._key(one): next(iter(one)) if isinstance(one, dict) else one for one in self.listed}

    def _key(self, listed):
        candidates = self.run.tables["candidates"]
        if isinstance(listed, dict):
            ((name, setting),) = listed.items()
            return name if listed == {"moving_average": 28} else f"{name}_{setting}".replace(" ", "")
        if listed == "seasonal":
            usual = (f"seasonal_{season}" for season in ("1D", "1W", "52W", "1Y"))
            return next((key for key in usual if key in self.keys), listed)
        own = candidates[(candidates["model"] == listed) & (candidates["failed"] == 0)]
        return f"candidate_{own['mean'].round(12).fillna(-np.inf).idxmax()}" if len(own) else listed

    @property
    def due(self):
        """Those that must be there. The seasons of `auto` follow from times that the folder may lack."""
        due = set(self.named) - {"auto", "constant"}
        if "auto" in self.listed:
            due |= {"last_value", "moving_average"}
            due |= (
                {"entity_mean"}
                if self.run.summary["data"]["entities"] > 1 and not self.run.by_entity
                else set()
            )
        if is_traded(self.metric):
            lean = sum(np.sign(rows.signal).sum() for rows in self.evidence.paths)
            if (unlabelled := self.run.tables.get("headline_unlabelled_predictions")) is not None:
                lean += np.sign(unlabelled.get("signal", unlabelled["prediction"])).sum()
            used = self.run.traded_by(self.run.predictions("headline"))
            sides = {_side(rules["position"]) for rules in used} - {0}
            if len(sides) > 1 or sides == {"exposure"}:
                lean = self.run.tables["headline_returns"].query("path == 0")["net_exposure"].sum()
            elif sides != {"signals"}:
                lean = next(iter(sides), None)
            if used[0].get("side"):
                due.add("every_bet")
            elif lean is not None:
                due.add("always_long" if lean >= 0 else "always_short")
        return due

    def name(self, key):
        return self.named.get(key) or next(filter(key.startswith, _OF_PAST_LABELS), key)

    @cached_property
    def why_not(self):
        """By key; None for one that counts."""
        return {key: self._why_not(key) for key in self.keys}

    def _why_not(self, key):
        if key in self.named:
            return None
        if key.startswith(_OF_PAST_LABELS) and not self._has_past_labels:
            return "not_at_hand"
        return None if self.lead(key).is_strong else "weak"

    @cached_property
    def _has_past_labels(self):
        """Whether a feature repeats a label is a fact of the input, so the run's word is taken for that."""
        rows = self.run.predictions("selected")
        said = [one.get("why_not") for one in self.run.summary["baselines"]]
        return (rows["label_end"] > rows["time"]).any() or "not_at_hand" not in said

    def lead(self, key):
        return self.run.lead("headline", key, self.metric)

    @cached_property
    def counted(self):
        return [key for key, reason in self.why_not.items() if reason is None]

    @cached_property
    def leads(self):
        """By key, with the constant's."""
        return {key: self.lead(key).lead for key in self.counted} | {"constant": self.evidence.lead}

    @cached_property
    def strongest(self):
        """Among leads that differ by rounding alone, the run's choice stands."""
        defined = {key: lead.value for key, lead in self.leads.items() if np.isfinite(lead.value)}
        said = self.run.summary["baseline"]["key"]
        least = min(defined, key=defined.get, default="constant")
        return said if said in defined and np.isclose(defined[said], defined[least], 1e-9, 1e-12) else least

    def label(self, key):
        """As a pattern."""
        if key.startswith("candidate_"):
            return re.escape(f"the baseline {self.name(key)}")
        name = self.name(key)
        setting = key.removeprefix(name).lstrip("_")
        if name == "moving_average":
            return f"the moving average of {int(setting or 28):,} values"
        if name == "seasonal":
            return _SEASONS.get(
                "1W" if setting == "7D" else setting,
                f"the value a season of {setting}{' steps' * setting.isdigit()} earlier",
            )
        return _LABELS[name]


_LABELS = {
    "constant": "a constant forecast",
    "entity_mean": "each entity's mean",
    "last_value": "the last value",
    "always_long": "being always long",
    "always_short": "being always short",
    "every_bet": "taking every bet",
}
_SEASONS = {
    "1D": "(?:the same time yesterday|the day before|the last value at that time of day)",
    "1W": "(?:the same (?:time|day) last week|the last value at that time of week)",
    "52W": "(?:the same time last year|the last value at that time of year)",
    "1Y": "the same time last year",
}
