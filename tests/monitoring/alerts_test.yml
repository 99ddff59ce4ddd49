# For `promtool test rules`.
rule_files:
  - ../../config/alerts.yml

tests:
  - name: a hit rate that falls from 90% to 10%, on two replicas that are each too quiet to count
    interval: 1m
    input_series:
      - {series: 'tierwise_prompt_tokens_total{instance="a", model="m", kind="sent"}', values: 0+10000x120}
      - {series: 'tierwise_prompt_tokens_total{instance="b", model="m", kind="sent"}', values: 0+10000x120}
      - {series: 'tierwise_prompt_tokens_total{instance="a", model="m", kind="cached"}', values: 0+9000x60 541000+1000x59}
      - {series: 'tierwise_prompt_tokens_total{instance="b", model="m", kind="cached"}', values: 0+9000x60 541000+1000x59}
    alert_rule_test:
      - {eval_time: 70m, alertname: TierwiseHitRateCollapsed, exp_alerts: []}
      - eval_time: 95m
        alertname: TierwiseHitRateCollapsed
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: The cache hit rate of m has fallen to 10%.
              description: See the causes of cache misses, and the reasons for rewrites.

  - name: a model that never had a cache, and one that is hardly used
    interval: 1m
    input_series:
      - {series: 'tierwise_prompt_tokens_total{model="local", kind="sent"}', values: 0+50000x120}
      - {series: 'tierwise_prompt_tokens_total{model="local", kind="cached"}', values: 0x120}
      - {series: 'tierwise_prompt_tokens_total{model="rare", kind="sent"}', values: 0+100x120}
      - {series: 'tierwise_prompt_tokens_total{model="rare", kind="cached"}', values: 0+90x60 5400x59}
    alert_rule_test:
      - {eval_time: 95m, alertname: TierwiseHitRateCollapsed, exp_alerts: []}

  - name: a side model that costs more than is saved, beside a large holdout
    interval: 1m
    input_series:
      - {series: 'tierwise_group_cost_dollars_total{group="on", model="m", kind="direct"}', values: 0+1x120}
      - {series: 'tierwise_group_cost_dollars_total{group="on", model="m", kind="actual"}', values: 0+0.75x120}
      - {series: 'tierwise_group_cost_dollars_total{group="on", model="side", kind="actual"}', values: 0+0.5x120}
      - {series: 'tierwise_group_cost_dollars_total{group="holdout", model="m", kind="direct"}', values: 0+9x120}
      - {series: 'tierwise_group_cost_dollars_total{group="holdout", model="m", kind="actual"}', values: 0+9x120}
    alert_rule_test:
      - {eval_time: 20m, alertname: TierwiseLosingMoney, exp_alerts: []}
      - eval_time: 90m
        alertname: TierwiseLosingMoney
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Tierwise costs 25% more than direct calls would.
              description: See the cost of recall and side calls. A larger budget means fewer rewrites and recalls.

  - name: one replica that loses less than the other saves, and restarts
    interval: 1m
    input_series:
      - {series: 'tierwise_group_cost_dollars_total{group="on", instance="a", model="m", kind="direct"}', values: 0+1x120}
      - {series: 'tierwise_group_cost_dollars_total{group="on", instance="a", model="m", kind="actual"}', values: 0+0.5x120}
      - {series: 'tierwise_group_cost_dollars_total{group="on", instance="b", model="m", kind="direct"}', values: 0+1x50 0+1x69}
      - {series: 'tierwise_group_cost_dollars_total{group="on", instance="b", model="m", kind="actual"}', values: 0+1.25x50 0+1.25x69}
    alert_rule_test:
      - {eval_time: 90m, alertname: TierwiseLosingMoney, exp_alerts: []}

  - name: a cost that is measured higher on two replicas, beside an unclear sign, a passing one and too few to tell
    interval: 5m
    input_series:
      - {series: 'tierwise_holdout_change{instance="a", measure="cost", bound="low"}', values: 0.02x90}
      - {series: 'tierwise_holdout_change{instance="b", measure="cost", bound="low"}', values: 0.02x90}
      - {series: 'tierwise_holdout_change{instance="a", measure="failed_calls", bound="low"}', values: -0.01x90}
      - {series: 'tierwise_holdout_change{instance="a", measure="failed_calls", bound="value"}', values: 0.3x90}
      - {series: 'tierwise_holdout_change{instance="a", measure="repeated_reads", bound="low"}', values: -0.1x40 0.1x50}
      - {series: 'tierwise_holdout_change{instance="a", measure="subscription", bound="low"}', values: NaN+0x90}
    alert_rule_test:
      - {eval_time: 5h, alertname: TierwiseMeasuredWorse, exp_alerts: []}
      - eval_time: 7h
        alertname: TierwiseMeasuredWorse
        exp_alerts:
          - exp_labels: {severity: warning, measure: cost}
            exp_annotations:
              summary: Rewritten conversations are worse than held-out ones in cost.
              description: The whole 95% interval is above zero. See `tierwise stats --since 30d`.

  - name: a single fail-open fires at once, and clears
    interval: 1m
    input_series:
      - {series: 'tierwise_fail_open_total{instance="a", stage="store"}', values: 0x9 1x30}
      - {series: 'tierwise_fail_open_total{instance="a", stage="plan"}', values: 0x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: TierwiseFailingOpen, exp_alerts: []}
      - eval_time: 11m
        alertname: TierwiseFailingOpen
        exp_alerts:
          - exp_labels: {severity: warning, stage: store}
            exp_annotations:
              summary: Tierwise failed open at the stage store.
              description: Requests are still answered, but may cost more or go unarchived. The log has the cause.
      - {eval_time: 25m, alertname: TierwiseFailingOpen, exp_alerts: []}

  - name: a replica that stays down
    interval: 1m
    input_series:
      - {series: 'up{job="tierwise", instance="a"}', values: 1 1 0 0 0 0}
    alert_rule_test:
      - {eval_time: 3m, alertname: TierwiseDown, exp_alerts: []}
      - eval_time: 5m
        alertname: TierwiseDown
        exp_alerts:
          - exp_labels: {severity: critical, job: tierwise, instance: a}
            exp_annotations: {summary: Tierwise at a does not answer.}
