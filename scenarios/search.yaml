name: search
about: People search Japanese chat. Whether parts of words are found, how soon a post is, and whether outsiders find it too.
needs: [login, connect, { create_room: room }, join, listen, post, { search: found }]
params:
  size: small
  messages: "{{ {'small': 1000, 'full': 20000}[size] }}"
  own_messages: "{{ messages }}" # how many of them the storm posts
  searchers: "{{ {'small': 10, 'full': 50}[size] }}"
  writers: 5
  duration: "{{ {'small': '5s', 'full': '10s'}[size] }}"
  # Whole words, parts of words, two keywords, and a login that stands for a name.
  queries: [会議, 資料, リリース, 議事録, ミーティ, スケジュ, プリケーション, セキュリ, 障害 サーバー, u7]
  hits_at: $ # where a reply has its results, if it also repeats the query
  private_rooms: true # false if anyone may search any room
  max_missed_parts: 0 # of three
  max_search_p99: 500ms
  max_search_lag: 5s
setup:
  - do: login
  - do: connect
  - { do: create_room, args: { name: "{{ run.id }}-search" } }
groups:
  searchers:
    users: "{{ searchers }}"
    setup:
      - &enter
        steps:
          - do: login
          - do: connect
          - { do: join, args: &room { room: "{{ setup.room }}" } }
          - { do: listen, args: *room }
      - for_each: "{{ range(user.index, own_messages, searchers) | list }}"
        steps:
          - set: { storm_topics: [会議, 資料, リリース, 議事録, ミーティング, スケジュール, アプリケーション, セキュリティ, 障害, サーバー] }
          - { do: post, args: { <<: *room, text: "{{ zipf(storm_topics) }}と{{ zipf(storm_topics) }}の件、確認しました。{{ item }}" } }
    steps:
      - every: 500ms
        for: "{{ duration }}"
        steps:
          - { do: search, name: search, args: { query: "{{ queries[(user.index + round) % (queries | length)] }}" } }
      - barrier: indexed
      - { do: search, args: &secret { query: "secret{{ run.id }}" } }
      - record: { leaked_hits: "{{ 1 if 'secret' ~ run.id in found | join(' ') else 0 }}" }
  writers:
    users: "{{ writers }}"
    setup: [*enter]
    steps:
      - every: 700ms
        for: "{{ duration }}"
        steps:
          - probe: post_to_searchable
            interval: 50ms
            at: "{{ hits_at }}"
            write: [{ do: post, args: { <<: *room, text: "整理番号は {{ probe }} です。" } }]
            read: [{ do: search, args: { query: "{{ probe }}" } }]
  # Alone in a room with one message, so it knows just what each search must find.
  loner:
    users: 1
    setup:
      - do: login
      - do: connect
      - { do: create_room, args: { name: "{{ run.id }}-alone" } }
      - { do: join, args: &alone { room: "{{ room }}" } }
      - { do: listen, args: *alone }
      - { do: post, args: { <<: *alone, text: "明日はプラネタリウムに行きます。 secret{{ run.id }}" } }
    steps:
      - set: { found: [] }
      - repeat: forever
        for: 30s
        until: found | length > 0
        steps: [wait: 200ms, { do: search, args: *secret }]
      - assert: found | length == 1 and 'secret' ~ run.id in found[0]
        message: a word that is in one message found {{ found | length }}, beginning {{ found[:2] }}
      - for_each: [プラネタ, ラネタリ, タリウム]
        steps:
          - { do: search, args: { query: "{{ item }}" } }
          - record: { missed_parts: "{{ 0 if '行きます' in found | join(' ') else 1 }}" }
      - barrier: indexed
headlines:
  search p50: search.p50
  post-to-searchable p99: post_to_searchable.p99
  parts of a word missed: recorded.missed_parts.sum
budgets:
  wrong results:
    gate: errors.check == 0
    means: A search for a whole word misses the message that has it, or finds others.
    cure: Index every message once, and split queries into words just as messages are split.
  parts of a word missed:
    gate: recorded.missed_parts.sum <= {{ max_missed_parts }}
    means: Japanese has no spaces, so people search for parts of words, and those find nothing.
    cure: Also index every three consecutive characters, and use that for keywords of three or more.
  outsiders who found a message:
    if: private_rooms
    gate: recorded.leaked_hits.sum == 0
    means: Search shows people the messages of rooms that they are not in.
    cure: Make the user's rooms a part of the query.
  search p99:
    gate: search.p99 <= {{ max_search_p99 }}
    means: Searches are slow.
    cure: Search an index and not the messages, and return the newest hits without scoring them all.
  post to searchable, p99:
    gate: post_to_searchable.p99 <= {{ max_search_lag }}
    means: A new message takes too long to be found.
    cure: Index each message as it is posted, and refresh the index about once a second.
gates:
  - errors.total == errors.check
  - probes.post_to_searchable.shown > 0

reference:
  include: reference
  params:
    size: full
    messages: "{{ {'small': 1000, 'full': 500000}[size] }}"
    own_messages: 0
    design: words
  variants:
    words: { design: words }
    words-or-trigrams: { design: words-or-trigrams }
  over_budget: { words: parts of a word missed }
  target:
    reference: chat
    search: "{{ design }}"
    messages: "{{ messages }}"
    users: "{{ [searchers + writers + 2, 1000] | max }}"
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
  headlines:
    hits found: server.hits.total
  gates:
    - words-or-trigrams.server.hits.total > words.server.hits.total
