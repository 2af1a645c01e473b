# A nightly backtest on a work pool. docs/scheduling.md has the commands.
name: backfold

pull:
  - prefect.deployments.steps.set_working_directory:
      # The folder that holds the study, as the worker sees it.
      directory: "{{ $BACKFOLD_STUDY_FOLDER }}"

deployments:
  - name: &name nightly
    entrypoint: backfold_flows.flow.backtest
    parameters:
      # In full, since Prefect 3.7 skips the pull step for an entrypoint that is a module.
      study: "{{ $BACKFOLD_STUDY_FOLDER }}/study.yaml"
      out: "{{ $BACKFOLD_STUDY_FOLDER }}/runs"
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    # The stall alert, until the first run takes it over and fits it to the schedule.
    triggers:
      - name: backfold.study.stalled nightly
        posture: Proactive
        expect: [prefect.flow-run.Completed, prefect.flow-run.Failed]
        match_related: {prefect.resource.role: deployment, prefect.resource.name: *name}
        # 30 hours. Keep it longer than the longest gap in the schedule.
        within: 108000
    # The flow keeps runs from overlapping. Prefect's own limit stays taken after a restart of its server.
    concurrency_limit: null
    work_pool:
      name: backfold
      job_variables:
        env:
          DO_NOT_TRACK: "1"
