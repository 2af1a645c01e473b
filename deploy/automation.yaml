# Sends a notification for each of backfold's events. docs/scheduling.md has the commands.
name: backfold-alerts
description: Any event of a study, such as a decay, a leak or a failed run, or a schedule that has stalled.
trigger:
  type: compound
  require: any
  within: null
  triggers:
    - type: event
      posture: Reactive
      expect: [backfold.study.*]
      match:
        prefect.resource.id: backfold.study.*
    # The server raises this one itself, through an automation that backfold keeps for each deployment.
    - type: event
      posture: Reactive
      expect: [prefect.automation.triggered]
      match:
        prefect.resource.name: backfold.study.stalled *
actions:
  - type: send-notification
    # The id of a notification block: Slack, Teams, e-mail, PagerDuty or a webhook.
    block_document_id: BLOCK_ID
    subject: >-
      {% if 'study' in event.payload %}{{ event.payload.study }}: {{ event.event }}{%
      else %}{{ event.resource.name.split(' ', 1)[1] }}: backfold.study.stalled{% endif %}
    body: >-
      {% if 'study' in event.payload %}{{ event.payload.message }}{%
      else %}A run that was due has not finished. Check that `backfold serve` or the worker is alive,
      that the schedule is not paused, and that no run hangs.{% endif %}
