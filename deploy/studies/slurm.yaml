# Slurm jobs that the run submits and cancels. Needs `dask-jobqueue`.
# Run it where `sbatch` works, from a folder that the nodes can read: the run's TLS keys are put there.
name: slurm-example
data:
  path: rates.parquet
  time: date
  target: y
  horizon: 5
split: {scheme: cpcv, groups: 10, test_groups: 2, embargo: 5}
models:
  forest:
    steps:
      - class: sklearn.ensemble.RandomForestRegressor
    grid: {max_depth: [4, 8, 16], min_samples_leaf: [20, 100, 500]}
cluster:
  class: dask_jobqueue.SLURMCluster
  params:
    queue: YOUR_PARTITION
    cores: 8
    # One worker a job, so that its 8 cores share one copy of the data.
    processes: 1
    memory: 16GB
    # A job that reaches it is replaced. It must be longer than the longest fit.
    walltime: "02:00:00"
  adapt: {minimum: 0, maximum: 32}
  worker_timeout: 4h
  fit_timeout: 1h
  # Workers read the sorted table from the shared disk, and not through the scheduler.
  staging: .backfold
