apiVersion: 1
providers:
  - name: tutorstream
    type: file
    options: {path: /etc/grafana/dashboards}
