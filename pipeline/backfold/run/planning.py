"""From inputs to folds, families of candidates, and keys."""

from dataclasses import replace

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.fitting.fast_paths.precomputed import Precomputed
from backfold.fitting.jobs import Context
from backfold.fitting.planner import plan_families
from backfold.metrics.planning import make_scorer
from backfold.metrics.traders import make_traders
from backfold.run.candidate_views import scheme_for
from backfold.run.model_checks import ranker_notes
from backfold.run.unfitted import check_probabilities, prediction_notes, with_predictions
from backfold.splits.cutting import cut
from backfold.splits.folds import Folds
from backfold.splits.sealed import cut_sealed, seal_start
from backfold.store.digest import digest
from backfold.store.fingerprint import Fingerprints
from backfold.store.keys import Keys
from backfold.sweep.plan import Inputs, Plan, check_size


def make_plan(inputs: Inputs, opening: bool = False) -> Plan:
    """With `opening`, the plan of the one fold that tests the sealed period."""
    study, table = inputs.study, inputs.decisions or inputs.table
    scheme, views = scheme_for(study, inputs.candidates), [one.view for one in inputs.candidates]
    sealed_from = seal_start(inputs.table.timeline, scheme.sealed) if scheme.sealed else None
    closed_from = None if opening else sealed_from
    table = with_predictions(inputs, table if closed_from is None else table.before(closed_from), closed_from)
    notes = prediction_notes(table, inputs.candidates)
    try:
        if opening:
            folds = cut_sealed(scheme, table.timeline, sealed_from, study.seed)
        else:
            folds = cut(scheme, table.timeline, study.seed)
    except InputError as error:
        raise InputError(" ".join([str(error), *notes])) from None
    _check_weighed(table, folds)
    check_size(len(folds) * len(inputs.candidates))
    traders = make_traders(study, table, folds, sealed_from, inputs.candidates)
    scorer, about_metrics = make_scorer(
        study, table, folds, traders, [one for one in inputs.candidates if not one.unfitted]
    )
    check_probabilities(table, inputs.candidates, scorer.metrics)
    notes += ranker_notes(study, inputs.candidates, scorer.metrics)
    if (score_end := scorer.score_end(traders)) is not None:
        folds = replace(folds, score_end=score_end)
    estimators = tuple(
        Precomputed(number) if one.unfitted else one.estimator for number, one in enumerate(inputs.candidates)
    )
    shared = {
        number: one.shares_fit
        for number, one in enumerate(inputs.candidates)
        if one.shares_fit is not None and study.sharing
    }
    families = plan_families(estimators, table, study.sharing, views, shared)
    context = Context(table, estimators, families, scorer, scheme, traders=traders, shared_fits=shared)
    fingerprints = Fingerprints()
    keys = Keys(context.scorers, scheme, fingerprints)
    fit_keys = {
        member: digest(
            fingerprints.of(keys.predictions(member) if member in table.predictions else estimators[member]),
            family.method,
            *views[member].identity(len(table.timeline.steps)),
        )
        for family in families
        for member in family.members
    }
    return Plan(
        inputs=inputs,
        context=context,
        folds=folds,
        metrics=scorer.requested,
        keys=keys,
        candidate_keys=[fit_keys[context.fit_of(number)] for number in range(len(estimators))],
        sealed_from=sealed_from,
        notes=(*notes, *about_metrics),
    )


def _check_weighed(table: Table, folds: Folds) -> None:
    if table.weight is None or table.weight.all():
        return
    for split, fold in enumerate(folds.folds):
        trains = [fold.train, *folds.windows(split).values()]
        if not all(table.weight[train.selector(table.timeline)].any() for train in trains):
            raise InputError(
                f"Every training row of split {split} has a weight of 0. Drop those rows in `prepare`, "
                "or choose a scheme that trains on others."
            )
