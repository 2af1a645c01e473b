# A nightly backtest on a work pool. docs/scheduling.md has the commands.
name: backfold

pull:
  - prefect.deployments.steps.set_working_directory:
      # The folder that holds the study, as the worker sees it.
      directory: "{{ $BACKFOLD_STUDY_FOLDER }}"

deployments:
  - name: nightly
    entrypoint: backfold_flows.flow.backtest
    parameters:
      study: study.yaml
      out: runs
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    # The flow keeps runs from overlapping. Prefect's own limit stays taken after a restart of its server.
    concurrency_limit: null
    work_pool:
      name: backfold
      job_variables:
        env:
          DO_NOT_TRACK: "1"
