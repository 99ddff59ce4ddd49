apiVersion: 1
providers:
  - name: Tierwise
    type: file
    options:
      path: /etc/grafana/dashboards
