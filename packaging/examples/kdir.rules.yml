# Prometheus alerts on the gauges of `kdir metrics`. Add this file to rule_files.
# Run kdir every minute with --server-properties on each broker's host, and with
# --bootstrap-server on one other host.
groups:
  - name: kdir-cluster
    rules:
      - alert: KafkaNoActiveController
        expr: kdir_quorum_has_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No controller is active. Do not restart brokers; run kdir doctor."}
      - alert: KafkaControllerDown
        expr: kdir_controller_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Controller {{ $labels.controller }} is down or behind."}
      - alert: KafkaBrokerDown
        expr: kdir_broker_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Broker {{ $labels.broker }} is down."}
      - alert: KafkaPartitionsOffline
        expr: sum without (topic) (kdir_topic_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions have no leader."}
      - alert: KafkaPartitionsUnderMinISR
        expr: sum without (topic) (kdir_topic_under_min_isr_partitions) > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions refuse writes with acks=all."}
      - alert: KafkaPartitionsUnderReplicated
        expr: sum without (topic) (kdir_topic_under_replicated_partitions) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} partitions have a replica out of sync."}
      - alert: KafkaTransactionHanging
        expr: kdir_transactions_hanging > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} transactions hang; run kdir transactions list."}
      - alert: KafkaTransactionOpenTooLong
        expr: kdir_transaction_open_age_seconds > 20 * 60
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "A transaction has held {{ $labels.topic }}-{{ $labels.partition }} back for over 20 minutes."}
      - alert: KafkaGroupFallsBehind
        expr: sum without (partition) (kdir_group_lag) > 1000 and sum without (partition) (deriv(kdir_group_lag[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The lag of group {{ $labels.group }} on {{ $labels.topic }} has grown for 30 minutes."}

  - name: kdir-disks
    rules:
      - alert: KafkaLogDirOffline
        expr: kdir_dir_offline == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.dir }} of broker {{ $labels.broker }} is offline."}
      - alert: KafkaDiskNearlyFull
        expr: kdir_dir_free_bytes / kdir_dir_total_bytes < 0.05
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.dir }} of broker {{ $labels.broker }} has {{ $value | humanizePercentage }} free."}
      - alert: KafkaDiskFilling
        expr: kdir_dir_free_bytes / kdir_dir_total_bytes < 0.1 or predict_linear(kdir_dir_free_bytes[6h], 24 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.dir }} of broker {{ $labels.broker }} has under 10% free, or fills within a day."}
      - alert: KafkaRetentionNotRunning
        expr: min_over_time(kdir_log_overdue_bytes[30m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Broker {{ $labels.broker }} leaves expired segments in {{ $labels.topic }}-{{ $labels.partition }}."}
      - alert: KafkaCleanerStalled
        expr: kdir_log_dirty_ratio > 0.9 and kdir_log_dirty_ratio > kdir_log_min_dirty_ratio
        for: 6h
        labels: {severity: warning}
        annotations: {summary: "Broker {{ $labels.broker }} does not compact {{ $labels.topic }}-{{ $labels.partition }}."}

  # An unknown fact has no sample, so the alerts above are silent about it.
  - name: kdir-itself
    rules:
      - alert: KdirMetricsStale
        expr: time() - kdir_read_timestamp_seconds > 10 * 60 or absent(kdir_read_timestamp_seconds)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "kdir metrics has written nothing for 10 minutes. It does not run, or no broker answers."}
      - alert: KdirMetricsPartial
        expr: kdir_read_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "kdir metrics cannot see everything; run kdir doctor."}
