global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # Compose's DNS lists every replica, so `--scale processor=3` needs no change here.
  - job_name: tutorstream-processor
    dns_sd_configs:
      - {names: [processor], type: A, port: 8700}
  - job_name: tutorstream-api
    static_configs:
      - targets: ["api:8700"]
  - job_name: tutorstream-refit
    static_configs:
      - targets: ["refit:8700"]
