# Can a flexible model time the market? Shuffled k-fold says yes. See what the verdict says.
# Daily S&P 500 and NASDAQ prices, from the `arch` package.
name: index-timing
data:
  path: prices.csv
  prepare: features.py:build
  time: date
  entity: index
  target: next_month_return
  label: {kind: forward_return, column: close}
  horizon: 20
split:
  scheme: cpcv
  groups: 6
  test_groups: 2
  embargo: 120   # the longest feature window
models:
  boosting:
    steps:
      - class: sklearn.ensemble.HistGradientBoostingRegressor
        params: {early_stopping: false}
    grid: {histgradientboostingregressor__max_iter: [50, 100, 200]}
metrics: [net_sharpe, r2]
trading:
  price: close
  position: sign
  cost_bps: 2
