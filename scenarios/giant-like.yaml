name: giant-like
about: One message has 76,812 likes and gets some more. What each broadcast costs everyone else.
params:
  seeded: 76812
  likes: 30
  interval: 200ms
  members: 100
  bystanders: 10
  design: ids
  count_at: $.likes
variants:
  ids: { design: ids }
  ids-once: { design: ids-once }
  length: { design: length, count_at: $.likes.length }
target:
  reference: chat
  likes: "{{ design }}"
  seeded_likes: "{{ seeded }}"
  users: 18000
  hall: "{{ members }}"
  rooms: 0
scrape:
  url: /metrics
  every: 250ms
  series:
    cpu: process_cpu_seconds_total
    memory: process_resident_memory_bytes
    lag: event_loop_lag_seconds
    serialisations: chat_like_serialisations_total
groups:
  # Only the fan parses the frames, so that the arrays load the server and not the generator.
  fan:
    users: 1
    headers: { X-User: "{{ user.id }}" }
    steps:
      - post: /rooms
        json: { name: Elsewhere, members: "{{ range(members, members + bystanders) | list }}" }
        save: { room: $.id }
      - delete: "/rooms/{{ room }}/membership"
      - barrier: furnished
        share: { room: "{{ room }}" }
      - connect: /ws
      - expect: { type: hello }
      - watch: likes
        match: { type: likes }
        at: "{{ count_at }}"
        from: "{{ seeded }}"
      - barrier: ready
      # The timeline starts with the bystanders at peace.
      - wait: 1s
      - mark: The likes begin
      - every: "{{ interval }}"
        times: "{{ likes }}"
        steps:
          - send: { type: like, message: 1 }
            bump: likes
  members:
    users: "{{ members - 1 }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - connect: /ws
      - expect: { type: hello }
      - listen: 0
      - barrier: ready
  bystanders:
    users: "{{ bystanders }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - barrier: furnished
      - connect: /ws
      - expect: { type: hello }
      - listen: elsewhere
      - barrier: ready
      - every: 100ms
        for: "{{ 1 + likes * seconds(interval) }}s"
        steps:
          - send: { type: post, room: "{{ shared.room[0] }}", text: "{{ stamp('elsewhere') }}" }
headlines:
  bystanders' p99: delivery.p99
  event-loop lag: server.lag.max
  bytes received: traffic.bytes_in
gates:
  - counters.likes.sent == {{ likes }}
  - ids.server.serialisations.total == {{ likes * members }}
  - ids-once.server.serialisations.total == {{ likes }}
  # An id and its comma are two bytes at the least.
  - ids-once.traffic.bytes_in - length.traffic.bytes_in > {{ 2 * seeded * likes * members }}
