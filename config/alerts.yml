groups:
  - name: tierwise
    rules:
      # Compared with the day before, since some providers never report a cache.
      - alert: TierwiseHitRateCollapsed
        expr: |
          sum by (model) (increase(tierwise_prompt_tokens_total{kind="cached"}[15m]))
            / (sum by (model) (increase(tierwise_prompt_tokens_total{kind="sent"}[15m])) > 200000) < 0.3
          and
          sum by (model) (increase(tierwise_prompt_tokens_total{kind="cached"}[1d] offset 15m))
            / sum by (model) (increase(tierwise_prompt_tokens_total{kind="sent"}[1d] offset 15m)) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The cache hit rate of {{ $labels.model }} has fallen to {{ $value | humanizePercentage }}."
          description: See the causes of cache misses, and the reasons for rewrites.

      # Over all models, since a side model has a cost and saves nothing itself. A rewrite is paid for before it
      # saves, hence the hour and the margin. Requests that go out untouched would hide a loss, and are left out.
      - alert: TierwiseLosingMoney
        expr: |
          sum(increase(tierwise_group_cost_dollars_total{group="on", kind="actual"}[1h]))
            / (sum(increase(tierwise_group_cost_dollars_total{group="on", kind="direct"}[1h])) > 0.5) - 1 > 0.05
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Tierwise costs {{ $value | humanizePercentage }} more than direct calls would."
          description: See the cost of recall and side calls. A larger budget means fewer rewrites and recalls.

      # The real bills, and not our estimate. Replicas report the same archive, so they are never summed. An interval
      # that is looked at all day will stray now and then, hence the wait.
      - alert: TierwiseMeasuredWorse
        expr: min by (measure) (tierwise_holdout_change{bound="low"}) > 0
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: "Rewritten conversations are worse than held-out ones in {{ $labels.measure }}."
          description: The whole 95% interval is above zero. See `tierwise stats --since 30d`.

      - alert: TierwiseFailingOpen
        expr: sum by (stage) (increase(tierwise_fail_open_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Tierwise failed open at the stage {{ $labels.stage }}."
          description: Requests are still answered, but may cost more or go unarchived. The log has the cause.

      - alert: TierwiseDown
        expr: up{job="tierwise"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Tierwise at {{ $labels.instance }} does not answer."
