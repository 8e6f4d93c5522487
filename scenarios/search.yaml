name: search
about: Searching Japanese chat. An index of words misses parts of words, and trigrams find them.
params:
  messages: 500000
  searchers: 50
  writers: 5
  duration: 10s
  design: words
  # Whole words, parts of words, two keywords, and a login that stands for a name.
  queries: [会議, 資料, リリース, 議事録, ミーティ, スケジュ, プリケーション, セキュリ, 障害 サーバー, u7]
variants:
  words: { design: words }
  words-or-trigrams: { design: words-or-trigrams }
target:
  reference: chat
  search: "{{ design }}"
  messages: "{{ messages }}"
  users: "{{ [searchers + writers, 1000] | max }}"
  hall: 0
  rooms: 2000
  rooms_per_user: 50
scrape:
  url: /metrics
  every: 250ms
  series:
    cpu: process_cpu_seconds_total
    memory: process_resident_memory_bytes
    hits: chat_search_hits_total
groups:
  searchers:
    users: "{{ searchers }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - every: 500ms
        for: "{{ duration }}"
        steps:
          - get: "/search?q={{ queries[(user.index + round) % (queries | length)] }}"
            name: search
  writers:
    users: "{{ writers }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - get: /rooms
        save: { my_rooms: $.rooms }
      - every: 700ms
        for: "{{ duration }}"
        steps:
          - probe: post_to_searchable
            interval: 50ms
            write:
              - post: "/rooms/{{ choice(my_rooms) }}/messages"
                json: { text: "整理番号は {{ probe }} です。" }
            read:
              - get: "/search?q={{ probe }}"
headlines:
  hits found: server.hits.total
  search p50: search.p50
  post-to-searchable p99: post_to_searchable.p99
gates:
  - probes.post_to_searchable.shown > 0
  - words-or-trigrams.server.hits.total > words.server.hits.total
