# With a large priority file most series are born at their first count, which increase() does not see. Such a series
# is known by having fewer samples in the window than its gateway had scrapes.
groups:
  - name: llm-gateway
    rules:
      # A client's own bad requests are `refused`. The last two causes have no route: the gateway is full, or gone.
      # Low-priority requests that gave way are left out of the total, or a large batch would hide the failures.
      - alert: GatewayClientsFailing
        expr: |
          sum by (route) (increase(gateway_requests_total{outcome="failed"}[5m])) / (
            sum by (route) (increase(gateway_requests_total{outcome!="stopped"}[5m]))
              - sum by (route) (increase(gateway_low_priority_turned_away_total[5m]))
            or sum by (route) (increase(gateway_requests_total{outcome!="stopped"}[5m]))
          ) > 0.05
          or sum(rate(gateway_requests_refused_total{code="gateway_busy"}[1m])) > 0
          or max(up{job="llm-gateway"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ with $labels.route }}Over 5% of requests to {{ . }} fail{{ else }}The gateway is full or unreachable{{ end }}"
          runbook_url: docs/runbooks.md#gatewayclientsfailing

      # A target looks healthy between the end of one cooldown and its next failure, hence min_over_time.
      # A route with no traffic gets no test calls, so its circuits stay open, hence the need for rescued requests.
      - alert: GatewayOnLastProvider
        expr: |
          min by (route) (min_over_time(gateway_route_targets_healthy[2m])) <= 1
          and max by (route) (gateway_route_targets) > 1
          and sum by (route) (increase(gateway_requests_total{outcome="rescued"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} has no healthy backup left"
          runbook_url: docs/runbooks.md#gatewayonlastprovider

      # No error reaches these clients, so GatewayClientsFailing is silent. Leaving at once or mid-answer is a choice.
      - alert: GatewayClientsGivingUp
        expr: |
          sum by (route) (increase(gateway_requests_abandoned_total{stage="unanswered"}[5m])) > 2
          and sum by (route) (increase(gateway_requests_abandoned_total{stage="unanswered"}[5m]))
            / sum by (route) (increase(gateway_requests_total[5m])) > 0.05
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the clients of {{ $labels.route }} give up before any answer"
          runbook_url: docs/runbooks.md#gatewayclientsgivingup

      # A drain is a choice, so it silences this, unless most requests are also rescued from some other failure.
      - alert: GatewayLivingOnBackup
        expr: |
          sum by (route) (increase(gateway_requests_on_backup_total[10m]))
            / sum by (route) (increase(gateway_requests_total{outcome=~"answered|rescued"}[10m])) > 0.5
          unless (
            sum by (route) (increase(gateway_targets_skipped_total{reason="drained"}[10m])) > 0
            unless sum by (route) (increase(gateway_requests_total{outcome="rescued"}[10m]))
              > sum by (route) (increase(gateway_requests_total{outcome="answered"}[10m]))
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Backups answer most requests to {{ $labels.route }}"
          runbook_url: docs/runbooks.md#gatewaylivingonbackup

      # Every rehearsed backup has a gap, in dry runs or in real calls. A passing outage of a backup is no gap.
      - alert: GatewayRouteNotCovered
        expr: |
          count by (route) (
            (sum by (route, provider, model) (increase(gateway_rehearsals_total{outcome="unsupported"}[1h])) > 2)
              / sum by (route, provider, model) (increase(gateway_rehearsals_total{outcome=~"expressible|unsupported"}[1h])) > 0.05
            or
            (sum by (route, provider, model) (increase(gateway_rehearsals_total{outcome!~"expressible|unsupported|answered|rate_limit|overloaded|busy|stopped"}[1h])) > 2)
              / sum by (route, provider, model) (increase(gateway_rehearsals_total{outcome!~"expressible|unsupported|rate_limit|overloaded|busy|stopped"}[1h])) > 0.05
          ) == count by (route) (sum by (route, provider, model) (increase(gateway_rehearsals_total[1h])) > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No backup could take 95% of the requests to {{ $labels.route }}"
          runbook_url: docs/runbooks.md#gatewayroutenotcovered

      - alert: GatewayLowPriorityTurnedAway
        expr: |
          sum by (route) (rate(gateway_low_priority_turned_away_total[5m])) > 0
          or sum(rate(gateway_requests_refused_total{code="low_priority"}[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.route \"The gateway\" }} has been turning low-priority requests away for half an hour"
          runbook_url: docs/runbooks.md#gatewaylowpriorityturnedaway

      # The route behind a canary answers for it, so clients see no error.
      - alert: GatewayCanaryFailing
        expr: |
          (sum by (route, provider, model) (increase(gateway_attempts_total{outcome!~"success|stopped|busy"}[30m])) > 2)
            / sum by (route, provider, model) (increase(gateway_attempts_total{outcome!~"stopped|busy"}[30m])) > 0.1
          and on (route, provider, model) gateway_canary_share
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of the calls to {{ $labels.provider }}/{{ $labels.model }}, a canary of {{ $labels.route }}, fail"
          runbook_url: docs/runbooks.md#gatewaycanaryfailing

      # Messages are rare, so the alert stays for an hour.
      - alert: GatewayWebhookFailing
        expr: sum by (webhook) (increase(gateway_webhook_calls_total{outcome="failed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A message to webhook {{ $labels.webhook }} under notify was lost"
          runbook_url: docs/runbooks.md#gatewaywebhookfailing

      # The attempts show one bad key among several. The state shows a model that the file does not name.
      - alert: GatewayOutOfCredits
        expr: |
          sum by (provider) (
            gateway_attempts_total{outcome="billing"}
              and count_over_time(gateway_attempts_total{outcome="billing"}[10m])
                < on (job, instance) group_left () max by (job, instance) (count_over_time(gateway_requests_in_flight[10m]))
            or increase(gateway_attempts_total{outcome="billing"}[10m])
          ) > 0
          or count by (provider) (gateway_target_state == 4)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} is out of credits"
          runbook_url: docs/runbooks.md#gatewayoutofcredits

      - alert: GatewayKeyRejected
        expr: |
          sum by (provider) (
            gateway_attempts_total{outcome="auth"}
              and count_over_time(gateway_attempts_total{outcome="auth"}[10m])
                < on (job, instance) group_left () max by (job, instance) (count_over_time(gateway_requests_in_flight[10m]))
            or increase(gateway_attempts_total{outcome="auth"}[10m])
          ) > 0
          or count by (provider) (gateway_target_state == 5)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} rejects the gateway's key"
          runbook_url: docs/runbooks.md#gatewaykeyrejected

      - alert: GatewayReloadFailed
        expr: min by (instance) (gateway_config_last_reload_successful) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejected its priority file and runs on the last good one"
          runbook_url: docs/runbooks.md#gatewayreloadfailed

      # A rollout, or Kubernetes updating a mounted file, makes them differ for a few minutes.
      - alert: GatewayReplicasDiffer
        expr: count by (namespace, job) (count by (namespace, job, config_hash) (gateway_config_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The replicas run on {{ $value }} different priority files"
          runbook_url: docs/runbooks.md#gatewayreplicasdiffer

      - alert: GatewayClientsLockedOut
        expr: max(gateway_config_clients_locked_out) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Clients locked out by an unreadable key or a rejected file: {{ $value }}"
          runbook_url: docs/runbooks.md#gatewayclientslockedout

      - alert: GatewayTeamBudgetSpent
        expr: max by (name) (gateway_budget_used{kind="team"} / (gateway_budget_amount > 0)) >= 1
        labels: {severity: warning}
        annotations:
          summary: "Team {{ $labels.name }} has spent its budget, and its requests are refused"
          runbook_url: docs/runbooks.md#gatewayteambudgetspent

      - alert: GatewayLongDrain
        expr: count by (provider) (gateway_target_state == 9)
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.provider }}, or a model of it, has been drained for a day"
          runbook_url: docs/runbooks.md#gatewaylongdrain

      # The metric is absent when no store is configured.
      - alert: GatewaySharedStateDown
        expr: min by (instance) (gateway_shared_state_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the shared store and carries on alone"
          runbook_url: docs/runbooks.md#gatewaysharedstatedown

      - alert: GatewaySpendNotSaved
        expr: max by (instance) (gateway_spend_store_failing) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot save spend, and a restart would lose what it has counted since"
          runbook_url: docs/runbooks.md#gatewayspendnotsaved
