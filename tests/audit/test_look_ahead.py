"""The look-ahead audit of `prepare` and of functions, under default settings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.preprocessing import LabelEncoder

import backfold

SHAPES = {"series": (1, 700), "long": (1, 30_000), "panel": (6, 300), "wide": (90, 400)}


def market(shape, seed=0):
    """Hourly prices. `ahead` is the change over the next five steps, and `fraud` a class known at once."""
    entities, steps = SHAPES[shape]
    random, rows = np.random.default_rng(seed), entities * steps
    frame = pd.DataFrame(
        {
            "t": np.tile(pd.date_range("2020", periods=steps, freq="h"), entities),
            "e": np.repeat([f"e{number:02}" for number in range(entities)], steps),
            "p": 900 + random.normal(size=(entities, steps)).cumsum(axis=1).ravel(),
            "x": random.normal(size=rows),
            "gappy": random.normal(size=rows),
            "kind": [f"k{number}" for number in random.zipf(1.6, rows) % 40],
            "event": 0,
            "fraud": (random.random(rows) < 0.1).astype(int),
        }
    )
    inner = np.flatnonzero(frame.groupby("e").cumcount().between(60, steps - 60))
    frame.loc[random.choice(inner, 3), "gappy"] = np.nan
    frame.loc[random.choice(inner, 3), "event"] = 1
    return frame.assign(ahead=frame.groupby("e")["p"].shift(-5) - frame["p"], hour=frame["t"].dt.hour)


def audit(frame, prepare, model=None, split=None, **data):
    default = DummyClassifier() if data.get("target") == "fraud" else DummyRegressor()
    study = {
        "data": {"time": "t", "entity": "e", "target": "y", "horizon": 5, "prepare": prepare} | data,
        "models": {"m": model or {"estimator": default}},
        "split": split or {},
        "store": None,
    }
    found = backfold.Study(study, frame).plan().findings
    return [one for one in found if one.kind in ("looks_ahead", "causality")]


def each(rows, function, column="p"):
    return rows.groupby("e")[column].transform(function)


def labelled(rows, **features):
    """The label is made here, and the rows without one are dropped."""
    made = rows[["t", "e", "x"]].assign(y=rows.groupby("e")["p"].shift(-5) - rows["p"], **features)
    return made.dropna()


def noise(rows):
    random = np.random.default_rng(0)
    return random.normal(size=len(rows)) + random.normal(size=len(rows))


LEAKING_FEATURES = {
    "centred": lambda d: each(d, lambda p: p.rolling(5, center=True).mean()),
    "next": lambda d: d.groupby("e")["x"].shift(-1),
    "next kind": lambda d: d.groupby("e")["kind"].shift(-1),
    "next event": lambda d: d.groupby("e")["event"].shift(-1),
    "at events": lambda d: d.groupby("e")["p"].shift(-1).where(d["event"] == 1, 0),
    "one entity": lambda d: d.groupby("e")["x"].shift(-1).where(d["e"] == "e00", d["x"]),
    "backward fill": lambda d: d.groupby("e")["gappy"].bfill(),
    "filled warm-up": lambda d: each(d, lambda p: p.rolling(20).mean().bfill()),
    "interpolation": lambda d: each(d, pd.Series.interpolate, "gappy"),
    "scaled": lambda d: (d["p"] - d["p"].mean()) / d["p"].std(),
    "clipped": lambda d: d["x"].clip(*d["x"].quantile([0.01, 0.99])),
    "ranked": lambda d: d["x"].rank(),
    "day's mean": lambda d: d.groupby(["e", d["t"].dt.date])["x"].transform("mean"),
    "day's count": lambda d: d.groupby(["e", d["t"].dt.date])["x"].transform("size"),
    "frequency": lambda d: d.groupby("kind")["x"].transform("size"),
    "target encoding": lambda d: d.groupby("kind")["ahead"].transform("mean"),
    "components": lambda d: PCA(1).fit_transform(d[["p", "x"]])[:, 0],
    "unended label": lambda d: d.groupby("e")["ahead"].shift(4),
    "steps left": lambda d: d.groupby("e").cumcount(ascending=False),
}
HONEST_FEATURES = {
    "trailing": lambda d: each(d, lambda p: p.rolling(20).kurt()),
    "long warm-up": lambda d: each(d, lambda p: p.rolling(200).mean()),
    "exponential": lambda d: each(d, lambda p: p.ewm(span=90).mean()).astype("float32"),
    "expanding": lambda d: each(d, lambda p: (p - p.expanding().mean()) / p.expanding().std()).round(2),
    "forward fill": lambda d: d.groupby("e")["gappy"].ffill(),
    "within a step": lambda d: d.groupby("t")["p"].rank(),
    "day so far": lambda d: d.groupby(["e", d["t"].dt.date])["x"].cumsum(),
    "ended label": lambda d: d.groupby("e")["ahead"].shift(5),
    "codes": lambda d: d["kind"].astype("category").cat.codes,
    "encoded": lambda d: LabelEncoder().fit_transform(d["kind"] + d["e"]),
    "in order met": lambda d: pd.Series(
        pd.factorize(d.sort_values(["e", "t"])["kind"])[0], d.sort_values(["e", "t"]).index
    ),
    "seeded noise": noise,
    "sorted by parts": lambda d: (
        d.assign(day=d["t"].dt.date).sort_values(["day", "hour"]).groupby("e")["x"].cumsum()
    ),
    "against one entity": lambda d: d["p"] - d["t"].map(d.pivot(index="t", columns="e", values="p")["e00"]),
    "text": lambda d: d["kind"],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("case", LEAKING_FEATURES)
def test_a_feature_that_looks_ahead_is_named(case, shape):
    found = audit(market(shape), lambda rows: labelled(rows, f=LEAKING_FEATURES[case](rows)))
    assert [(one.severity, one.features) for one in found] == [("leak", ("f",))]


@pytest.mark.parametrize("shape", SHAPES)
def test_honest_features_pass(shape):
    frame = market(shape)
    for case, feature in HONEST_FEATURES.items():
        assert audit(frame, lambda rows, f=feature: labelled(rows, f=f(rows))) == [], case


def bars(rule, **keys):
    def prepare(rows):
        made = rows.set_index("t").groupby("e")["p"].resample(rule, **keys).agg(["last", "max"]).reset_index()
        return made.assign(y=made.groupby("e")["last"].shift(-5)).dropna()

    return prepare


def without_small(rows, share):
    made = labelled(rows, p=rows["p"])
    return made[made["y"].abs() > share]


HONEST_TABLES = {
    "bars": bars("4h"),
    "bars stamped at the end": bars("4h", label="right", closed="right"),
    "bars closed at the end": bars("4h", label="left", closed="right"),
    "dummies": lambda d: pd.get_dummies(labelled(d, kind=d["kind"]), columns=["kind"], drop_first=True),
    "rows with gaps dropped": lambda d: labelled(d, gappy=d["gappy"]),
    "filter on the present": lambda d: labelled(d)[lambda made: made["x"] > -1],
    "filter before the label": lambda d: labelled(d[d["x"] > -1]),
    "an entity left out": lambda d: labelled(d[d["e"] != "e01"]),
    "last of each period": lambda d: labelled(d.groupby(["e", d["t"].dt.floor("3h")]).tail(1)),
    "latest rows": lambda d: labelled(d).tail(len(d) * 3 // 4).assign(f=lambda made: made["x"].cumsum()),
    "seeded sample": lambda d: labelled(d).sample(frac=0.8, random_state=0),
    "clock put back": lambda d: labelled(d, p=d["p"]).assign(t=d["t"] - pd.Timedelta("5h")),
    "zone added": lambda d: labelled(d).assign(t=d["t"].dt.tz_localize("UTC")),
    "label of the whole table": lambda d: labelled(d).assign(y=lambda made: made["y"] - made["y"].median()),
    "target overwritten": lambda d: d[["t", "e"]].assign(f=d["x"], y=d.groupby("e")["x"].shift(-5)),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("case", HONEST_TABLES)
def test_honest_changes_to_the_rows_pass(case, shape):
    assert audit(market(shape, 1), HONEST_TABLES[case]) == []


def oversampled(rows):
    return pd.concat([rows, rows[rows["fraud"] == 1]])


def undersampled(seed):
    def prepare(rows):
        return pd.concat(
            [rows[rows["fraud"] == 1], rows[rows["fraud"] == 0].sample(frac=0.3, random_state=seed)]
        )

    return prepare


GIVEN = {"target": "ahead", "features": ["x"]}
CLASSES = {"target": "fraud", "horizon": 0, "features": ["x"]}
SELECTIONS = {
    "outliers of a given label": (lambda d: d[d["ahead"].abs() < 6], GIVEN),
    "outliers of a made label": (lambda d: labelled(d)[lambda made: made["y"].abs() < 6], {}),
    "small moves": (lambda d: without_small(d, 1), {}),
    "oversampling": (oversampled, CLASSES),
    "undersampling": (undersampled(0), CLASSES),
    "unseeded undersampling": (undersampled(None), CLASSES),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("case", SELECTIONS)
def test_rows_chosen_by_their_labels_are_a_leak(case, shape):
    prepare, keys = SELECTIONS[case]
    (found,) = audit(market(shape), prepare, **keys)
    assert (found.severity, "select rows" in found.text) == ("leak", True)


SURVIVORS = {
    "alive at the end": lambda d: each(d, "max", "t") == d["t"].max(),
    "long enough": lambda d: each(d, "size") >= 250,
    "high at the end": lambda d: each(d, "last") > 900,
}


@pytest.mark.parametrize("shape", ["panel", "wide"])
@pytest.mark.parametrize("case", SURVIVORS)
def test_a_filter_on_survivors_is_a_leak(case, shape):
    frame = market(shape).query("e != 'e02' or t < '2020-01-08'")
    assert audit(frame, labelled) == []
    (found,) = audit(frame, lambda rows: labelled(rows[SURVIVORS[case](rows)]))
    assert "select rows" in found.text


@pytest.mark.parametrize("shape", SHAPES)
def test_labels_of_the_input_may_be_read_once_they_have_ended(shape):
    def lagged(column, lag):
        return lambda rows: rows.assign(
            f=each(rows, lambda y: y.shift(lag).rolling(3).mean().fillna(0), column)
        )

    frame, values, classes = market(shape), GIVEN | {"features": ["f"]}, CLASSES | {"features": ["f"]}
    assert audit(frame, lagged("ahead", 5), **values) == audit(frame, lagged("fraud", 1), **classes) == []
    for found in audit(frame, lagged("ahead", 4), **values), audit(frame, lagged("fraud", 0), **classes):
        assert [(one.features, "not yet known" in one.text) for one in found] == [(("f",), True)]


def test_a_marker_for_missing_labels_may_be_dropped():
    frame = market("series").assign(ahead=lambda d: d["ahead"].mask(d.index % 30 == 7, -999))
    assert audit(frame, lambda rows: rows[rows["ahead"] != -999], **GIVEN) == []


@pytest.mark.parametrize("shape", SHAPES)
def test_features_selected_on_the_whole_table_are_a_leak(shape):
    frame = market(shape)
    names = [f"n{number}" for number in range(30)]
    frame[names] = np.random.default_rng(1).normal(size=(len(frame), 30))

    def best(rows):
        return rows[["t", "e", "ahead", *rows[names].corrwith(rows["ahead"]).abs().nlargest(3).index]]

    (found,) = audit(frame, best, target="ahead")
    assert "select features" in found.text


@pytest.mark.parametrize("shape", ["panel", "wide"])
def test_a_shift_that_crosses_entities_is_a_leak(shape):
    found = audit(market(shape), lambda rows: labelled(rows, f=rows.sort_values(["e", "t"])["p"].shift(1)))
    assert [one.features for one in found] == [("f",)]


@pytest.mark.parametrize("shape", SHAPES)
def test_filled_gaps_in_time(shape):
    def on_grid(fill):
        def prepare(rows):
            wide = rows.pivot(index="t", columns="e", values="p").asfreq("h")
            return labelled(fill(wide).stack().rename("p").reset_index().assign(x=lambda made: made["p"]))

        return prepare

    frame = market(shape).drop(index=[150, 151, 222])
    assert audit(frame, on_grid(pd.DataFrame.ffill)) == []
    assert [one.features for one in audit(frame, on_grid(pd.DataFrame.interpolate))] == [("x",)]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_look_ahead_on_bars_is_found(shape):
    def prepare(rows):
        made = bars("4h")(rows)
        return made.assign(f=made["y"].groupby(made["e"]).shift(4)).dropna()

    assert [one.features for one in audit(market(shape), prepare)] == [("f",)]


def test_the_order_in_which_a_sort_leaves_ties_is_no_look_ahead():
    def prepare(rows, shift=1):
        rows = rows.sort_values("t")
        return rows.assign(
            f=rows.groupby("kind")["fraud"].transform(lambda y: y.shift(shift).expanding().mean())
        ).dropna(subset="f")

    frame, keys = market("panel"), CLASSES | {"entity": None, "features": ["f"]}
    assert audit(frame, prepare, **keys) == []
    assert [one.features for one in audit(frame, lambda rows: prepare(rows, 0), **keys)] == [("f",)]


def test_prepare_may_read_and_write_files(tmp_path, capsys):
    frame = market("panel")
    frame.groupby("t")["x"].mean().rename("rate").reset_index().to_parquet(tmp_path / "rates.parquet")

    def prepare(rows):
        print("preparing")
        rows["z"] = 1
        return labelled(rows).merge(pd.read_parquet(tmp_path / "rates.parquet"), on="t")

    assert audit(frame, prepare) == []
    assert (capsys.readouterr().out, "z" in frame) == ("preparing\n", False)


def test_noise_is_a_warning_and_failing_on_short_histories_hides_no_leak():
    def whole_only(rows):
        if len(rows) < 30_000:
            raise SystemExit("too short")
        return labelled(rows, f=rows["p"] / rows["p"].mean())

    def unseeded(rows):
        return labelled(rows, f=np.random.default_rng().random(len(rows)))

    assert [(one.severity, one.features) for one in audit(market("long"), unseeded)] == [("warning", ("f",))]
    assert [one.severity for one in audit(market("long"), whole_only)] == ["leak"]


@pytest.mark.parametrize("shape", ["long", "wide"])
def test_it_costs_about_one_more_prepare_and_leaves_the_sealed_period_alone(shape):
    frame, seen = market(shape), []

    def prepare(rows):
        seen.append((len(rows), rows["t"].max()))
        return labelled(rows, f=rows.groupby("e")["gappy"].ffill())

    assert audit(frame, prepare, split={"sealed": 40}) == []
    sizes, latest = zip(*seen[1:], strict=True)
    assert sum(sizes) < 1.3 * len(frame)
    assert max(latest) < frame["t"].unique()[-45]


FUNCTIONS = {
    "centred": lambda d, lag: each(d, lambda p: p.rolling(3, center=lag < 5).mean()),
    "label": lambda d, lag: d.groupby("e")["y"].shift(lag),
    "column of prepare": lambda d, lag: d["past" if lag == 5 else "smooth"],
    "abstaining": lambda d, lag: d["x"].where(d.groupby("e")["y"].shift(lag) > 0),
}


@pytest.mark.parametrize("shape", ["series", "wide"])
@pytest.mark.parametrize("case", FUNCTIONS)
def test_functions_are_audited(case, shape):
    def prepare(rows):
        smooth = each(rows, lambda p: p.rolling(5, center=True).mean())
        return labelled(rows, p=rows["p"], smooth=smooth, past=rows.groupby("e")["p"].diff())

    frame = market(shape)
    assert audit(frame, prepare, {"function": FUNCTIONS[case], "grid": {"lag": [5]}}) == []
    (found,) = audit(frame, prepare, {"function": FUNCTIONS[case], "grid": {"lag": [5, 4]}})
    assert (found.severity, found.text.split()[0]) == ("leak", "models.m")


def test_a_function_may_not_read_its_own_target():
    (found,) = audit(
        market("series"), None, {"function": lambda d: 0.1 * d["ahead"] + d["x"]}, target="ahead"
    )
    assert "own label" in found.text


def test_the_column_of_a_column_model_is_audited():
    (found,) = audit(market("series"), lambda d: labelled(d, f=d["x"].shift(-1)), {"column": "f"})
    assert found.features == ("f",)


def test_the_selected_grid_point_is_always_audited():
    def rule(table, number):
        return table["ahead"].fillna(0) * (number == 7) + table["x"]

    data = {"time": "t", "target": "ahead", "horizon": 5}
    models = {"m": {"function": rule, "grid": {"number": list(range(20))}}}
    study = backfold.Study({"data": data, "models": models, "store": None}, market("series"))
    assert not [one for one in study.plan().findings if one.kind == "looks_ahead"]
    assert study.run().verdict == "leak_suspected"


@pytest.mark.parametrize("shape", ["long", "panel"])
def test_bars_may_have_a_time_column_of_their_own(shape):
    def prepare(rows, centred=False):
        made = bars("4h")(rows).rename(columns={"t": "bar"})
        return made.assign(f=each(made, lambda p: p.rolling(5, center=centred).mean(), "last")).dropna()

    assert audit(market(shape), prepare, time="bar") == []
    assert [one.features for one in audit(market(shape), lambda d: prepare(d, True), time="bar")] == [("f",)]


def test_labels_with_their_own_ends_may_be_read_once_those_have_passed():
    def known(rows):
        counts = rows.groupby("end")["fraud"].sum().cumsum().rename("f").rename_axis("t")
        return pd.merge_asof(rows, counts.reset_index(), on="t").fillna({"f": 0})

    def unknown(rows):
        return rows.assign(f=rows["fraud"].shift().rolling(900).mean().fillna(0))

    frame = market("wide")
    frame["end"] = frame["t"] + pd.to_timedelta(1 + frame.index % 7, "h")
    keys = {"target": "fraud", "entity": None, "horizon": None, "label_end": "end", "features": ["f"]}
    assert audit(frame, known, **keys) == []
    assert [one.features for one in audit(frame, unknown, **keys)] == [("f",)]


def _same_row_return(lag):
    def prepare(rows):
        change = rows.groupby("e")["p"].pct_change()
        momentum = change.groupby(rows["e"]).transform(lambda own: own.ewm(span=8).mean().shift(lag))
        return rows.assign(momentum=momentum.fillna(0), y=change)

    return prepare


@pytest.mark.parametrize("shape", ["series", "panel"])
@pytest.mark.parametrize(("lag", "leaks"), [(0, [("momentum",)]), (1, [])])
def test_a_label_that_is_not_shifted_leaks_unless_the_features_lag(shape, lag, leaks):
    data = {"time": "t", "entity": "e", "target": "y", "horizon": 1, "features": ["momentum", "x"]}
    study = {
        "data": data | {"prepare": _same_row_return(lag)},
        "models": {"m": {"estimator": DummyRegressor()}},
    }
    found = backfold.Study(study | {"store": None}, market(shape)).plan().findings
    assert [one.features for one in found if "not shifted" in one.text] == leaks


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet, pd.DataFrame.to_pickle])
def test_the_audit_never_overwrites_a_file_that_prepare_writes(tmp_path, write):
    def prepare(rows, file=tmp_path / "features"):
        write(made := rows.assign(y=rows["ahead"]), file)
        if not (tmp_path / "first").exists():
            (tmp_path / "first").write_bytes(file.read_bytes())
        return made

    data = {"time": "t", "target": "y", "horizon": 5, "features": ["x"], "prepare": prepare}
    study = {"data": data, "models": {"m": {"estimator": DummyRegressor()}}, "store": None}
    found = backfold.Study(study, market("series")).plan().findings
    assert (tmp_path / "features").read_bytes() == (tmp_path / "first").read_bytes()
    assert any(one.severity == "warning" and "Write files elsewhere" in one.text for one in found)
