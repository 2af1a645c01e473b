name: fx-momentum
data:
  path: rates.parquet
  prepare: features.py:build
  time: date
  entity: ticker
  target: y
  horizon: 5
split: {scheme: cpcv, groups: 6, test_groups: 2, embargo: 5}
models:
  ridge:
    steps:
      - class: sklearn.preprocessing.StandardScaler
      - class: sklearn.linear_model.Ridge
    grid: {ridge__alpha: [1, 100, 1e4]}
metrics: [r2, neg_mean_squared_error]
