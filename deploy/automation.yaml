# Sends a notification for each of backfold's events. docs/scheduling.md has the commands.
name: backfold-alerts
description: A new decay or leak, a changed verdict, stale or revised data, or a failed run.
trigger:
  type: event
  posture: Reactive
  threshold: 1
  expect:
    - backfold.study.decay
    - backfold.study.leak
    - backfold.study.verdict-changed
    - backfold.study.stale
    - backfold.study.revised
    - backfold.study.failed
  match:
    prefect.resource.id: backfold.study.*
actions:
  - type: send-notification
    # The id of a notification block: Slack, Teams, e-mail, PagerDuty or a webhook.
    block_document_id: BLOCK_ID
    subject: "{{ event.payload.study }}: {{ event.event }}"
    body: "{{ event.payload.message }}"
