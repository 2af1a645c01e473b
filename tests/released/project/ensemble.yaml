data: {path: ensemble.csv, time: time, target: y, horizon: 2}
split: {scheme: holdout}
models:
  blend:
    steps:
      - class: backfold.TemporalEnsemble
        params:
          windows: 2
          estimator:
            class: sklearn.model_selection.GridSearchCV
            params:
              estimator: {class: sklearn.linear_model.Ridge}
              param_grid: {alpha: [1, 100]}
              cv: {class: backfold.PurgedKFold, params: {splits: 3, embargo: 2D}}
    grid: {weights: [uniform, recency]}
checks: []
store: store
