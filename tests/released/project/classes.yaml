data: {path: classes.csv, time: time, target: y, horizon: 1}
split: {scheme: expanding, splits: 3}
models:
  trees:
    steps: [{class: xgboost.XGBClassifier, params: {n_estimators: 3}}]
    grid: {max_depth: [1, 2]}
checks: []
store: store
