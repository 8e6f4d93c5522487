name: giant-like
about: One message gets a great many likes. Whether its updates grow, and what they cost everyone else.
needs: [login, connect, { create_room: room }, join, listen, { post: message }, like, watch_likes]
params:
  size: small
  likes: "{{ {'small': 100, 'full': 2000}[size] }}"
  interval: "{{ {'small': '50ms', 'full': '20ms'}[size] }}"
  members: "{{ {'small': 20, 'full': 100}[size] }}"
  clump: 10 # likes that come at the same moment, so that a race shows
  fans: 5 # of the members, who follow the count
  seeded: 0 # likes that the action `seed_likes` gives the message at the start
  bystanders: 5
  chatter: 250ms # between a bystander's messages
  max_like_growth: 1 # bytes for each like
  max_bystander_p99: 250ms
drain: 10s
setup:
  - do: login
  - do: connect
  - { do: create_room, args: { name: "{{ run.id }}-elsewhere" } }
  - set: { storm_elsewhere: "{{ room }}" }
  - { do: create_room, args: { name: "{{ run.id }}-likes" } }
  - { do: join, args: { room: "{{ room }}" } }
  - { do: listen, args: { room: "{{ room }}" } }
  - { do: post, args: { room: "{{ room }}", text: We have a new office } }
  - { do: seed_likes, args: { message: "{{ message }}", count: "{{ seeded }}" }, if: seeded > 0 }
groups:
  fans:
    users: "{{ [fans, members] | min }}"
    setup:
      - &enter
        steps:
          - do: login
          - do: connect
          - { do: join, args: &room { room: "{{ setup.room }}" } }
          - { do: listen, args: *room }
      - do: watch_likes
        args: { <<: *room, message: "{{ setup.message }}", counter: likes, from: "{{ seeded }}" }
    steps:
      - wait: 2s
      - mark: The likes begin
  members:
    users: "{{ [members - fans, 0] | max }}"
    setup: [*enter]
  # Each comes shortly before its like and leaves after it, so that the room stays small and only
  # the likes grow.
  likers:
    users: "{{ likes }}"
    ramp: "{{ likes * seconds(interval) }}s"
    setup: [do: login]
    steps:
      - { do: connect, timeout: 1m }
      - { do: join, args: *room, timeout: 1m }
      - { do: listen, args: *room, timeout: 1m }
      - wait: "{{ [2 + user.index // clump * clump * seconds(interval) - run.seconds, 0] | max | round(3) }}s"
      - { do: like, args: { <<: *room, message: "{{ setup.message }}" }, bump: likes, timeout: 1m }
      - wait: 500ms
      - disconnect
  bystanders:
    users: "{{ bystanders }}"
    setup:
      - do: login
      - do: connect
      - { do: join, args: &elsewhere { room: "{{ setup.storm_elsewhere }}" } }
      - { do: listen, args: *elsewhere }
    steps:
      - every: "{{ chatter }}"
        for: "{{ 2.5 + likes * seconds(interval) }}s"
        steps:
          - { do: post, args: { <<: *elsewhere, text: "{{ stamp(setup.storm_elsewhere) }}" }, timeout: 1m }
headlines:
  bystanders' p99: delivery.p99
  bytes that an update grows by for each like: recorded.likes_frame_growth.max
  bytes received: traffic.bytes_in
budgets:
  wrong counts:
    gate: counters.likes.behind + counters.likes.ahead == 0
    means: Members end with a count that differs from the likes given.
    cure: Add each like in one atomic step, and always send a last update after the last like.
  bytes of growth for each like:
    gate: recorded.likes_frame_growth.max <= {{ max_like_growth }}
    means: Each like resends every id, so one popular message will stall the whole server.
    cure: Send a count, and let a client ask who liked it.
  bystanders' p99:
    gate: delivery.p99 <= {{ max_bystander_p99 }}
    means: Likes in one room hold up the messages of another.
    cure: Serialise each update once for all its receivers, keep it small, and move slow work off the event loop.
gates:
  - counters.likes.sent == {{ likes }}

reference:
  include: reference
  params:
    size: full
    seeded: "{{ {'small': 1000, 'full': 76812}[size] }}"
    likes: 30
    interval: 200ms
    clump: 1
    fans: 1 # Only one parses the arrays, so that they load the server and not the generator.
    bystanders: 10
    chatter: 100ms
    design: ids
    count_at: $.likes
  variants:
    ids: { design: ids }
    ids-once: { design: ids-once }
    length: { design: length, count_at: $.likes.length }
  over_budget:
    ids: &slow [bytes of growth for each like, bystanders' p99]
    ids-once: *slow
  target: { reference: chat, likes: "{{ design }}", users: 18000, hall: 0, rooms: 0 }
  actions:
    seed_likes:
      - { post: "/messages/{{ args.message }}/seed-likes", json: { count: "{{ args.count }}" } }
  scrape:
    url: /metrics
    every: 250ms
    series:
      cpu: process_cpu_seconds_total
      memory: process_resident_memory_bytes
      lag: event_loop_lag_seconds
      serialisations: chat_like_serialisations_total
  headlines:
    event-loop lag: server.lag.max
  gates:
    # Where two likes overtake each other, the lower count is not sent. These allow for half.
    - ids.server.serialisations.total >= {{ likes * members // 2 }}
    - ids-once.server.serialisations.total == {{ likes }}
    # An id is 27 bytes with its quotes and comma.
    - ids-once.traffic.bytes_in - length.traffic.bytes_in > {{ 27 * seeded * likes * members // 2 }}
