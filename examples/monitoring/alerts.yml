# Prometheus rules for what `portcap metrics` writes.
groups:
  - name: portcap
    rules:
      - alert: RdmaError
        expr: portcap_finding{severity="error"}
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.id }} {{ $labels.device }}"
          description: Run `portcap doctor` on the host for the cause and the remedy.
      - alert: RdmaWarning
        expr: portcap_finding{severity="warning"}
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.id }} {{ $labels.device }}"
          description: Run `portcap doctor` on the host for the cause and the remedy.
      - alert: RdmaRailLost
        expr: portcap_active_ports{role="compute"} < max_over_time(portcap_active_ports{role="compute"}[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has fewer compute ports than it had in the last day"
      - alert: RdmaMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~".*portcap.prom"} > 900
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has not run `portcap metrics` for 15 minutes"
