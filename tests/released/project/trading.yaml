data:
  path: trading.csv
  prepare: features.py:build
  time: time
  entity: entity
  target: y
  horizon: 1
  features: [x0, momentum]
split: {scheme: cpcv, groups: 4, test_groups: 2, embargo: 3}
models:
  ridge:
    steps: [{class: sklearn.preprocessing.StandardScaler}, {class: sklearn.linear_model.Ridge}]
  blend:
    steps: [{class: backfold.TemporalEnsemble, params: {windows: 2, estimator: {class: sklearn.linear_model.Ridge}}}]
metrics: [net_sharpe, r2]
trading: {price: close, cost_bps: 1}
checks: [shuffled, walk_forward, nested, permutation, importance, causality]
store: store
