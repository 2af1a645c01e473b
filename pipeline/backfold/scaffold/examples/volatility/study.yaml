# Can next week's volatility be forecast? Daily S&P 500 and NASDAQ prices, from the `arch` package.
name: index-volatility
data:
  path: prices.csv
  prepare: features.py:build
  time: date
  entity: index
  target: next_week_volatility   # the log of annualised realised volatility
  horizon: 5
split:
  scheme: cpcv
  groups: 6
  test_groups: 2
  embargo: 66   # the longest feature window
models:
  ridge:
    steps:
      - class: sklearn.preprocessing.StandardScaler
      - class: sklearn.linear_model.Ridge
    grid: {ridge__alpha: [1, 100, 1e3, 1e4]}
  boosting:
    steps:
      - class: sklearn.ensemble.HistGradientBoostingRegressor
        params: {max_depth: 3, early_stopping: false}
    grid: {histgradientboostingregressor__max_iter: [20, 40, 80]}
metrics: [r2, neg_mean_absolute_error]
checks: [shuffled, walk_forward, causality]
