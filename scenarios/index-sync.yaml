name: index-sync
about: Keep a search index of restaurants in step with its database, while a builder is killed midway.
params:
  restaurants: 20000
  top_reviews: 1000
  rate: 100 # edits a second, some of several writes
  duration: 12s
  builders: 2
  partitions: 4
  scan_every: 3s
  mariadb: "" # mysql://USER:PASSWORD@HOST:PORT, in place of SQLite
  kafka: "" # kafka://HOST:PORT, in place of the log in memory
  design: aggregated
  editors: 10
  slowdown: 1
  reindex: false
variants:
  batch: { design: batch }
  cdc: { design: cdc }
  aggregated: { design: aggregated }
  # A tenth of the edits, to show what the cost of finding them depends on.
  batch-quiet: { design: batch, slowdown: 10 }
  cdc-quiet: { design: cdc, slowdown: 10 }
  # From an empty index to a full one, with no edits.
  reindex-1-builder: { reindex: true, builders: 1 }
  reindex-2-builders: { reindex: true, builders: 2 }
target:
  reference: sync
  design: "{{ design }}"
  restaurants: "{{ restaurants }}"
  top_reviews: "{{ top_reviews }}"
  index: "{{ 'empty' if reindex else 'full' }}"
  builders: "{{ builders }}"
  partitions: "{{ partitions }}"
  scan_every: "{{ scan_every }}"
  mariadb: "{{ mariadb }}"
  kafka: "{{ kafka }}"
scrape:
  url: /metrics
  every: 250ms
  series:
    consumer_lag: { metric: sync_consumer_lag, by: partition }
    builder_time: { metric: sync_busy_seconds_total, by: partition }
    # The most popular restaurant has the id 1.
    hot_partition_time: 'sync_busy_seconds_total{partition="keyed-1"}'
    finding: sync_finding_seconds_total
    rows_read: sync_rows_read_total
    changes: sync_changes_total
    documents: sync_documents_total
    kills: sync_kills_total
    failures: sync_failures_total
    cpu: process_cpu_seconds_total
groups:
  editors:
    users: "{{ editors }}"
    steps:
      - every: "{{ editors * slowdown / rate }}s"
        for: "{{ duration }}"
        if: "{{ not reindex }}"
        steps:
          # Popular restaurants change more often, and have more reviews to build from.
          - set: { restaurant: "{{ zipf(restaurants) + 1 }}" }
          - pick:
              - weight: 15
                steps:
                  - probe: searchable
                    write:
                      - post: /reviews
                        json: { parent_id: "{{ restaurant }}", text: "また来ます。{{ probe }}" }
                    read:
                      - get: "/search?q={{ probe }}"
                    at: $.hits
                    timeout: 120s
              - weight: 45
                steps:
                  - post: /reviews
                    json: { parent_id: "{{ restaurant }}", text: 寿司が美味しかったです。 }
                    save: { review: $.id }
                  - pick:
                      - weight: 3
                        steps: []
                      # A photo reaches its restaurant only through its review.
                      - steps: [{ post: /photos, json: { parent_id: "{{ review }}", text: 店の外観 } }]
                      - steps: [delete: "/reviews/{{ review }}"]
              # Moves only `updated_at`.
              - weight: 35
                steps: [{ patch: "/restaurants/{{ restaurant }}", json: {} }]
              - weight: 5
                steps:
                  - post: /restaurants
                    json: { text: 新しい食堂 }
                    save: { opened: $.id }
                  - delete: "/restaurants/{{ opened }}"
                    if: "{{ random(2) == 0 }}"
      - barrier: edited
  operator:
    users: 1
    steps:
      - post: /reindex
        if: "{{ reindex }}"
        name: reindex
        timeout: 1h
      - repeat: 1
        if: "{{ not reindex }}"
        steps:
          - wait: "{{ seconds(duration) / 3 }}s"
          - mark: kill a builder
          - post: /kill-builder
      - barrier: edited
      - get: /audit
        check: { missing: 0, stale: 0, extra: 0 }
        timeout: 1h
headlines:
  write-to-searchable p50: { figure: searchable.p50, variants: &designs [batch, cdc, aggregated] }
  write-to-searchable p99: { figure: searchable.p99, variants: *designs }
  documents built per change: { figure: server.documents.total / server.changes.total, variants: *designs }
  hot partition's share of the work in percent:
    figure: 100 * server.hot_partition_time.total / server.builder_time.total
    variants: [aggregated]
  changes: { figure: server.changes.total, variants: [cdc, cdc-quiet] }
  time to find them by scanning: { figure: server.finding.total, variants: [batch, batch-quiet] }
  time to find them in the log: { figure: server.finding.total, variants: [cdc, cdc-quiet] }
  full re-index: { figure: reindex.max, variants: [reindex-1-builder, reindex-2-builders] }
gates:
  - server.failures.total == 0
  - server.kills.total == {{ 0 if reindex else 1 }}
  # Ten times the changes cost `batch` about the same to find, and `cdc` about ten times as much.
  - batch.server.changes.total > 5 * batch-quiet.server.changes.total
  - batch.server.rows_read.total < 2 * batch-quiet.server.rows_read.total
  - cdc.server.rows_read.total > 5 * cdc-quiet.server.rows_read.total
  - cdc.server.rows_read.total < 2 * cdc.server.changes.total
  - aggregated.server.documents.total < cdc.server.documents.total
  - reindex-1-builder.server.documents.total == {{ restaurants }}
  - reindex-2-builders.server.documents.total == {{ restaurants }}
