global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tierwise
    static_configs:
      # List each replica, never a load balancer in front of them: each has counters of its own.
      - targets: ["tierwise:8787"]
