# A plain Prometheus rule file, which the chart also wraps in a PrometheusRule.
# A deployment is one namespace and job. The chart narrows the job selector to its own release by
# replacing that exact text, so spell it the same way on every series.
groups:
  - name: ebbtide
    rules:
      - alert: EbbtideDataOverdue
        # Data waits up to one interval for its sweep; after two, a sweep has passed it by.
        expr: |
          max by (namespace, job, tenant) (ebbtide_overdue_seconds{job=~"ebbtide.*"})
            > 2 * max by (namespace, job, tenant) (ebbtide_schedule_interval_seconds{job=~"ebbtide.*", operation="sweep"}) + 3600
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: Tenant {{ $labels.tenant }} still has data that expired {{ $value | humanizeDuration }} ago.
          runbook_url: docs/runbook.md#ebbtidedataoverdue

      - alert: EbbtideNoSuccessfulRun
        # The gauge holds the time of the tenant's own second missed run. A pause has its own alert,
        # but one paused tenant must not hide the rest of those folded into __other__.
        expr: |
          time() - max by (namespace, job, tenant, operation) (ebbtide_success_due_timestamp_seconds{job=~"ebbtide.*"}) > 1800
            unless on (namespace, job, tenant) ebbtide_paused_since_timestamp_seconds{job=~"ebbtide.*", tenant!="__other__"}
            unless on (namespace, job) ebbtide_paused_since_timestamp_seconds{job=~"ebbtide.*", tenant="*"}
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: Two {{ $labels.operation }} runs of tenant {{ $labels.tenant }} have come due, and neither succeeded.
          runbook_url: docs/runbook.md#ebbtidenosuccessfulrun

      - alert: EbbtideWorkerAbsent
        # Pods that are gone leave no `up` behind, so a deployment is remembered for a day.
        expr: |
          (
            group by (namespace, job) (last_over_time(up{job=~"ebbtide.*"}[1d]))
              unless on (namespace, job) up{job=~"ebbtide.*"} == 1
          )
          or absent_over_time(up{job=~"ebbtide.*"}[1d])
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No ebbtide worker answers, so nothing may be deleted and the other alerts are blind.
          runbook_url: docs/runbook.md#ebbtideworkerabsent

      - alert: EbbtideReplicaDown
        expr: up{job=~"ebbtide.*"} == 0 and on (namespace, job) up{job=~"ebbtide.*"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} does not answer, though others do.
          runbook_url: docs/runbook.md#ebbtidereplicadown

      - alert: EbbtideTicksStopped
        # For each worker, so that healthy ones cannot hide a stuck one.
        expr: time() - ebbtide_last_tick_timestamp_seconds{job=~"ebbtide.*"} > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Ticks no longer get through the broker of worker {{ $labels.instance }}.
          runbook_url: docs/runbook.md#ebbtideticksstopped

      - alert: EbbtideDatabaseDown
        expr: ebbtide_database_up{job=~"ebbtide.*"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} cannot reach the database.
          runbook_url: docs/runbook.md#ebbtidedatabasedown

      - alert: EbbtideGaugesStale
        expr: time() - max by (namespace, job) (ebbtide_survey_timestamp_seconds{job=~"ebbtide.*"}) > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The tenants' gauges are over an hour old, so overdue data would go unseen.
          runbook_url: docs/runbook.md#ebbtidegaugesstale

      - alert: EbbtideContextsQuarantined
        expr: max by (namespace, job, tenant) (ebbtide_failed_contexts{job=~"ebbtide.*", state="quarantined"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Deleting has been given up for {{ $value }} of tenant {{ $labels.tenant }}'s contexts.
          runbook_url: docs/runbook.md#ebbtidecontextsquarantined

      - alert: EbbtideContextsBlocked
        # Holds and keep rules are meant to block. last_over_time keeps a restart from starting the day afresh.
        expr: |
          max by (namespace, job, tenant, reason) (
            last_over_time(ebbtide_blocked_contexts{job=~"ebbtide.*", reason!~"held|kept"}[20m])
          ) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: Tenant {{ $labels.tenant }} has had {{ $labels.reason }} contexts that no sweep can delete for a day.
          runbook_url: docs/runbook.md#ebbtidecontextsblocked

      - alert: EbbtideBrakeWaiting
        expr: max by (namespace, job, tenant) (ebbtide_brake_waiting{job=~"ebbtide.*"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A shorter window for tenant {{ $labels.tenant }} awaits approval.
          runbook_url: docs/runbook.md#ebbtidebrakewaiting

      - alert: EbbtidePolicyInvalid
        expr: min by (namespace, job) (ebbtide_policy_valid{job=~"ebbtide.*"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The policy file does not validate, so deleting has stopped.
          runbook_url: docs/runbook.md#ebbtidepolicyinvalid

      - alert: EbbtidePausedForLong
        expr: time() - min by (namespace, job, tenant) (ebbtide_paused_since_timestamp_seconds{job=~"ebbtide.*"}) > 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Deleting has been paused for tenant {{ $labels.tenant }} for {{ $value | humanizeDuration }}.
          runbook_url: docs/runbook.md#ebbtidepausedforlong

      - alert: EbbtideLayoutStopped
        expr: max by (namespace, job, layout) (ebbtide_layout_stopped{job=~"ebbtide.*"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Layout {{ $labels.layout }} is refused, or awaits approval or a line of policy, so expired data stays.
          runbook_url: docs/runbook.md#ebbtidelayoutstopped

      - alert: EbbtideLayoutUnswept
        expr: max by (namespace, job, layout) (ebbtide_unswept_layout{job=~"ebbtide.*"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The database holds {{ $labels.layout }} tables that the policy does not name.
          runbook_url: docs/runbook.md#ebbtidelayoutunswept

      - alert: EbbtideTablesUnaccounted
        expr: max by (namespace, job, layout) (ebbtide_unaccounted_tables{job=~"ebbtide.*"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The policy does not account for {{ $value }} of the tables that concern layout {{ $labels.layout }}.
          runbook_url: docs/runbook.md#ebbtidetablesunaccounted

      - alert: EbbtidePolicyFilesDiffer
        # Files differ for a few minutes in any rolling update.
        expr: max by (namespace, job) (ebbtide_policy_files_differ{job=~"ebbtide.*"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Live workers have different policy files, so whatever any of them would keep is kept.
          runbook_url: docs/runbook.md#ebbtidepolicyfilesdiffer

      - alert: EbbtideWindowUnusable
        expr: max by (namespace, job, tenant) (ebbtide_window_unusable{job=~"ebbtide.*"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The window that tenant {{ $labels.tenant }} chose cannot be used, so all its data is kept.
          runbook_url: docs/runbook.md#ebbtidewindowunusable

      - alert: EbbtideTrashOverdue
        expr: max by (namespace, job) (ebbtide_trash_overdue_seconds{job=~"ebbtide.*"}) > 3600
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: The trash still holds content that was due to go {{ $value | humanizeDuration }} ago.
          runbook_url: docs/runbook.md#ebbtidetrashoverdue

      - alert: EbbtideErasureLate
        expr: max by (namespace, job) (ebbtide_oldest_open_erasure_seconds{job=~"ebbtide.*", state="working"}) > 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An erasure that no hold stops has been open for {{ $value | humanizeDuration }}.
          runbook_url: docs/runbook.md#ebbtideerasurelate

      - alert: EbbtideErasureHeldForLong
        # The GDPR gives a month to answer a request.
        expr: max by (namespace, job) (ebbtide_oldest_open_erasure_seconds{job=~"ebbtide.*", state="held"}) > 25 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A hold has stopped an erasure for {{ $value | humanizeDuration }}.
          runbook_url: docs/runbook.md#ebbtideerasureheldforlong

      - alert: EbbtideErasurePartial
        expr: max by (namespace, job) (ebbtide_partial_erasures{job=~"ebbtide.*"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: An erasure left data behind, and no worker will take it.
          runbook_url: docs/runbook.md#ebbtideerasurepartial

      - alert: EbbtideJournalOutOfStep
        expr: min by (namespace, job) (ebbtide_journal_in_step{job=~"ebbtide.*"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The database is behind its journal, or the journal cannot be reached, so sweeps have stopped.
          runbook_url: docs/runbook.md#ebbtidejournaloutofstep

      - alert: EbbtideEventsUndelivered
        expr: max by (namespace, job) (ebbtide_oldest_undelivered_event_seconds{job=~"ebbtide.*"}) > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A deletion event has waited {{ $value | humanizeDuration }} for the webhook to accept it.
          runbook_url: docs/runbook.md#ebbtideeventsundelivered

      - alert: EbbtideFilesUndeleted
        expr: max by (namespace, job) (ebbtide_oldest_undeleted_file_seconds{job=~"ebbtide.*"}) > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A file is still there {{ $value | humanizeDuration }} after its row was deleted for good.
          runbook_url: docs/runbook.md#ebbtidefilesundeleted

      - alert: EbbtideResumeCopyWaiting
        expr: max by (namespace, job, grants) (ebbtide_resume_copies_waiting{job=~"ebbtide.*"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A LangGraph thread that was resumed as it was swept lacks its state. Run: {{ $labels.grants }}"
          runbook_url: docs/runbook.md#ebbtideresumecopywaiting
