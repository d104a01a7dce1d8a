# promtool test rules config/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: a tenth of requests failing fires, once it has lasted
    interval: 30s
    input_series:
      - {series: 'gateway_requests_total{route="chat", outcome="answered", instance="a"}', values: 0+90x20}
      - {series: 'gateway_requests_total{route="chat", outcome="failed", instance="a"}', values: 0+10x20}
    alert_rule_test:
      - {alertname: GatewayClientsFailing, eval_time: 1m, exp_alerts: []}
      - alertname: GatewayClientsFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, route: chat}
            exp_annotations:
              summary: Over 5% of requests to chat fail
              runbook_url: docs/runbooks.md#gatewayclientsfailing

  - name: bad requests, a small share of all replicas' traffic and an idle route do not
    interval: 30s
    input_series:
      - {series: 'gateway_requests_total{route="bad", outcome="refused", instance="a"}', values: 0+10x20}
      - {series: 'gateway_requests_total{route="chat", outcome="rescued", instance="b"}', values: 0+99x20}
      - {series: 'gateway_requests_total{route="chat", outcome="failed", instance="a"}', values: 0+1x20}
      - {series: 'gateway_requests_total{route="idle", outcome="failed", instance="a"}', values: 0+0x20}
    alert_rule_test:
      - {alertname: GatewayClientsFailing, eval_time: 10m, exp_alerts: []}

  - name: a full gateway fires
    interval: 30s
    input_series:
      - {series: 'gateway_requests_refused_total{code="gateway_busy"}', values: 0+5x20}
    alert_rule_test:
      - alertname: GatewayClientsFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The gateway is full or unreachable
              runbook_url: docs/runbooks.md#gatewayclientsfailing

  - name: losing every replica fires, and losing one does not
    interval: 30s
    input_series:
      - {series: 'up{job="llm-gateway", instance="a"}', values: 0+0x20}
      - {series: 'up{job="llm-gateway", instance="b"}', values: 1+0x10 0+0x10}
    alert_rule_test:
      - {alertname: GatewayClientsFailing, eval_time: 5m, exp_alerts: []}
      - alertname: GatewayClientsFailing
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The gateway is full or unreachable
              runbook_url: docs/runbooks.md#gatewayclientsfailing

  - name: living on the last target fires, though a cooldown ends in between
    interval: 30s
    input_series:
      - {series: 'gateway_route_targets{route="chat"}', values: 2+0x20}
      - {series: 'gateway_route_targets_healthy{route="chat"}', values: 1+0x6 2 1+0x12}
      - {series: 'gateway_requests_total{route="chat", outcome="rescued", instance="a"}', values: 0+5x20}
    alert_rule_test:
      - {alertname: GatewayOnLastProvider, eval_time: 4m, exp_alerts: []}
      - alertname: GatewayOnLastProvider
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, route: chat}
            exp_annotations:
              summary: Route chat has no healthy backup left
              runbook_url: docs/runbooks.md#gatewayonlastprovider

  - name: a lone target, a spare backup, an idle backup and a short outage do not
    interval: 30s
    input_series:
      - {series: 'gateway_route_targets{route="lone"}', values: 1+0x20}
      - {series: 'gateway_route_targets_healthy{route="lone"}', values: 1+0x20}
      - {series: 'gateway_requests_total{route="lone", outcome="rescued", instance="a"}', values: 0+5x20}
      - {series: 'gateway_route_targets{route="spare"}', values: 3+0x20}
      - {series: 'gateway_route_targets_healthy{route="spare"}', values: 2+0x20}
      - {series: 'gateway_requests_total{route="spare", outcome="rescued", instance="a"}', values: 0+5x20}
      - {series: 'gateway_route_targets{route="idle"}', values: 2+0x20}
      - {series: 'gateway_route_targets_healthy{route="idle"}', values: 1+0x20}
      - {series: 'gateway_requests_total{route="idle", outcome="rescued", instance="a"}', values: 0+0x20}
      - {series: 'gateway_route_targets{route="short"}', values: 2+0x20}
      - {series: 'gateway_route_targets_healthy{route="short"}', values: 1 1 2+0x18}
      - {series: 'gateway_requests_total{route="short", outcome="rescued", instance="a"}', values: 0 5+0x19}
    alert_rule_test:
      - {alertname: GatewayOnLastProvider, eval_time: 6m, exp_alerts: []}
      - {alertname: GatewayOnLastProvider, eval_time: 10m, exp_alerts: []}

  - name: one billing failure fires for ten minutes, and another category does not
    interval: 30s
    input_series:
      - {series: 'gateway_attempts_total{provider="openai", outcome="billing"}', values: 0+0x3 1+0x30}
      - {series: 'gateway_attempts_total{provider="groq", outcome="auth"}', values: 0+1x34}
    alert_rule_test:
      - {alertname: GatewayOutOfCredits, eval_time: 1m, exp_alerts: []}
      - alertname: GatewayOutOfCredits
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, provider: openai}
            exp_annotations:
              summary: openai is out of credits
              runbook_url: docs/runbooks.md#gatewayoutofcredits
      - {alertname: GatewayOutOfCredits, eval_time: 15m, exp_alerts: []}

  - name: a series that is born at its first count fires, and one that is only scraped anew does not
    interval: 30s
    input_series:
      - {series: 'gateway_requests_in_flight{instance="a"}', values: 0+0x34}
      - {series: 'gateway_attempts_total{provider="openai", outcome="billing", instance="a"}', values: _x4 1+0x30}
      - {series: 'gateway_attempts_total{provider="groq", outcome="auth", instance="a"}', values: _x4 1+0x30}
      - {series: 'gateway_requests_total{route="chat", outcome="failed", instance="a"}', values: 0+0x3 5+0x30}
      - {series: 'gateway_requests_in_flight{instance="b"}', values: _x2 0 stale 0+0x30}
      - {series: 'gateway_attempts_total{provider="old", outcome="billing", instance="b"}', values: _x2 7 stale 7+0x30}
    alert_rule_test:
      - {alertname: GatewayOutOfCredits, eval_time: 90s, exp_alerts: []}
      - alertname: GatewayOutOfCredits
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, provider: openai}
            exp_annotations:
              summary: openai is out of credits
              runbook_url: docs/runbooks.md#gatewayoutofcredits
      - alertname: GatewayKeyRejected
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, provider: groq}
            exp_annotations:
              summary: groq rejects the gateway's key
              runbook_url: docs/runbooks.md#gatewaykeyrejected
      - alertname: GatewayClientsFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, route: chat}
            exp_annotations:
              summary: Over 5% of requests to chat fail
              runbook_url: docs/runbooks.md#gatewayclientsfailing
      - {alertname: GatewayOutOfCredits, eval_time: 15m, exp_alerts: []}

  - name: state 4 on two replicas is one alert
    interval: 30s
    input_series:
      - {series: 'gateway_target_state{provider="openai", instance="a"}', values: 3 3 4 4}
      - {series: 'gateway_target_state{provider="openai", instance="b"}', values: 3 3 4 4}
    alert_rule_test:
      - {alertname: GatewayOutOfCredits, eval_time: 30s, exp_alerts: []}
      - alertname: GatewayOutOfCredits
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, provider: openai}
            exp_annotations:
              summary: openai is out of credits
              runbook_url: docs/runbooks.md#gatewayoutofcredits

  - name: one auth failure fires for ten minutes, and another category does not
    interval: 30s
    input_series:
      - {series: 'gateway_attempts_total{provider="openai", outcome="auth"}', values: 0+0x3 1+0x30}
      - {series: 'gateway_attempts_total{provider="groq", outcome="billing"}', values: 0+1x34}
    alert_rule_test:
      - {alertname: GatewayKeyRejected, eval_time: 1m, exp_alerts: []}
      - alertname: GatewayKeyRejected
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, provider: openai}
            exp_annotations:
              summary: openai rejects the gateway's key
              runbook_url: docs/runbooks.md#gatewaykeyrejected
      - {alertname: GatewayKeyRejected, eval_time: 15m, exp_alerts: []}

  - name: state 5 on two replicas is one alert
    interval: 30s
    input_series:
      - {series: 'gateway_target_state{provider="openai", instance="a"}', values: 3 3 5 5}
      - {series: 'gateway_target_state{provider="openai", instance="b"}', values: 3 3 5 5}
    alert_rule_test:
      - {alertname: GatewayKeyRejected, eval_time: 30s, exp_alerts: []}
      - alertname: GatewayKeyRejected
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, provider: openai}
            exp_annotations:
              summary: openai rejects the gateway's key
              runbook_url: docs/runbooks.md#gatewaykeyrejected

  - name: a file that stays broken fires, and one that is soon fixed does not
    interval: 30s
    input_series:
      - {series: 'gateway_config_last_reload_successful{instance="a"}', values: 1 0+0x5 1+0x3}
      - {series: 'gateway_config_last_reload_successful{instance="b"}', values: 1 0 1+0x8}
    alert_rule_test:
      - {alertname: GatewayReloadFailed, eval_time: 1m, exp_alerts: []}
      - alertname: GatewayReloadFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a rejected its priority file and runs on the last good one
              runbook_url: docs/runbooks.md#gatewayreloadfailed
      - {alertname: GatewayReloadFailed, eval_time: 4m, exp_alerts: []}

  - name: a store that stays away fires; a short gap, or having no store, does not
    interval: 30s
    input_series:
      - {series: 'gateway_shared_state_up{instance="a"}', values: 1 0+0x7 1+0x3}
      - {series: 'gateway_shared_state_up{instance="b"}', values: 1 1 1 1 0 0 0 1+0x5}
      - {series: 'up{job="llm-gateway", instance="c"}', values: 1+0x12}
    alert_rule_test:
      - {alertname: GatewaySharedStateDown, eval_time: 2m, exp_alerts: []}
      - alertname: GatewaySharedStateDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a cannot reach the shared store and carries on alone
              runbook_url: docs/runbooks.md#gatewaysharedstatedown
      - {alertname: GatewaySharedStateDown, eval_time: 5m, exp_alerts: []}

  - name: spend that stays unsaved fires, and a short gap does not
    interval: 30s
    input_series:
      - {series: 'gateway_spend_store_failing{instance="a"}', values: 0 2+0x7 0+0x4}
      - {series: 'gateway_spend_store_failing{instance="b"}', values: 0 0 0 0 1 1 1 0+0x5}
    alert_rule_test:
      - {alertname: GatewaySpendNotSaved, eval_time: 2m, exp_alerts: []}
      - alertname: GatewaySpendNotSaved
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a cannot save spend, and a restart would lose what it has counted since
              runbook_url: docs/runbooks.md#gatewayspendnotsaved
      - {alertname: GatewaySpendNotSaved, eval_time: 5m, exp_alerts: []}

  - name: clients that give up unanswered fire; a few, or those that leave at once or mid-answer, do not
    interval: 1m
    input_series:
      - {series: 'gateway_requests_abandoned_total{route="hung", stage="unanswered"}', values: 0+10x10}
      - {series: 'gateway_requests_total{route="hung", outcome="stopped"}', values: 0+10x10}
      - {series: 'gateway_requests_abandoned_total{route="chat", stage="at_once"}', values: 0+10x10}
      - {series: 'gateway_requests_abandoned_total{route="chat", stage="mid_answer"}', values: 0+10x10}
      - {series: 'gateway_requests_abandoned_total{route="chat", stage="unanswered"}', values: 0+1x10}
      - {series: 'gateway_requests_total{route="chat", outcome="stopped"}', values: 0+21x10}
      - {series: 'gateway_requests_total{route="chat", outcome="answered"}', values: 0+50x10}
    alert_rule_test:
      - {alertname: GatewayClientsGivingUp, eval_time: 2m, exp_alerts: []}
      - alertname: GatewayClientsGivingUp
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, route: hung}
            exp_annotations:
              summary: Over 5% of the clients of hung give up before any answer
              runbook_url: docs/runbooks.md#gatewayclientsgivingup

  - name: a route that stays on its backup fires; a short outage, or a few sessions, do not
    interval: 1m
    input_series:
      - {series: 'gateway_requests_on_backup_total{route="stuck"}', values: 0+10x30}
      - {series: 'gateway_requests_total{route="stuck", outcome="rescued"}', values: 0+10x30}
      - {series: 'gateway_requests_on_backup_total{route="short"}', values: 0+10x5 50+0x24}
      - {series: 'gateway_requests_total{route="short", outcome="answered"}', values: 0+10x30}
      - {series: 'gateway_requests_on_backup_total{route="sessions"}', values: 0+2x30}
      - {series: 'gateway_requests_total{route="sessions", outcome="answered"}', values: 0+10x30}
    alert_rule_test:
      - {alertname: GatewayLivingOnBackup, eval_time: 14m, exp_alerts: []}
      - alertname: GatewayLivingOnBackup
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, route: stuck}
            exp_annotations:
              summary: Backups answer most requests to stuck
              runbook_url: docs/runbooks.md#gatewaylivingonbackup

  - name: a route fires when every backup has a gap; one whole backup, or a rate limit, does not
    interval: 1m
    input_series:
      - {series: 'gateway_rehearsals_total{route="dry", provider="b", model="m", outcome="unsupported"}', values: 0+10x30}
      - {series: 'gateway_rehearsals_total{route="dry", provider="b", model="m", outcome="expressible"}', values: 0+50x30}
      - {series: 'gateway_rehearsals_total{route="real", provider="b", model="m", outcome="expressible"}', values: 0+60x30}
      - {series: 'gateway_rehearsals_total{route="real", provider="b", model="m", outcome="context_overflow"}', values: 0+1x30}
      - {series: 'gateway_rehearsals_total{route="real", provider="b", model="m", outcome="answered"}', values: 0+2x30}
      - {series: 'gateway_rehearsals_total{route="covered", provider="b", model="m", outcome="unsupported"}', values: 0+60x30}
      - {series: 'gateway_rehearsals_total{route="covered", provider="c", model="m", outcome="expressible"}', values: 0+60x30}
      - {series: 'gateway_rehearsals_total{route="covered", provider="c", model="m", outcome="answered"}', values: 0+1x30}
      - {series: 'gateway_rehearsals_total{route="covered", provider="c", model="m", outcome="rate_limit"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: GatewayRouteNotCovered, eval_time: 14m, exp_alerts: []}
      - alertname: GatewayRouteNotCovered
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, route: dry}
            exp_annotations:
              summary: No backup could take 95% of the requests to dry
              runbook_url: docs/runbooks.md#gatewayroutenotcovered
          - exp_labels: {severity: warning, route: real}
            exp_annotations:
              summary: No backup could take 95% of the requests to real
              runbook_url: docs/runbooks.md#gatewayroutenotcovered

  - name: a lost message fires; one that a retry delivered does not
    interval: 1m
    input_series:
      - {series: 'gateway_webhook_calls_total{webhook="1", outcome="failed"}', values: 0 0 0 1 1}
      - {series: 'gateway_webhook_calls_total{webhook="2", outcome="failed"}', values: 0+0x4}
      - {series: 'gateway_webhook_calls_total{webhook="2", outcome="retried"}', values: 0 1 2 2 2}
    alert_rule_test:
      - {alertname: GatewayWebhookFailing, eval_time: 2m, exp_alerts: []}
      - alertname: GatewayWebhookFailing
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, webhook: "1"}
            exp_annotations:
              summary: A message to webhook 1 under notify was lost
              runbook_url: docs/runbooks.md#gatewaywebhookfailing

  - name: a drain is no outage, and does not hide one
    interval: 1m
    input_series:
      - {series: 'gateway_requests_on_backup_total{route="drained"}', values: 0+60x30}
      - {series: 'gateway_requests_total{route="drained", outcome="answered"}', values: 0+59x30}
      - {series: 'gateway_requests_total{route="drained", outcome="rescued"}', values: 0+1x30}
      - {series: 'gateway_targets_skipped_total{route="drained", reason="drained"}', values: 0+60x30}
      - {series: 'gateway_requests_on_backup_total{route="both"}', values: 0+60x30}
      - {series: 'gateway_requests_total{route="both", outcome="answered"}', values: 0+0x30}
      - {series: 'gateway_requests_total{route="both", outcome="rescued"}', values: 0+60x30}
      - {series: 'gateway_targets_skipped_total{route="both", reason="drained"}', values: 0+60x30}
    alert_rule_test:
      - alertname: GatewayLivingOnBackup
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, route: both}
            exp_annotations:
              summary: "Backups answer most requests to both"
              runbook_url: docs/runbooks.md#gatewaylivingonbackup

  - name: a drain is recalled after a day
    interval: 4m
    input_series:
      - {series: 'gateway_target_state{provider="a", model="m"}', values: 9+0x400}
      - {series: 'gateway_target_state{provider="b", model="m"}', values: 6+0x400}
    alert_rule_test:
      - {alertname: GatewayLongDrain, eval_time: 23h, exp_alerts: []}
      - alertname: GatewayLongDrain
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: info, provider: a}
            exp_annotations:
              summary: "a, or a model of it, has been drained for a day"
              runbook_url: docs/runbooks.md#gatewaylongdrain

  - name: files that differ for long fire; a rollout, or another gateway, does not
    interval: 1m
    input_series:
      - {series: 'gateway_config_info{job="stuck", instance="a", config_hash="old"}', values: 1+0x20}
      - {series: 'gateway_config_info{job="stuck", instance="b", config_hash="new"}', values: 1+0x20}
      - {series: 'gateway_config_info{job="rolling", instance="a", config_hash="one"}', values: 1 1 1 stale}
      - {series: 'gateway_config_info{job="rolling", instance="b", config_hash="two"}', values: 1+0x20}
    alert_rule_test:
      - {alertname: GatewayReplicasDiffer, eval_time: 9m, exp_alerts: []}
      - alertname: GatewayReplicasDiffer
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: stuck}
            exp_annotations:
              summary: "The replicas run on 2 different priority files"
              runbook_url: docs/runbooks.md#gatewayreplicasdiffer

  - name: clients that are locked out, and a team past its budget, fire
    interval: 1m
    input_series:
      - {series: 'gateway_config_clients_locked_out{instance="a"}', values: 0 0 2 2 2}
      - {series: 'gateway_budget_used{kind="team", name="search", per="day"}', values: 90 99 101 101 101}
      - {series: 'gateway_budget_amount{kind="team", name="search", per="day"}', values: 100+0x4}
      - {series: 'gateway_budget_used{kind="client", name="laptop", per="day"}', values: 9+0x4}
      - {series: 'gateway_budget_amount{kind="client", name="laptop", per="day"}', values: 5+0x4}
    alert_rule_test:
      - {alertname: GatewayClientsLockedOut, eval_time: 1m, exp_alerts: []}
      - {alertname: GatewayTeamBudgetSpent, eval_time: 1m, exp_alerts: []}
      - alertname: GatewayClientsLockedOut
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Clients locked out by an unreadable key or a rejected file: 2"
              runbook_url: docs/runbooks.md#gatewayclientslockedout
      - alertname: GatewayTeamBudgetSpent
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, name: search}
            exp_annotations:
              summary: "Team search has spent its budget, and its requests are refused"
              runbook_url: docs/runbooks.md#gatewayteambudgetspent

  - name: a failing canary fires; a sound one, or another target, does not
    interval: 1m
    input_series:
      - {series: 'gateway_canary_share{route="chat", provider="a", model="bad"}', values: 0.05+0x20}
      - {series: 'gateway_canary_share{route="chat", provider="a", model="good"}', values: 0.05+0x20}
      - {series: 'gateway_attempts_total{route="chat", provider="a", model="bad", outcome="success"}', values: 0+4x20}
      - {series: 'gateway_attempts_total{route="chat", provider="a", model="bad", outcome="timeout"}', values: 0+1x20}
      - {series: 'gateway_attempts_total{route="chat", provider="a", model="good", outcome="success"}', values: 0+50x20}
      - {series: 'gateway_attempts_total{route="chat", provider="a", model="good", outcome="timeout"}', values: 0+1x20}
      - {series: 'gateway_attempts_total{route="chat", provider="a", model="usual", outcome="timeout"}', values: 0+9x20}
    alert_rule_test:
      - {alertname: GatewayCanaryFailing, eval_time: 4m, exp_alerts: []}
      - alertname: GatewayCanaryFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, route: chat, provider: a, model: bad}
            exp_annotations:
              summary: Over 10% of the calls to a/bad, a canary of chat, fail
              runbook_url: docs/runbooks.md#gatewaycanaryfailing

  - name: a batch that gives way only warns, and hides no failure of other requests
    interval: 1m
    input_series:
      - {series: 'gateway_requests_total{route="shared", outcome="rescued"}', values: 0+10x40}
      - {series: 'gateway_requests_total{route="shared", outcome="refused"}', values: 0+500x40}
      - {series: 'gateway_low_priority_turned_away_total{route="shared"}', values: 0+500x40}
      - {series: 'gateway_requests_total{route="hurt", outcome="rescued"}', values: 0+10x10}
      - {series: 'gateway_requests_total{route="hurt", outcome="failed"}', values: 0+2x10}
      - {series: 'gateway_requests_total{route="hurt", outcome="refused"}', values: 0+500x10}
      - {series: 'gateway_low_priority_turned_away_total{route="hurt"}', values: 0+500x10}
    alert_rule_test:
      - alertname: GatewayClientsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, route: hurt}
            exp_annotations:
              summary: Over 5% of requests to hurt fail
              runbook_url: docs/runbooks.md#gatewayclientsfailing
      - {alertname: GatewayLowPriorityTurnedAway, eval_time: 29m, exp_alerts: []}
      - alertname: GatewayLowPriorityTurnedAway
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, route: shared}
            exp_annotations:
              summary: shared has been turning low-priority requests away for half an hour
              runbook_url: docs/runbooks.md#gatewaylowpriorityturnedaway
