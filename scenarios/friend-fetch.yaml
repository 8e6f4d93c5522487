name: friend-fetch
about: Show 50 friends whose rows live in databases sharded by user id, as the shards multiply.
params:
  shards: 8
  pool: 64
  delay: 1ms # what the wire adds to each round trip
  users: 200000
  friends: 50
  cache: 10000
  rate: 25/s
  duration: 3s
  mariadb: "" # mysql://USER:PASSWORD@HOST:PORT, in place of SQLite
  design: parallel
  pool_size: "{{ pool }}"
variants:
  sequential: { design: sequential }
  grouped: { design: grouped }
  parallel: { design: parallel }
  parallel-small-pool: { design: parallel, pool_size: cores }
  cached: { design: cached }
sweep: { shards: [2, 8, 32, 128] }
target:
  reference: friends
  design: "{{ design }}"
  shards: "{{ shards }}"
  pool: "{{ pool_size }}"
  delay: "{{ delay }}"
  users: "{{ users }}"
  friends: "{{ friends }}"
  cache: "{{ cache }}"
  mariadb: "{{ mariadb }}"
scrape:
  url: /metrics
  every: 250ms
  series:
    queries: friends_queries_total
    overlapping: friends_overlapping_queries_total
    waiting: friends_query_seconds_total
    hits: friends_cache_hits_total
    link_delay: friends_link_delay_seconds
    cpu: process_cpu_seconds_total
groups:
  visitors:
    arrive: "{{ rate }}"
    for: "{{ duration }}"
    steps:
      # A prime stride gives every variant the same visitors, from all over the population.
      - set: { visitor: "{{ 1 + (user.index * 7919) % users }}" }
      - get: /users/{{ visitor }}/friends
        name: fetch
        check: '"missing":[]'
        save: { shown: $.friends }
      - get: /users/{{ visitor }}/seeded
        name: seeded
        save: { right: $.friends }
      - assert: shown == right
        message: user {{ visitor }}'s friends differ from the fixture's, in content or in order
headlines:
  friend list p50: fetch.p50
  friend list p90: fetch.p90
  queries per list: server.queries.total / fetch.count
  cache hit rate in percent:
    figure: 100 * server.hits.total / (server.hits.total + server.queries.total)
    variants: [cached]
  declared link delay: { figure: server.link_delay.last, variants: [sequential] }
  measured round trip: { figure: server.waiting.total / server.queries.total, variants: [sequential] }
gates:
  - sequential.server.queries.total == sequential.fetch.count * {{ friends }}
  # One query for each shard that holds a friend. That nears one per friend as shards grow.
  - grouped.server.queries.total / grouped.fetch.count > 0.9 * {{ (shards * (1 - (1 - 1 / shards) ** friends)) | round(2) }}
  - grouped.server.queries.total / grouped.fetch.count < 1.1 * {{ (shards * (1 - (1 - 1 / shards) ** friends)) | round(2) }}
  - parallel.server.queries.total == grouped.server.queries.total
  - parallel-small-pool.server.queries.total == grouped.server.queries.total
  # All of a list's queries but the first could overlap with another. With a pool of one, none does.
  - 4 * parallel.server.overlapping.total >= parallel.server.queries.total - parallel.fetch.count
  - parallel.fetch.p50 < sequential.fetch.p50
  # The cache saves a query for each hit, and most look-ups miss.
  - cached.server.queries.total + cached.server.hits.total == cached.fetch.count * {{ friends }}
  - cached.server.hits.total < cached.server.queries.total
