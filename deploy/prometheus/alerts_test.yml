# For `promtool test rules`: each alert fires for its fault, and for nothing else.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: A node is down
    interval: 1m
    input_series:
      - &up {series: 'up{job="headrace-node", instance="a"}', values: 1+0x60}
      - series: 'up{job="headrace-node", instance="b"}'
        values: 0+0x60
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceNodeDown"}', value: 1}

  - name: Every node is down
    interval: 1m
    input_series:
      - series: 'up{job="headrace-node", instance="a"}'
        values: 0+0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceNoNodes"}', value: 1}
          - {labels: '{alertname="HeadraceNodeDown"}', value: 1}

  - name: Pools have lost a member, shards and files, and one cannot be examined
    interval: 1m
    input_series:
      - *up
      - {series: 'headrace_pools_known{job="headrace-pools"}', values: 0+0x60}
      - {series: 'headrace_pool_unreadable_objects{volume="v", pool="sound"}', values: 0+0x60}
      - {series: 'headrace_pool_unreadable_objects{volume="v", pool="shards"}', values: 1+0x60}
      - {series: 'headrace_pool_degraded_objects{volume="v", pool="sound"}', values: 0+0x60}
      - {series: 'headrace_pool_degraded_objects{volume="v", pool="shards"}', values: 7+0x60}
      - {series: 'headrace_pool_degraded_objects{volume="v", pool="member"}', values: 0+0x60}
      - {series: 'headrace_pool_members{volume="v", pool="sound"}', values: 3+0x60}
      - {series: 'headrace_pool_members{volume="v", pool="shards"}', values: 3+0x60}
      - {series: 'headrace_pool_members{volume="v", pool="member"}', values: 3+0x60}
      - {series: 'headrace_pool_members_up{volume="v", pool="sound"}', values: 3+0x60}
      - {series: 'headrace_pool_members_up{volume="v", pool="shards"}', values: 3+0x60}
      - {series: 'headrace_pool_members_up{volume="v", pool="member"}', values: 2+0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadracePoolFailed"}', value: 1}
          - {labels: '{alertname="HeadracePoolDegraded"}', value: 2}
          - {labels: '{alertname="HeadracePoolsUnknown"}', value: 1}

  - name: Neither of the nodes that examine the pools can be scraped
    interval: 1m
    input_series:
      - *up
      - {series: 'up{job="headrace-pools", instance="a"}', values: 0+0x60}
      - {series: 'up{job="headrace-pools", instance="b"}', values: 1+0x20 0+0x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 45m
        exp_samples: []
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadracePoolsUnknown"}', value: 1}

  - name: The catalog is down
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_node_catalog_up{job="headrace-node", instance="a"}'
        values: 0+0x60
      - series: 'headrace_node_catalog_up{job="headrace-node", instance="b"}'
        values: 0+0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceCatalogDown"}', value: 1}

  - name: One node has lost it
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_node_catalog_up{job="headrace-node", instance="a"}'
        values: 1+0x60
      - series: 'headrace_node_catalog_up{job="headrace-node", instance="b"}'
        values: 0+0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceNodeCutOff"}', value: 1}

  - name: An origin fails
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_node_failed_fetches_total{job="headrace-node", instance="a"}'
        values: 0+3x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceFetchesFail"}', value: 1}

  - name: A block was damaged a while ago
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_node_damaged_blocks_total{job="headrace-node", instance="a"}'
        values: 0+0x20 1+0x40
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceCacheDamaged"}', value: 1}

  - name: The cache is too small
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_node_served_bytes_total{job="headrace-node", instance="a"}'
        values: 0+100x60
      - series: 'headrace_node_hit_bytes_total{job="headrace-node", instance="a"}'
        values: 0+40x60
      - series: 'headrace_node_evicted_blocks_total{job="headrace-node", instance="a"}'
        values: 0+5x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceCacheThrashes"}', value: 1}

  - name: A key is wrong
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_node_refusals_total{job="headrace-node", instance="a"}'
        values: 0+90x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceRefusals"}', value: 1}

  - name: Decoders crash
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_node_failed_decodes_total{job="headrace-node", instance="a"}'
        values: 0+1x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceDecodersFail"}', value: 1}

  - name: Two nodes tell of one stalled intent
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_intents{job="headrace-node", instance="a", tenant="t", state="stalled"}'
        values: 1+0x60
      - series: 'headrace_intents{job="headrace-node", instance="b", tenant="t", state="stalled"}'
        values: 1+0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceIntentStalled"}', value: 1}

  - name: A rank waits for a tenth of its time
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_loader_running_seconds_total{job="headrace-loader", instance="g", rank="0"}'
        values: 0+60x60
      - series: 'headrace_loader_stall_seconds_total{job="headrace-loader", instance="g", rank="0"}'
        values: 0+6x60
      - series: 'headrace_loader_batches_total{job="headrace-loader", instance="g", rank="0"}'
        values: 0+9x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceTrainingWaits"}', value: 1}

  - name: A rank gets nothing
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_loader_running_seconds_total{job="headrace-loader", instance="g", rank="0"}'
        values: 0+60x60
      - series: 'headrace_loader_stall_seconds_total{job="headrace-loader", instance="g", rank="0"}'
        values: 0+0x50 60+60x9
      - series: 'headrace_loader_batches_total{job="headrace-loader", instance="g", rank="0"}'
        values: 0+9x50 450+0x9
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceTrainingStuck"}', value: 1}

  - name: A rank never gets its first batch
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_loader_start_seconds_total{job="headrace-loader", instance="g", rank="0"}'
        values: 0+60x60
      - series: 'headrace_loader_batches_total{job="headrace-loader", instance="g", rank="0"}'
        values: 0+0x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceTrainingStuck"}', value: 1}

  - name: A read has failed
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_loader_source_failures_total{job="headrace-loader", instance="g", rank="0", source="web"}'
        values: 0+0x55 1+0x5
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceSourceFails"}', value: 1}

  - name: The store throttles
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_loader_source_requests_total{job="headrace-loader", instance="g", rank="0", source="web"}'
        values: 0+1000x60
      - series: 'headrace_loader_source_throttled_total{job="headrace-loader", instance="g", rank="0", source="web"}'
        values: 0+8x60
      - series: 'headrace_loader_source_server_errors_total{job="headrace-loader", instance="g", rank="0", source="web"}'
        values: 0+8x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceStoreOverloaded"}', value: 1}

  - name: A host's disk is full
    interval: 1m
    input_series:
      - *up
      - series: 'headrace_loader_source_fallbacks_total{job="headrace-loader", instance="g", rank="0", source="web"}'
        values: 0+2x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="HeadraceHostCacheFails"}', value: 1}

  - name: A restart, a cold cache that has room, one failed fetch, and a trainer that pauses by itself
    interval: 1m
    input_series:
      - *up
      - series: 'up{job="headrace-node", instance="b"}'
        values: 1+0x58 0 0
      - series: 'headrace_node_catalog_up{job="headrace-node", instance="a"}'
        values: 1+0x60
      - series: 'headrace_node_served_bytes_total{job="headrace-node", instance="a"}'
        values: 0+100x60
      - series: 'headrace_node_hit_bytes_total{job="headrace-node", instance="a"}'
        values: 0+0x60
      - series: 'headrace_node_evicted_blocks_total{job="headrace-node", instance="a"}'
        values: 0+0x60
      - series: 'headrace_node_failed_fetches_total{job="headrace-node", instance="a"}'
        values: 0+0x55 1+0x5
      - series: 'headrace_node_refusals_total{job="headrace-node", instance="a"}'
        values: 0+5x60
      - series: 'headrace_loader_running_seconds_total{job="headrace-loader", instance="g", rank="0"}'
        values: 0+60x60
      - series: 'headrace_loader_stall_seconds_total{job="headrace-loader", instance="g", rank="0"}'
        values: 0+1x60
      - series: 'headrace_loader_batches_total{job="headrace-loader", instance="g", rank="0"}'
        values: 9+0x60
      - series: 'headrace_loader_source_requests_total{job="headrace-loader", instance="g", rank="0", source="web"}'
        values: 0+1000x60
      - series: 'headrace_loader_source_throttled_total{job="headrace-loader", instance="g", rank="0", source="web"}'
        values: 0+2x60
      - series: 'headrace_loader_source_server_errors_total{job="headrace-loader", instance="g", rank="0", source="web"}'
        values: 0+2x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples: []
