"""Code that a first study's module holds beside its `build`."""

VALUE_AT = '''\
def value_at(rows, times, direction):
    """For each row, its series' value at that time, or else the nearest one in that direction."""
    wanted = rows[["series"]].assign(time=times.astype(rows["time"].dtype)).sort_values("time")
    known = rows.sort_values("time", kind="stable")
    found = pd.merge_asof(wanted, known, on="time", by="series", direction=direction)
    return found["value"].set_axis(wanted.index)'''
TRAILING_MEAN = '''\
def trailing_mean(rows, window):
    """For each row, its series' mean over the window that ends with it."""
    rows = rows.sort_values("series", kind="stable")
    means = rows.groupby("series").rolling(window, on="time", min_periods=1)["value"].mean()
    return means.set_axis(rows.index)'''
CHANGE_IMPORTS = (
    "from sklearn.base import BaseEstimator, RegressorMixin, clone",
    "from sklearn.compose import make_column_selector, make_column_transformer",
    "from sklearn.impute import SimpleImputer",
    "from sklearn.pipeline import make_pipeline",
    "from sklearn.preprocessing import OneHotEncoder, StandardScaler",
)
CHANGE_REGRESSOR = '''\
class ChangeRegressor(RegressorMixin, BaseEstimator):
    """Fits `model` to the change from the latest value, so that it can forecast new levels."""

    latest = {start!r}

    def __init__(self, model):
        self.model = model

    def fit(self, X, y, sample_weight=None):
        numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
        text = OneHotEncoder(handle_unknown="ignore", max_categories=64, sparse_output=False)
        categories = make_column_selector(dtype_include="category")
        self.encoder_ = make_column_transformer((text, categories), remainder=numbers)
        rest = self.encoder_.fit_transform(X.drop(columns=self.latest))
        weights = {{}} if sample_weight is None else {{"sample_weight": sample_weight}}
        self.model_ = clone(self.model).fit(rest, (y - X[self.latest]).fillna(0), **weights)
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        change = self.model_.predict(self.encoder_.transform(X.drop(columns=self.latest)))
        return X[self.latest].fillna(self.mean_).to_numpy() + change'''
