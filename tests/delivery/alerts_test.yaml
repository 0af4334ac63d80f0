rule_files: [../../integrations/monitor/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: lwsboot_group_state{kind="JobSet",namespace="ml",name="a",state="stuck"}
        values: 1 1 1 stale
      - series: lwsboot_group_state{kind="JobSet",namespace="ml",name="a",state="failing"}
        values: _ _ _ 1x10
      - series: lwsboot_group_state{kind="JobSet",namespace="ml",name="b",state="running"}
        values: 1x13
    alert_rule_test:
      - {eval_time: 4m, alertname: LwsbootGroupDown, exp_alerts: []}
      - eval_time: 6m
        alertname: LwsbootGroupDown
        exp_alerts:
          - exp_labels: {severity: warning, kind: JobSet, namespace: ml, name: a}
            exp_annotations:
              summary: JobSet a in ml is stuck or keeps failing
              description: See `lwsboot status a -n ml`.

  - interval: 1m
    input_series:
      - {series: 'lwsboot_incidents_total{cause="crash",node="n1"}', values: _ 1 2x500}
      - {series: 'lwsboot_incidents_total{cause="stalled",node="n1"}', values: _ _ _ _ _ 1x500}
      - {series: 'lwsboot_incidents_total{cause="crash",node="n2"}', values: 2x500}
      - {series: 'lwsboot_incidents_total{cause="unschedulable",node=""}', values: 9x500}
    alert_rule_test:
      - {eval_time: 3m, alertname: LwsbootNodeKeepsFailing, exp_alerts: []}
      - eval_time: 6m
        alertname: LwsbootNodeKeepsFailing
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: 3 incidents began on the node n1 in six hours
              description: See `kubectl get incidents -A`.
      - {eval_time: 7h, alertname: LwsbootNodeKeepsFailing, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'lwsboot_idle_accelerator_seconds_total{namespace="ml"}', values: 0+480x60}
      - {series: 'lwsboot_idle_accelerator_seconds_total{namespace="brief"}', values: 0+480x10 4800x50}
      - {series: lwsboot_monitor_watches_down, values: 0x20 3x15 0x10 stale}
    alert_rule_test:
      - eval_time: 40m
        alertname: LwsbootAcceleratorsIdle
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ml}
            exp_annotations:
              summary: Jobs in ml have held accelerators for half an hour without working
              description: See `lwsboot status -n ml`.
      - {eval_time: 20m, alertname: LwsbootMonitorNotWatching, exp_alerts: []}
      - eval_time: 33m
        alertname: LwsbootMonitorNotWatching
        exp_alerts: &not_watching
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The lwsboot monitor is down, or can't watch the cluster
              description: Incidents are being missed. See the monitor's log.
      - {eval_time: 45m, alertname: LwsbootMonitorNotWatching, exp_alerts: []}
      - {eval_time: 60m, alertname: LwsbootMonitorNotWatching, exp_alerts: *not_watching}
