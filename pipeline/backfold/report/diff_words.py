"""What the difference of two runs says, in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from backfold.metrics.registry import is_built_in, metrics_named
from backfold.report import wording as say
from backfold.report.scores import ScoreRow
from backfold.report.shown_metric import ShownMetric
from backfold.stats.diff.pairing import Pairing
from backfold.stats.diff.reading import ComparedRun
from backfold.store.diff_summary import ComparedFacts, DiffSummary

_TITLES = {
    "a_better": "A is better than B",
    "b_better": "B is better than A",
    "no_evidence": "No clear difference",
    "identical": "The runs score the same",
    "leak_suspected": "A leak is suspected",
}


@dataclass(frozen=True)
class DiffStory:
    facts: DiffSummary

    @property
    def runs(self) -> dict[str, ComparedFacts]:
        return {"A": self.facts.a, "B": self.facts.b}

    @property
    def title(self) -> str:
        return _TITLES[self.facts.verdict]

    @property
    def tone(self) -> str:
        return "bad" if self.facts.verdict == "leak_suspected" else "neutral"

    @property
    def shown(self) -> ShownMetric:
        return ShownMetric(self.facts.metric)

    @property
    def metric(self) -> str:
        return self.shown.label

    @property
    def scope(self) -> str:
        facts = self.facts
        traded = any(metric.needs_trading for metric in metrics_named(facts.metric))
        shared = say.counted(facts.rows, "time step" if traded else "row")
        a, b = facts.a.predicted, facts.b.predicted
        what = f"Both predict {a}. " if a == b else f"Run A predicts {a}. Run B predicts {b}. "
        compared = f"the {shared} that both tested, {say.extent(facts.start, facts.end)}"
        return f"{what * bool(a and b)}The runs are compared on {compared}."

    @property
    def next_step(self) -> str:
        verdict = self.facts.verdict
        if verdict == "leak_suspected":
            return "Fix the leak, run that study again, and compare once more."
        if verdict not in ("a_better", "b_better"):
            return "This comparison favours neither run. Keep the one in use, or the simpler one."
        better = verdict[0].upper()
        if self.runs[better].verdict != "skill":
            return f"Do not rely on run {better} for this alone: it has yet to beat its own baseline."
        return f"Prefer run {better}. Its own report says what to do before you rely on it."

    @cached_property
    def places(self) -> int | None:
        return say.places_for(self.facts.difference)

    @property
    def difference(self) -> ScoreRow:
        label = "A minus B" if self.shown.is_error else "B minus A"
        return ScoreRow(label, "Above 0, B is better", self.facts.difference, places=self.places)

    def score(self, run: ComparedFacts) -> str:
        return say.number(self.shown.values(run.score), self.places)

    def name(self, run: ComparedFacts) -> str:
        return say.clipped(run.folder or run.name, 60)

    def subject(self, run: ComparedFacts) -> str:
        model = say.clipped(say.candidate_name(run.model, run.params), 120)
        chosen = f", the best of {run.candidates:,}" * (run.candidates > 1)
        return f"{model}{chosen}; {say.scheme_title(run.scheme)}"

    @property
    def reasons(self) -> list[str]:
        leaking = [label for label, run in self.runs.items() if run.verdict == "leak_suspected"]
        leaks = [
            f"The audit suspects a leak in {label}, so its score cannot be trusted. Its report says where."
            for label in leaking
        ]
        biased = [
            f"Run {label} saved only its selected candidate's predictions, which were chosen on these rows, "
            f"so the comparison flatters {label}. Run its study again for a fair one."
            for label, run in self.runs.items()
            if run.selection_biased
        ]
        return [*leaks, *self._finding(), *biased]

    def _finding(self) -> Iterator[str]:
        found = self.facts.difference
        if found.value is None:
            lacking = " and ".join(label for label, run in self.runs.items() if run.score is None)
            yield f"The {self.metric} of {lacking} is undefined on these rows. Try another metric."
            return
        if found.value == 0 == found.low == found.high:
            yield f"Their {self.metric} is the same on these rows, in every period."
            return
        ahead, behind = "BA" if found.value > 0 else "AB"
        size, better = say.signed(abs(found.value), self.places), "lower" if self.shown.is_error else "higher"
        lead = f"{ahead}'s {self.metric} is {size} {better} than {behind}'s"
        lead = lead if found.value else f"Their {self.metric} is the same"
        if found.low is None or found.high is None:
            yield f"{lead}, but the runs share too little data to tell that from chance."
        elif found.low <= 0 <= found.high:
            yield f"{lead}, which chance could explain ({say.p_text(found.p_value)})."
            most_a, most_b = (say.signed(abs(end), self.places) for end in (found.low, found.high))
            yield f"They may still differ: A could be better by up to {most_a}, or B by up to {most_b}."
        else:
            yield f"{lead}, which is more than chance explains ({say.p_text(found.p_value)})."
            if self.runs[ahead].verdict == "no_evidence":
                yield f"Better need not mean good: {ahead}'s own run found no evidence of skill."


def diff_notes(a: ComparedRun, b: ComparedRun, pairing: Pairing, named: bool) -> Iterator[str]:
    """What else differs between the runs, and how the comparison dealt with it."""
    metric, shared = pairing.paired.metric, len(pairing.times)
    for run, rows in zip((a, b), pairing.own_rows, strict=True):
        if not named and (own := run.facts.metric) != metric.name:
            why = (
                ""
                if is_built_in(own)
                else ", its study's own metric, whose code a run's folder does not hold"
            )
            yield (
                f"Run {run.label} was scored by {ShownMetric(own).label}{why}. "
                f"This comparison is by {ShownMetric(metric.name).label}; you can name another metric."
            )
        if rows > shared:
            unit = "time steps" if metric.needs_trading else "rows"
            yield f"Run {run.label} tested {rows:,} {unit}, so its score here can differ from its report's."
    if a.two_sided != b.two_sided and (later := a if a.two_sided else b).learns():
        yield (
            f"Only {later.label} was also trained on rows later than those it predicts, which can favour it. "
            "To compare the models alone, run both under one scheme."
        )
    if pairing.by_wall_clock:
        yield "Only one run's times have a zone, so they were matched by local time."
    yield from _trading_notes(a, b, pairing) if metric.needs_trading else _row_notes(a, b, pairing)


def _row_notes(a: ComparedRun, b: ComparedRun, pairing: Pairing) -> Iterator[str]:
    if pairing.left_out:
        yield f"The runs disagree on the targets of {say.counted(pairing.left_out, 'row')}, left out here."
    if bool(a.facts.data.entities) != bool(b.facts.data.entities):
        yield "Only one run has entities, so rows were matched by time and target."
    if pairing.rescaled:
        yield "The runs trained on different rows, so both take the average of the scales that were saved."
    if pairing.weights == "dropped":
        yield "The runs weigh their rows differently, so both are scored without weights here."
    if pairing.weights == "averaged":
        yield "The runs' uniqueness weights differ, so both are scored with the average of the two."


def _trading_notes(a: ComparedRun, b: ComparedRun, pairing: Pairing) -> Iterator[str]:
    first, second = (run.facts.study["trading"] for run in (a, b))
    varied = [key for run in (a, b) if run.facts.trading for key in run.facts.trading.varied]
    if varied:
        yield f"A search chose the trading rules {', '.join(dict.fromkeys(varied))}, so they may differ."
    if keys := [key for key in first | second if first.get(key) != second.get(key) and key not in varied]:
        yield f"The runs' trading rules differ in {', '.join(keys)}, which is part of the difference."
    if a.facts.data.entities != b.facts.data.entities:
        counts = (max(1, run.facts.data.entities) for run in (a, b))
        yield "The runs trade different numbers of entities: A {:,}, and B {:,}.".format(*counts)
    if pairing.left_out:
        yield f"Only one run has a return at {say.counted(pairing.left_out, 'time step')}, left out here."
    if len(years := {a.periods_per_year, b.periods_per_year}) > 1:
        yield f"The runs count a year differently, so both ratios take it as {min(years):,.6g} time steps."
