global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

# One job for each deployment. The alerts read the jobs whose names start with "ebbtide".
scrape_configs:
  - job_name: ebbtide
    static_configs:
      - targets: ["ebbtide:9712"]
