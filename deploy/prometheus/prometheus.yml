# The alerts know the nodes and the pools by their jobs' names.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: headrace-node
    scheme: https
    tls_config:
      ca_file: ca.crt
    # The keys that `headrace tenant add prometheus --admin` prints.
    basic_auth:
      username: ACCESS_KEY
      password_file: node-secret
    static_configs:
      - targets: ["node1.example.com:7400", "node2.example.com:7400"]

  # Of two nodes and no more: each examines every volume for as long as it is asked.
  - job_name: headrace-pools
    metrics_path: /metrics/pools
    scrape_interval: 1m
    scheme: https
    tls_config:
      ca_file: ca.crt
    basic_auth:
      username: ACCESS_KEY
      password_file: node-secret
    static_configs:
      - targets: ["node1.example.com:7400", "node2.example.com:7400"]

  # Loaders with `metrics="0.0.0.0:9400"`: a port for each local rank, and the job's keys.
  - job_name: headrace-loader
    basic_auth:
      username: ACCESS_KEY
      password_file: loader-secret
    static_configs:
      - targets: ["gpu1.example.com:9400", "gpu1.example.com:9401"]
