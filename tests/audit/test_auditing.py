import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import backfold
from backfold.audit.auditing import audit
from backfold.checks import check_named
from backfold.errors import BackfoldError
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.splits import cutting
from backfold.splits.overlap import OverlapCheck
from backfold.splits.rows import Rows
from backfold.study.spec import StudySpec

ROWS = 1200


def planned(frame, model=None, split=None, checks=(), **data):
    classes = frame["y"].dtype.kind != "f"
    study = {
        "data": {"time": "t", "target": "y"} | ({} if "label_end" in data else {"horizon": 0}) | data,
        "models": {
            "m": {"estimator": model or (DecisionTreeClassifier if classes else DecisionTreeRegressor)()}
        },
        "split": split or {},
        "checks": checks,
    }
    return make_plan(load_inputs(StudySpec.checked(study), frame))


def found(frame, kind=None, **keys):
    return [one for one in audit(planned(frame, **keys)) if kind in (None, one.kind)]


def leaks(frame, **keys):
    return sorted(name for one in found(frame, **keys) if one.severity == "leak" for name in one.features)


def noise(seed, rows=ROWS):
    return np.random.default_rng(seed).normal(size=rows)


def persistent(seed, rho):
    return lfilter([1], [1, -rho], noise(seed))


def summed(steps, seed=9):
    return np.convolve(noise(seed, ROWS + steps - 1), np.ones(steps), "valid")


def table(y, **features):
    return pd.DataFrame(
        {"t": np.arange(len(y)), "y": y, "u": noise(98, len(y)), "v": noise(99, len(y)), **features}
    )


def lagged(values, lag=1):
    return pd.Series(values).shift(lag)


Y, A, B = noise(0), noise(1), noise(2)
LEVEL = 100 + Y.cumsum()
PRICE = 50 * np.exp(0.03 * A.cumsum())
SMOOTH = lfilter([1], [1, -0.995], LEVEL - 100)
RUNS = (persistent(3, 0.995) > 0).astype(int)


@pytest.mark.parametrize(
    ("frame", "names"),
    [
        (table(Y, x=Y), ["x"]),
        (table(Y, x=-np.exp(3 * Y)), ["x"]),
        (table(Y, x=Y + 0.05 * A), ["x"]),
        (table(Y, x=np.where(A > 0.5, Y, np.nan)), ["x"]),
        (table(Y, x=1e9 + Y, z=1e-9 * Y), ["x", "z"]),
        (table(LEVEL, x=LEVEL + 0.05 * A, last=lagged(LEVEL)), ["x"]),
        (table(summed(20), x=summed(20) + 0.2 * A), ["x"]),
        (table(A + 5 * B, a=A, b=B, near=B + 0.3 * Y), ["a", "b"]),
        (table(A + B, a=np.where(Y > 1, np.nan, A), b=B, empty=np.nan, flat=1.0), ["a", "b"]),
        (table(A, now=LEVEL, later=LEVEL + A), ["later", "now"]),
        (table(0.05 * Y, now=PRICE, later=PRICE * (1 + 0.05 * Y)), ["later", "now"]),
        (table((Y > 0).astype(int), x=Y), ["x"]),
        (table(np.where(Y > 2, "fraud", "fine"), x=(Y > 2) + 0.05 * A), ["x"]),
        (table(np.select([Y < -1, Y > 1], ["down", "up"], "flat"), x=Y), ["x"]),
        (table(Y > 0, x=np.where(Y > 0, np.where(A > 0, "a", "z"), "m")), ["x"]),
        (table(A > 0, now=LEVEL, later=LEVEL + A), ["later", "now"]),
        (table(RUNS, x=RUNS, last=lagged(RUNS)), ["x"]),
        (table(Y[:40], x=Y[:40], **{f"n{i}": noise(i + 1, 40) for i in range(90)}), ["x"]),
    ],
)
def test_features_that_give_the_target_are_named_and_no_others(frame, names):
    assert leaks(frame) == names


