global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: skerry  # The alerts look for this name.
    authorization:
      credentials_file: skerry-token  # From `skerry token create prometheus --role metrics`.
    static_configs:
      - targets: ["127.0.0.1:8750"]
