# Alert rules for switchd: add this file to Prometheus's rule_files. docs/monitoring.md has the metrics.
groups:
  - name: braid
    rules:
      - alert: BraidJobFailed
        # A job whose ranks all exit without Close has no culprit, and may have done its work.
        expr: |
          time() - max by (tenant, job_name, why, culprit) (
            braid_job_failure_timestamp_seconds unless braid_job_failure_timestamp_seconds{why="vanished", culprit=""}
          ) < 900
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} has failed ({{ $labels.why }}): {{ $labels.culprit }}"
          description: "switchd doctor has the evidence."
      - alert: BraidJobStuck
        expr: max by (tenant, job_name) (braid_job_stuck) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.job_name }} makes no progress"
          description: "switchd doctor names the rank or link."
      - alert: BraidJobStuckInJoin
        expr: max by (tenant, job_name, lacks) (braid_job_join_wait_seconds) > 120
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} is still in Join, and lacks {{ $labels.lacks }}"
          description: "Those ranks have not started, or cannot reach rank 0."
      - alert: BraidJobSlow
        expr: max by (tenant, job_name) (braid_job_slow) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} runs at one culprit's pace"
          description: "switchd doctor names the rank or link."
      - alert: BraidJobGainsNothing
        expr: |
          sum by (tenant, job_name) (rate(braid_job_moved_bytes_total[10m]))
            >= (sum by (tenant, job_name) (rate(braid_job_ring_bytes_total[10m])) > 1e6)
            and max by (tenant, job_name) (braid_job_ranks) > 2
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.job_name }} moves as much as a ring would"
          description: "switchd preflight says whether its layout can gain."
      - alert: BraidSwitchGone
        expr: up == 0 and on (job, instance) max_over_time(braid_switch_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The switchd at {{ $labels.instance }} does not answer"
          description: "Jobs go on without it, more slowly."
      - alert: BraidLinkDown
        expr: braid_down_links > 0 or braid_unlinked_peers > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The switchd at {{ $labels.instance }} has no link to a neighbour"
          description: "switchd status names it."
      - alert: BraidPacketsResent
        expr: rate(braid_resent_packets_total[5m]) / (rate(braid_sent_packets_total[5m]) > 100) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The switchd at {{ $labels.instance }} resends {{ $value | humanizePercentage }} of its packets"
          description: "The status page shows on which links."
      - alert: BraidOutOfSlots
        expr: braid_verdicts{kind="out-of-slots"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A switchd in the fabric of {{ $labels.instance }} passes blocks on unmerged"
          description: "Raise its --memory."
      - alert: BraidJobsRefused
        expr: rate(braid_refused_requests_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The switchd at {{ $labels.instance }} turns jobs away"
          description: "A tenant is at its limits, or the switch at its --memory."
