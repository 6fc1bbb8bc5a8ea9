# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy service, with records that wait in a retry topic, a short pause, brief outages and an earlier skip
    interval: 1m
    input_series:
      - {series: 'harken_partition_lag{messaging_destination_name="t"}', values: 5000-10x40}
      - {series: 'harken_partition_in_flight{messaging_destination_name="t"}', values: 5x40}
      - {series: 'harken_partition_oldest_age_seconds{messaging_destination_name="t"}', values: 1x40}
      - {series: 'harken_partition_lag{messaging_destination_name="t-retry-0"}', values: 2000+1x40}
      - {series: 'harken_partition_oldest_age_seconds{messaging_destination_name="t-retry"}', values: 0+60x40}
      - {series: 'messaging_client_consumed_messages_total{messaging_destination_name="t"}', values: 0+100x40}
      - {series: 'messaging_process_duration_seconds_count{messaging_destination_name="t"}', values: 0+100x40}
      - {series: 'messaging_process_duration_seconds_count{messaging_destination_name="t", error_type="e"}', values: 0+1x40}
      - {series: 'messaging_client_sent_messages_total{messaging_destination_name="u"}', values: 0+1x40}
      - {series: 'harken_records_dead_lettered_total{messaging_destination_name="t"}', values: 3x40}
      - {series: 'harken_records_recovered_total{messaging_destination_name="t"}', values: 0x40}
      - {series: 'harken_records_skipped_total{messaging_destination_name="t"}', values: 0x20 1x19}
      - {series: 'harken_partition_parked{messaging_destination_name="t"}', values: 0x15 1x4 0x19}
      - {series: 'harken_partition_paused{messaging_destination_name="t"}', values: 0x19 1x20}
      - {series: harken_breaker_open, values: 0x29 1x3 0x2 1x3}
      - {series: harken_commit_failures_total, values: 0x34 1x5}
      - {series: 'harken_rebalances_total{harken_rebalance_kind="revoked"}', values: 0x30 0+2x9}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 40m, exp_samples: []}

  - name: a service with every kind of trouble
    interval: 1m
    input_series:
      - {series: 'harken_partition_lag{messaging_destination_name="t"}', values: 1000+100x40}
      - {series: 'harken_partition_in_flight{messaging_destination_name="gone"}', values: 0x10 stale}
      - {series: 'harken_partition_oldest_age_seconds{messaging_destination_name="t"}', values: 0+60x40}
      - {series: 'messaging_client_consumed_messages_total{messaging_destination_name="t"}', values: 7x40}
      - {series: 'messaging_process_duration_seconds_count{messaging_destination_name="t", error_type="e"}', values: 0+6x40}
      - {series: 'messaging_client_sent_messages_total{messaging_destination_name="u", error_type="e"}', values: 0+1x40}
      - {series: 'harken_records_dead_lettered_total{messaging_destination_name="t"}', values: _x36 1x4}
      - {series: 'harken_records_recovered_total{messaging_destination_name="t"}', values: 0x35 1x4}
      - {series: 'harken_records_skipped_total{messaging_destination_name="t"}', values: _x36 1x4}
      - {series: 'harken_partition_parked{messaging_destination_name="t-retry"}', values: 0x37 1x2}
      - {series: 'harken_partition_paused{messaging_destination_name="t", instance="old"}', values: 1x19 stale}
      - {series: 'harken_partition_paused{messaging_destination_name="t", instance="new"}', values: _x20 1x20}
      - {series: 'harken_breaker_open{instance="a"}', values: 0x33 1x6}
      - {series: 'harken_breaker_open{instance="b"}', values: 0x40}
      - {series: harken_commit_failures_total, values: 0+1x40}
      - {series: 'harken_rebalances_total{harken_rebalance_kind="lost"}', values: 0+1x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="HarkenBreakerOpen"}', value: 1}
          - {labels: '{alertname="HarkenCommitsFailing"}', value: 1}
          - {labels: '{alertname="HarkenDeadLetters"}', value: 1}
          - {labels: '{alertname="HarkenHandlerFailing"}', value: 1}
          - {labels: '{alertname="HarkenLagGrowing"}', value: 1}
          - {labels: '{alertname="HarkenNothingHandled"}', value: 1}
          - {labels: '{alertname="HarkenPartitionHeldUp"}', value: 1}
          - {labels: '{alertname="HarkenPausedLong"}', value: 1}
          - {labels: '{alertname="HarkenRebalancingOften"}', value: 1}
          - {labels: '{alertname="HarkenRecordParked"}', value: 1}
          - {labels: '{alertname="HarkenRecordsRecovered"}', value: 1}
          - {labels: '{alertname="HarkenRecordsSkipped"}', value: 1}
          - {labels: '{alertname="HarkenSendsFailing"}', value: 1}
          - {labels: '{alertname="HarkenTopicUnread"}', value: 1}
