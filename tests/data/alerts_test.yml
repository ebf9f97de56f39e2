# For promtool test rules. 1048576 is a MiB.
rule_files: [../../docs/fleet/alerts.yml]
evaluation_interval: 5m

tests:
  - name: a floor that keeps rising is a leak
    interval: 5m
    input_series:
      - {series: 'hpcmd_heap_in_use_bytes{pid="1",program="leaks"}', values: 104857600+2097152x144}
      - {series: 'hpcmd_heap_in_use_bytes{pid="2",program="slight"}', values: 1048576+65536x144}
      - {series: 'hpcmd_heap_in_use_bytes{pid="3",program="warms"}', values: 0+20971520x36 754974720+0x107}
      - {series: 'hpcmd_heap_in_use_bytes{pid="4",program="steps"}', values: 104857600+0x60 904857600+0x83}
      - series: 'hpcmd_heap_in_use_bytes{pid="5",program="bursts"}'
        values: >-
          0+10485760x19 0+20971520x19 0+31457280x19 0+41943040x19 0+52428800x19 0+62914560x19
          0+73400320x24
      - {series: 'hpcmd_heap_in_use_bytes{pid="6",program="ended"}', values: 104857600+2097152x105}
      - {series: 'hpcmd_up{pid="1",program="leaks"}', values: 1+0x144}
      - {series: 'hpcmd_up{pid="2",program="slight"}', values: 1+0x144}
      - {series: 'hpcmd_up{pid="3",program="warms"}', values: 1+0x144}
      - {series: 'hpcmd_up{pid="4",program="steps"}', values: 1+0x144}
      - {series: 'hpcmd_up{pid="5",program="bursts"}', values: 1+0x144}
      - {series: 'hpcmd_up{pid="6",program="ended"}', values: 1+0x105}
    alert_rule_test:
      - {alertname: HpcmdHeapLeak, eval_time: 6h, exp_alerts: []}
      - alertname: HpcmdHeapLeak
        eval_time: 9h30m
        exp_alerts:
          - exp_labels: {pid: "1", program: leaks, severity: warning}
            exp_annotations:
              summary: The heap of leaks grew by 144MiB in 6 hours
              action: hpcmd 1 diagnose

  - name: free memory counts if it is resident, much, and a large share
    interval: 5m
    input_series:
      - {series: 'hpcmd_rss_bytes{pid="1",program="holes"}', values: 1073741824+0x24}
      - {series: 'hpcmd_heap_pinned_bytes{pid="1",program="holes"}', values: 536870912+0x24}
      - {series: 'hpcmd_heap_reclaimable_bytes{pid="1",program="holes"}', values: 0+0x24}
      - {series: 'hpcmd_rss_bytes{pid="2",program="slack"}', values: 1073741824+0x24}
      - {series: 'hpcmd_heap_pinned_bytes{pid="2",program="slack"}', values: 1048576+0x24}
      - {series: 'hpcmd_heap_reclaimable_bytes{pid="2",program="slack"}', values: 536870912+0x24}
      - {series: 'hpcmd_rss_bytes{pid="3",program="huge"}', values: 17179869184+0x24}
      - {series: 'hpcmd_heap_pinned_bytes{pid="3",program="huge"}', values: 536870912+0x24}
      - {series: 'hpcmd_heap_reclaimable_bytes{pid="3",program="huge"}', values: 536870912+0x24}
      - {series: 'hpcmd_rss_bytes{pid="4",program="tiny"}', values: 4194304+0x24}
      - {series: 'hpcmd_heap_pinned_bytes{pid="4",program="tiny"}', values: 2097152+0x24}
      - {series: 'hpcmd_heap_reclaimable_bytes{pid="4",program="tiny"}', values: 2097152+0x24}
    alert_rule_test:
      - {alertname: HpcmdHeapFragmented, eval_time: 30m, exp_alerts: []}
      - alertname: HpcmdHeapFragmented
        eval_time: 90m
        exp_alerts:
          - exp_labels: {pid: "1", program: holes, severity: warning}
            exp_annotations:
              summary: Live blocks pin 512MiB of free heap in holes
              action: hpcmd 1 diagnose
      - alertname: HpcmdHeapReclaimable
        eval_time: 90m
        exp_alerts:
          - exp_labels: {pid: "2", program: slack, severity: info}
            exp_annotations:
              summary: A trim would release 512MiB from slack
              action: hpcmd 2 set trim_interval=5m

  - name: the limit is measured against the whole cgroup, or else against RSS
    interval: 5m
    input_series:
      - {series: 'hpcmd_limit_bytes{pid="1",program="worker"}', values: 1000+0x4}
      - {series: 'hpcmd_limit_used_bytes{pid="1",program="worker"}', values: 950+0x4}
      - {series: 'hpcmd_rss_bytes{pid="1",program="worker"}', values: 100+0x4}
      - {series: 'hpcmd_limit_bytes{pid="2",program="old"}', values: 1000+0x4}
      - {series: 'hpcmd_rss_bytes{pid="2",program="old"}', values: 920+0x4}
      - {series: 'hpcmd_limit_bytes{pid="3",program="mapper"}', values: 1000+0x4}
      - {series: 'hpcmd_limit_used_bytes{pid="3",program="mapper"}', values: 200+0x4}
      - {series: 'hpcmd_rss_bytes{pid="3",program="mapper"}', values: 990+0x4}
      - {series: 'hpcmd_rss_bytes{pid="4",program="unlimited"}', values: 99999+0x4}
    alert_rule_test:
      - alertname: HpcmdNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pid: "1", program: worker, severity: critical}
            exp_annotations:
              summary: The cgroup of worker is at 95% of its limit
              action: hpcmd 1 native_stats
          - exp_labels: {pid: "2", program: old, severity: critical}
            exp_annotations:
              summary: The cgroup of old is at 92% of its limit
              action: hpcmd 2 native_stats

  - name: silence is noticed, of a process and of the timer
    interval: 5m
    input_series:
      - {series: 'hpcmd_up{pid="1",program="stuck"}', values: 1 0 0 0 0}
      - {series: 'hpcmd_up{pid="2",program="blip"}', values: 1 1 1 1 0}
      - {series: 'node_textfile_mtime_seconds{file="/a/hpcmd.prom"}', values: 0+0x4}
      - {series: 'node_textfile_mtime_seconds{file="/b/hpcmd.prom"}', values: 0+300x4}
      - {series: 'node_textfile_mtime_seconds{file="/a/apt.prom"}', values: 0+0x4}
    alert_rule_test:
      - alertname: HpcmdAgentDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pid: "1", program: stuck, severity: warning}
            exp_annotations: {summary: stuck does not answer, action: hpcmd 1 metrics}
      - alertname: HpcmdMetricsStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {file: /a/hpcmd.prom, severity: warning}
            exp_annotations:
              summary: The timer has stopped writing hpcmd's metrics
              action: systemctl status hpcmd-metrics.service