@pytest.mark.parametrize(
    "frame",
    [
        table(Y, x=A),
        table(A + 0.1 * Y, x=A),
        table(A + B + 0.14 * Y, a=A, b=B),
        table(LEVEL, last=lagged(LEVEL), before=lagged(LEVEL, 2)),
        table(LEVEL + np.arange(ROWS), last=lagged(LEVEL + np.arange(ROWS)), n=np.arange(ROWS)),
        table(SMOOTH, last=lagged(SMOOTH), before=lagged(SMOOTH, 2)),
        table(np.sin(np.arange(ROWS) / 9), a=np.sin(np.arange(ROWS) / 9 - 1), b=np.cos(np.arange(ROWS) / 9)),
        table(np.r_[1e4, Y[1:]], x=np.r_[1e4, A[1:]]),
        table(np.where(A > 1.7, np.exp(Y), 0), open=A > 1.7),
        table(np.ones(ROWS), x=A),
        table((Y > 0) ^ (A > 2.33), x=Y),
        table(A + B + 0.05 * Y > 0, a=A, b=B),
        table(RUNS, last=lagged(RUNS)),
        table(Y > 0, name=[f"row {i}" for i in range(ROWS)]),
        table(Y[:40], **{f"n{i}": noise(i + 1, 40) for i in range(300)}),
        table(Y[:60] > 0, **{f"n{i}": noise(i + 1, 60) for i in range(35)}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_strong_signal_persistence_and_noise_are_no_leak(frame):
    assert leaks(frame) == []


@pytest.mark.parametrize("keys", [{"entity": "e"}, {"features": ["now", "before"]}])
def test_a_panel_of_levels_is_not_given_away_by_its_last_values(keys):
    parts = [
        table(np.roll(level, -1), now=level, before=np.roll(level, 1), e=str(size))[1:-1]
        for size in (1, 30, 900)
        for level in [size * np.exp(0.01 * noise(size, 400).cumsum())]
    ]
    assert leaks(pd.concat(parts), horizon=1, **keys) == []


def test_a_counter_does_not_give_a_class_that_changes_once_but_can_interpolate_it():
    frame = table(np.arange(ROWS) > 700, n=np.arange(ROWS))
    assert [one.kind for one in found(frame) if one.severity == "leak"] == ["counter"]
    assert leaks(frame, split={"scheme": "expanding"}) == []


def test_a_rare_class_is_checked_in_a_table_that_is_sampled():
    values = noise(0, 120_000)
    frame = table(values > 3.6, x=values)
    assert leaks(frame) == ["x"]


def test_clearing_a_feature_clears_that_one_alone():
    frame = table(A + B, a=A, b=B, copy=A + B, n=np.arange(ROWS))
    assert leaks(frame, cleared=["copy", "a"]) == ["b"]
    assert found(frame, cleared=["copy", "a", "b", "n"]) == []


def test_a_leak_sets_the_verdict():
    keys = {"time": "t", "target": "y", "horizon": 0, "workers": 0, "checks": []}
    frame = table(Y, x=Y + 0.01 * A)
    assert backfold.backtest(frame, Ridge(), **keys).verdict == "leak_suspected"
    assert backfold.backtest(frame, Ridge(), cleared=["x"], **keys).verdict == "skill"


def test_the_sealed_period_is_not_read():
    frame = table(Y, x=np.where(np.arange(ROWS) > 1000, Y, np.nan))
    assert (leaks(frame), leaks(frame, split={"sealed": "20%"})) == (["x"], [])


def test_counters_and_clocks_are_told_from_cycles_and_flags():
    n = np.arange(ROWS)
    frame = table(Y, row=n + 1, left=-n, unix=1.6e9 + 3600.0 * n, hour=n % 24, later=n > 600, walk=A.cumsum())
    assert [(one.kind, *one.features) for one in found(frame)] == [
        ("counter", "row"),
        ("counter", "left"),
        ("clock", "unix"),
    ]


def test_a_counter_is_found_in_a_file_sorted_by_entity():
    frame = table(Y, row=np.arange(ROWS), e=np.arange(ROWS) // 300).assign(t=np.arange(ROWS) % 300)
    assert [(one.kind, *one.features) for one in found(frame, entity="e")] == [("counter", "row")]


def test_ties_and_duplicates_are_counted():
    frame = table(Y, x=A)
    twice, copied = found(pd.concat([frame, frame[:7], frame[:5].assign(t=range(5000, 5005))]), "duplicates")
    assert (twice.severity, twice.text[:10], copied.text[:10]) == ("warning", "7 of 1,212", "5 of 1,212")
    panel = frame.assign(t=frame["t"] // 3, e=frame["t"] % 3)
    (tied,) = found(panel)
    assert (tied.kind, tied.text[:8]) == ("ties", "800 rows")
    assert found(panel, entity="e") == []


def test_names_that_differ_only_in_case_or_spacing_are_named():
    frame = table(Y, x=A).assign(
        e=np.resize(["AAPL", "aapl", "MSFT"], ROWS), city=np.resize(["New York", "New  York ", "York"], ROWS)
    )
    entities, cities = found(frame, "spellings", entity="e")
    assert "entities differ only in case or spacing: 'AAPL' / 'aapl'. " in entities.text
    assert "'city' differ only in case or spacing: 'New  York ' / 'New York'. " in cities.text
    assert found(frame, "spellings", cleared=["e", "city"]) == []


@pytest.mark.parametrize(
    ("y", "horizon", "steps"),
    [
        (summed(5), "5D", 5),
        (summed(20), 1, 20),
        (summed(5) > 0, 1, 5),
        (summed(5), 5, None),
        (summed(5), "7D", None),
        (summed(20), 30, None),
        *((persistent(4, rho), 0, None) for rho in (0, 0.5, 0.9, 1)),
        (RUNS, 0, None),
        (np.sin(np.arange(ROWS) * 2 * np.pi / 7) + 0.2 * Y, 0, None),
        ((np.arange(ROWS) % 24 < 12) + 0.1 * Y, 0, None),
    ],
)
def test_labels_that_outlast_their_horizon_get_the_right_one(y, horizon, steps):
    frame = table(y).assign(t=pd.bdate_range("2015", periods=ROWS))
    texts = [one.text for one in found(frame, "long_labels", horizon=horizon)]
    assert [f"`data.horizon: {steps}`" in text for text in texts] == [True] * bool(steps)


def test_long_labels_are_found_in_a_panel():
    frame = pd.concat([table(summed(10, seed) + 9 * seed, e=seed) for seed in range(3)])
    assert "`data.horizon: 10`" in found(frame, "long_labels", entity="e", horizon=2)[0].text


def test_shuffling_inside_a_model_is_reported():
    (finding,) = found(table(Y > 0), model=SVC(probability=True))
    assert (finding.kind, finding.text[:13]) == ("unguarded", "models.m: SVC")


def uneven(seed):
    random = np.random.default_rng(seed)
    time = np.sort(random.integers(0, 90, 150))
    return table(noise(seed, 150), e=random.integers(0, 4, 150)).assign(
        t=time, end=time + random.integers(0, 6, 150) * (seed % 2) + 2
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("split", [{}, {"scheme": "expanding"}, {"scheme": "purged_kfold", "unseen": 1}])
def test_the_overlap_check_refuses_exactly_the_rows_that_overlap(seed, split):
    folds = planned(uneven(seed), split=split, label_end="end", entity="e").folds
    line, check, fold = folds.timeline, OverlapCheck(folds.timeline), folds.folds[1]
    check.check(folds, "Split")
    blocks = [folds.blocks[block].rows.index(line) for block in fold.blocks]
    for row in range(len(line)):
        one = replace(folds, folds=(replace(fold, train=Rows.between(row, row + 1)),))
        if any(line.time[row] <= max(line.end[b]) and line.end[row] >= min(line.time[b]) for b in blocks):
            with pytest.raises(BackfoldError, match="overlaps the test rows"):
                check.check(one, "Split")
        else:
            check.check(one, "Split")


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda sound: audit(make_plan(sound.inputs)), "Split 0 "),
        (check_named("nested"), "inner split"),
        (check_named("walk_forward"), "Walk-forward"),
    ],
)
def test_a_broken_purge_stops_the_run(step, words, monkeypatch):
    sound = planned(table(Y), horizon=3)
    assert audit(sound) == []
    step(sound)
    monkeypatch.setattr(cutting, "touching", lambda *_: Rows.between(0, 0))
    with pytest.raises(BackfoldError, match=words):
        step(sound)


def test_the_audit_imports_no_slow_library():
    code = "import sys, backfold.audit.auditing; assert not {'statsmodels', 'arch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
