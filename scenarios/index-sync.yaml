name: index-sync
about: Keep a search index of restaurants in step with its database, through a bulk update and a killed builder.
params:
  restaurants: 20000
  top_reviews: 1000
  rate: 100 # edits a second, some of several writes
  duration: 12s
  builders: 2
  partitions: 4
  scan_every: 3s
  merge_window: 250ms
  lag_budget: 5s # from a write until a search finds it, at p99
  bulk_share: 0.25 # of the restaurants, whose reviews the bulk update rewrites
  mariadb: "" # mysql://USER:PASSWORD@HOST:PORT, in place of SQLite
  kafka: "" # kafka://HOST:PORT, in place of the log in memory
  design: aggregated
  editors: 10
  slowdown: 1
  bulk: false
  reindex: false
variants:
  batch: { design: batch }
  cdc: { design: cdc }
  aggregated: { design: aggregated }
  # A tenth of the edits, to show what the cost of finding them depends on.
  batch-quiet: { design: batch, slowdown: 10 }
  cdc-quiet: { design: cdc, slowdown: 10 }
  # One statement rewrites many reviews, and the ordinary edits queue behind it.
  cdc-bulk: { design: cdc, bulk: true }
  aggregated-bulk: { design: aggregated, bulk: true }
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
  merge_window: "{{ merge_window }}"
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
      - repeat: 1
        if: "{{ bulk }}"
        steps:
          - wait: "{{ seconds(duration) / 6 }}s"
          - mark: a bulk update
          # It spares the most popular twentieth, whose many reviews would be most of the work.
          - patch: /reviews
            name: bulk_update
            json:
              first_parent: "{{ restaurants // 20 + 1 }}"
              last_parent: "{{ restaurants // 20 + (restaurants * bulk_share) | int }}"
              append: 価格は税込みです。
            timeout: 10m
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
  write-to-searchable p99 with a bulk update: { figure: searchable.p99, variants: &bulk [cdc-bulk, aggregated-bulk] }
  documents built with a bulk update: { figure: server.documents.total, variants: *bulk }
  changes: { figure: server.changes.total, variants: [cdc, cdc-quiet] }
  time to find them by scanning: { figure: server.finding.total, variants: [batch, batch-quiet] }
  time to find them in the log: { figure: server.finding.total, variants: [cdc, cdc-quiet] }
  full re-index: { figure: reindex.max, variants: [reindex-1-builder, reindex-2-builders] }
gates:
  - server.failures.total == 0
  - server.kills.total == {{ 0 if reindex else 1 }}
  # A write may just miss a scan. `cdc-bulk` has no budget, since it is there to fall behind.
  - batch.searchable.p99 < {{ lag_budget }} + {{ scan_every }}
  - cdc.searchable.p99 < {{ lag_budget }}
  - aggregated.searchable.p99 < {{ lag_budget }}
  - aggregated-bulk.searchable.p99 < {{ lag_budget }}
  # `cdc` builds a document for each row of the bulk update, and `aggregated` for each restaurant.
  - aggregated-bulk.server.documents.total < cdc-bulk.server.documents.total
  - aggregated-bulk.server.documents.total >= {{ (restaurants * bulk_share) | int }}
  # Ten times the changes cost `batch` about the same to find, and `cdc` about ten times as much.
  - batch.server.changes.total > 5 * batch-quiet.server.changes.total
  - batch.server.rows_read.total < 2 * batch-quiet.server.rows_read.total
  - cdc.server.rows_read.total > 5 * cdc-quiet.server.rows_read.total
  - cdc.server.rows_read.total < 2 * cdc.server.changes.total
  - aggregated.server.documents.total < cdc.server.documents.total
  - reindex-1-builder.server.documents.total == {{ restaurants }}
  - reindex-2-builders.server.documents.total == {{ restaurants }}
