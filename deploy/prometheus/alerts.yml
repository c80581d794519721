# docs/operations.md says what to do about each.
groups:
  - name: headrace-nodes
    rules:
      - alert: HeadraceNodeDown
        expr: up{job="headrace-node"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: HeadraceNoNodes
        expr: absent(up{job="headrace-node"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No node answers"

      - alert: HeadraceCatalogDown
        expr: max by (job) (headrace_node_catalog_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node reaches the catalog"

      - alert: HeadraceNodeCutOff
        expr: |
          headrace_node_catalog_up == 0
          and on (job) max by (job) (headrace_node_catalog_up) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost the catalog, and goes by old keys and rules"

      - alert: HeadraceFetchesFail
        expr: rate(headrace_node_failed_fetches_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to fetch from origins or nodes"

      - alert: HeadraceCacheDamaged
        expr: increase(headrace_node_damaged_blocks_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had blocks that failed their checksums"

      - alert: HeadraceCacheThrashes
        expr: |
          sum by (job) (rate(headrace_node_hit_bytes_total[15m]))
            < 0.5 * sum by (job) (rate(headrace_node_served_bytes_total[15m]))
          and sum by (job) (rate(headrace_node_evicted_blocks_total[15m])) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "The caches are full, and miss over half of what is read"

      - alert: HeadraceRefusals
        expr: rate(headrace_node_refusals_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing a key, or for a grant, a quota or a rule"

      - alert: HeadraceDecodersFail
        expr: increase(headrace_node_failed_decodes_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "Decoding workers of {{ $labels.instance }} crash or take too long"

      - alert: HeadraceIntentStalled
        expr: max by (job, tenant) (headrace_intents{state="stalled"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "An intent of {{ $labels.tenant }} is stalled"

  - name: headrace-pools
    rules:
      - alert: HeadracePoolFailed
        expr: max by (volume, pool) (headrace_pool_unreadable_objects) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Files of {{ $labels.volume }} cannot be read from the pool {{ $labels.pool }}"

      - alert: HeadracePoolDegraded
        expr: |
          max by (volume, pool) (
            headrace_pool_degraded_objects + headrace_pool_members - headrace_pool_members_up
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} of {{ $labels.volume }} lacks a member or shards"

      - alert: HeadracePoolsUnknown
        expr: |
          max by (job) (headrace_pools_known) == 0
          or max by (job) (up{job="headrace-pools"}) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A volume's pools cannot be examined"

  - name: headrace-loaders
    rules:
      - alert: HeadraceTrainingWaits
        expr: |
          rate(headrace_loader_stall_seconds_total[5m])
            / rate(headrace_loader_running_seconds_total[5m]) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.rank }} waits for data for over 5% of its time"

      - alert: HeadraceTrainingStuck
        expr: |
          increase(headrace_loader_batches_total[5m]) == 0
          and (
            rate(headrace_loader_stall_seconds_total[5m]) > 0.9
            or rate(headrace_loader_start_seconds_total[5m]) > 0.9
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Rank {{ $labels.rank }} is waiting, and gets no batch"

      - alert: HeadraceSourceFails
        expr: increase(headrace_loader_source_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Reads of {{ $labels.source }} have failed on rank {{ $labels.rank }}, or were damaged"

      - alert: HeadraceStoreOverloaded
        expr: |
          sum by (job, source) (
            rate(headrace_loader_source_throttled_total[5m])
            + rate(headrace_loader_source_server_errors_total[5m])
          ) > 0.01 * sum by (job, source) (rate(headrace_loader_source_requests_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.source }} answers over 1% of requests with 429 or 5xx"

      - alert: HeadraceHostCacheFails
        expr: sum by (job, instance) (rate(headrace_loader_source_fallbacks_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The host cache of {{ $labels.instance }} is full or failing"
