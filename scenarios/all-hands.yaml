name: all-hands
about: An @all to the room that holds the whole company. When the first, the median and the last get it.
needs: [login, connect, { create_room: room }, join, listen, post]
params:
  size: small
  members: "{{ {'small': 200, 'full': 10000}[size] }}"
  announcements: "{{ {'small': 5, 'full': 10}[size] }}"
  interval: 1s
  max_last_receiver: 2s
setup:
  - do: login
  - do: connect
  - { do: create_room, args: { name: "{{ run.id }}-all-hands" } }
groups:
  president:
    users: 1
    setup: &enter
      - do: login
      - do: connect
      - { do: join, args: &room { room: "{{ setup.room }}" } }
      - { do: listen, args: *room }
    steps:
      - wait: "{{ interval }}"
      - every: "{{ interval }}"
        times: "{{ announcements }}"
        steps:
          - do: post
            name: post
            args: { <<: *room, text: "@all {{ text(200) }} {{ stamp(setup.room) }}" }
  staff:
    users: "{{ members - 1 }}"
    setup: *enter
headlines:
  first receiver: delivery_first.p50
  median receiver: delivery.p50
  last receiver: delivery_last.p50
budgets:
  lost deliveries:
    gate: delivery.lost == 0
    means: Some members of a large room never get an announcement.
    cure: Queue for each connection, and close one that falls behind so that it catches up. Never drop a frame silently.
  last receiver:
    gate: delivery_last.max <= {{ max_last_receiver }}
    means: A message to a large room takes too long to reach everyone.
    cure: Serialise it once, write to the sockets without waiting for each, and keep per-member work such as queries out of the loop.
gates:
  - delivery.delivered == {{ announcements * (members - 1) }}

reference:
  include: reference
  params:
    size: full
    members: "{{ {'small': 200, 'full': 18000}[size] }}"
    nodes: 1
    redis: "" # redis://HOST makes each node a process, with Redis Streams between them
  variants:
    one-node: { nodes: 1 }
    three-nodes: { nodes: 3 }
  target:
    reference: chat
    users: "{{ members + 1 }}"
    rooms: 0
    nodes: "{{ nodes }}"
    redis: "{{ redis }}"
  actions:
    # The service starts with everyone in room 0.
    create_room: [set: { room: 0 }]
    join: []
  scrape:
    url: /metrics
    every: 250ms
    series:
      cpu: process_cpu_seconds_total
      memory: process_resident_memory_bytes
      lag: { metric: event_loop_lag_seconds, by: node }
