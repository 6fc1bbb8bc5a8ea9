# Prometheus alert rules for any service on Harken. The thresholds are a start.
# Records wait in retry topics on purpose, so the rules on waiting leave those out.
# Each runbook is a section of Harken's manual. For a link, put the address of your copy before it.
groups:
  - name: harken
    rules:
      - alert: HarkenPartitionHeldUp
        expr: |
          max by (job, messaging_consumer_group_name, messaging_destination_name, messaging_destination_partition_id) (
            harken_partition_oldest_age_seconds{messaging_destination_name!~".+-retry(-[0-9]+)*"}
          ) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A record of {{ $labels.messaging_destination_name }}-{{ $labels.messaging_destination_partition_id }} has been unfinished for over 5 minutes
          description: The command harken status, or the status endpoint, names the record and its last error.
          runbook: docs/runbook.md#harkenpartitionheldup

      - alert: HarkenRecordParked
        expr: max by (job, messaging_consumer_group_name, messaging_destination_name, messaging_destination_partition_id) (harken_partition_parked) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A record of {{ $labels.messaging_destination_name }}-{{ $labels.messaging_destination_partition_id }} is parked
          description: It holds up its partition or key until it is skipped, or the handler is mended.
          runbook: docs/runbook.md#harkenrecordparked

      - alert: HarkenBreakerOpen
        expr: max by (job, messaging_consumer_group_name) (harken_breaker_open) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The breaker of {{ $labels.messaging_consumer_group_name }} has been open for 5 minutes
          description: Something that the handler depends on is down. The breaker closes by itself once that is back.
          runbook: docs/runbook.md#harkenbreakeropen

      - alert: HarkenPausedLong
        expr: max by (job, messaging_consumer_group_name, messaging_destination_name) (harken_partition_paused) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Some or all of {{ $labels.messaging_destination_name }} has been paused for 30 minutes
          description: The command harken status shows who paused it. A pause by order outlasts restarts.
          runbook: docs/runbook.md#harkenpausedlong

      - alert: HarkenNothingHandled
        expr: |
          sum by (job, messaging_consumer_group_name, messaging_destination_name) (
            harken_partition_lag{messaging_destination_name!~".+-retry(-[0-9]+)*"}
          ) > 0
          unless
          sum by (job, messaging_consumer_group_name, messaging_destination_name) (rate(messaging_client_consumed_messages_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Records wait in {{ $labels.messaging_destination_name }}, and none has reached the handler for 15 minutes
          description: Look for a pause, a parked record or an outage with harken status, or at the status endpoint.
          runbook: docs/runbook.md#harkennothinghandled

      - alert: HarkenLagGrowing
        expr: |
          sum by (job, messaging_consumer_group_name, messaging_destination_name) (
            harken_partition_lag{messaging_destination_name!~".+-retry(-[0-9]+)*"}
          ) > 1000
          and
          sum by (job, messaging_consumer_group_name, messaging_destination_name) (deriv(harken_partition_lag[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The lag of {{ $labels.messaging_destination_name }} has been growing for 15 minutes
          description: Raise Workers or RateLimit, add processes, or find what slows the handler.
          runbook: docs/runbook.md#harkenlaggrowing

      # Lag is reported by the process that reads a topic, so it ends with that process.
      - alert: HarkenTopicUnread
        expr: |
          count by (job, messaging_consumer_group_name, messaging_destination_name) (last_over_time(harken_partition_in_flight[6h]))
          unless
          count by (job, messaging_consumer_group_name, messaging_destination_name) (harken_partition_in_flight)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No process reads {{ $labels.messaging_destination_name }} any more
          description: The service's log says why Run ended. This alert ends by itself after 6 hours.
          runbook: docs/runbook.md#harkentopicunread

      - alert: HarkenHandlerFailing
        expr: |
          sum by (job, messaging_consumer_group_name, messaging_destination_name) (
            rate(messaging_process_duration_seconds_count{error_type!="", messaging_destination_name!~".+-retry(-[0-9]+)*"}[5m])
          )
          /
          sum by (job, messaging_consumer_group_name, messaging_destination_name) (rate(messaging_process_duration_seconds_count[5m]))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the calls for {{ $labels.messaging_destination_name }} fail
          description: The label error_type tells the causes apart.
          runbook: docs/runbook.md#harkenhandlerfailing

      # A counter may be above 0 at its first scrape, which increase does not see.
      - alert: HarkenDeadLetters
        expr: |
          sum by (job, messaging_consumer_group_name, messaging_destination_name) (
            (harken_records_dead_lettered_total unless last_over_time(harken_records_dead_lettered_total[1h] offset 10m))
            or increase(harken_records_dead_lettered_total[10m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Records of {{ $labels.messaging_destination_name }} have become dead letters
          description: The command harken dlt lists and replays them.
          runbook: docs/runbook.md#harkendeadletters

      - alert: HarkenRecordsRecovered
        expr: |
          sum by (job, messaging_consumer_group_name, messaging_destination_name) (
            (harken_records_recovered_total unless last_over_time(harken_records_recovered_total[1h] offset 10m))
            or increase(harken_records_recovered_total[10m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Records of {{ $labels.messaging_destination_name }} were dropped by errorhandler.Skip, or taken by the service's own recoverer
          description: The log has a line for each.
          runbook: docs/runbook.md#harkenrecordsrecovered

      - alert: HarkenRecordsSkipped
        expr: |
          sum by (job, messaging_consumer_group_name, messaging_destination_name) (
            (harken_records_skipped_total unless last_over_time(harken_records_skipped_total[1h] offset 10m))
            or increase(harken_records_skipped_total[10m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Records of {{ $labels.messaging_destination_name }} were skipped by order
          description: They were never handled, and have no dead letter. The log has a line for each.
          runbook: docs/runbook.md#harkenrecordsskipped

      - alert: HarkenCommitsFailing
        expr: sum by (job, messaging_consumer_group_name) (rate(harken_commit_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits of {{ $labels.messaging_consumer_group_name }} keep failing
          description: No record is lost, but a restart would repeat all since the last commit.
          runbook: docs/runbook.md#harkencommitsfailing

      - alert: HarkenSendsFailing
        expr: sum by (job, messaging_destination_name) (rate(messaging_client_sent_messages_total{error_type!=""}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Sends to {{ $labels.messaging_destination_name }} keep failing
          description: A record whose retry or dead letter cannot be sent stays unfinished.
          runbook: docs/runbook.md#harkensendsfailing

      - alert: HarkenRebalancingOften
        expr: sum by (job, instance, messaging_consumer_group_name) (increase(harken_rebalances_total{harken_rebalance_kind!="assigned"}[10m])) > 5
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The members of {{ $labels.messaging_consumer_group_name }} keep giving up their partitions
          description: Look for a process that restarts, or that loses touch with the brokers.
          runbook: docs/runbook.md#harkenrebalancingoften
