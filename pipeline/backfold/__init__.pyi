"""The public names. Editors read this file, and so does `__init__.py`."""

from backfold.api.audit import audit_splitter as audit_splitter
from backfold.api.backtesting import backtest as backtest
from backfold.api.diffing import Diff as Diff
from backfold.api.diffing import diff as diff
from backfold.api.result import Result as Result
from backfold.api.splitters import *  # noqa: F403
from backfold.api.splitters import out_of_fold_predict as out_of_fold_predict
from backfold.api.study import Study as Study
from backfold.api.tracking import Tracking as Tracking
from backfold.api.tracking import track as track
from backfold.data.labels.functions import direction as direction
from backfold.data.labels.functions import event_within as event_within
from backfold.data.labels.functions import forward_return as forward_return
from backfold.data.labels.functions import forward_value as forward_value
from backfold.data.labels.functions import triple_barrier as triple_barrier
from backfold.data.synthetic import make_classification as make_classification
from backfold.data.synthetic import make_regression as make_regression
from backfold.errors import BackfoldError as BackfoldError
from backfold.errors import InputError as InputError
from backfold.fitting.ensemble import TemporalEnsemble as TemporalEnsemble
from backfold.scaffold.advice import advise_embargo as advise_embargo
from backfold.scaffold.advice import advise_scheme as advise_scheme
from backfold.splits.combinations import choose_groups as choose_groups
from backfold.stats.overfitting import overfitting_probability as overfitting_probability
from backfold.stats.sharpe import TrackRecord as TrackRecord
from backfold.stats.sharpe import minimum_backtest_years as minimum_backtest_years

__version__: str
