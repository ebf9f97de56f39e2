groups:
  - name: hpcmd
    rules:
      # The floor rises: the lowest heap of each of the last three two-hour spans is above that of
      # the span before. Bursts, a daily cycle's return and a cache that has filled do not do that
      # for long. The last line leaves a process's first hours out.
      - alert: HpcmdHeapLeak
        expr: |
          min_over_time(hpcmd_heap_in_use_bytes[2h])
            - min_over_time(hpcmd_heap_in_use_bytes[2h] offset 6h) > 64 * 2^20
          and min_over_time(hpcmd_heap_in_use_bytes[2h])
            > 1.01 * min_over_time(hpcmd_heap_in_use_bytes[2h] offset 2h)
          and min_over_time(hpcmd_heap_in_use_bytes[2h] offset 2h)
            > 1.01 * min_over_time(hpcmd_heap_in_use_bytes[2h] offset 4h)
          and min_over_time(hpcmd_heap_in_use_bytes[2h] offset 4h)
            > 1.01 * min_over_time(hpcmd_heap_in_use_bytes[2h] offset 6h)
          and hpcmd_up
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The heap of {{ $labels.program }} grew by {{ $value | humanize1024 }}B in 6 hours"
          action: "hpcmd {{ $labels.pid }} diagnose"

      # Resident free memory only: hpcmd_heap_free_bytes does not fall after a trim.
      - alert: HpcmdHeapFragmented
        expr: |
          hpcmd_heap_pinned_bytes > 256 * 2^20 and hpcmd_heap_pinned_bytes > 0.3 * hpcmd_rss_bytes
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Live blocks pin {{ $value | humanize1024 }}B of free heap in {{ $labels.program }}"
          action: "hpcmd {{ $labels.pid }} diagnose"

      - alert: HpcmdHeapReclaimable
        expr: |
          hpcmd_heap_reclaimable_bytes > 256 * 2^20
          and hpcmd_heap_reclaimable_bytes > 0.3 * hpcmd_rss_bytes
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "A trim would release {{ $value | humanize1024 }}B from {{ $labels.program }}"
          action: "hpcmd {{ $labels.pid }} set trim_interval=5m"

      # The limit is the whole cgroup's. Where its use is not known, the process's RSS stands in.
      - alert: HpcmdNearLimit
        expr: (hpcmd_limit_used_bytes or hpcmd_rss_bytes) / hpcmd_limit_bytes > 0.9
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The cgroup of {{ $labels.program }} is at {{ $value | humanizePercentage }} of its limit"
          action: "hpcmd {{ $labels.pid }} native_stats"

      - alert: HpcmdAgentDown
        expr: hpcmd_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.program }} does not answer"
          action: "hpcmd {{ $labels.pid }} metrics"

      # node_exporter goes on serving the last file, so the rules above would see a calm process.
      - alert: HpcmdMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?hpcmd.prom"} > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The timer has stopped writing hpcmd's metrics"
          action: "systemctl status hpcmd-metrics.service"
