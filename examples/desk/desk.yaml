about: One agent answers whichever room wrote last.
params: { duration: 10s }
target: { reference: chat, users: 11, rooms: 3, rooms_per_user: 3, hall: 0 }
headers: { X-User: "{{ user.id }}" }
actions:
  answer:
    - send: { type: post, room: "{{ args.room }}", text: "{{ args.text }} {{ stamp(args.room, kind='answer') }}" }
    - put: /rooms/{{ args.room }}/status
      json: { status: in-progress }
    - wait: 100ms
    - put: /rooms/{{ args.room }}/status
      json: { status: done }
groups:
  agent:
    users: 1
    steps: [connect: /ws, expect: { type: hello }, listen: [1, 2, 3], barrier: open]
    goose:
      scenarios: Agent
      for: "{{ duration }}"
      latencies: list
  customers:
    users: 10
    steps:
      - connect: /ws
      - expect: { type: hello }
      - listen: [1, 2, 3]
      - barrier: open
      - every: 1s
        for: "{{ duration }}"
        steps:
          - send: { type: post, room: "{{ random(1, 4) }}", text: "Anyone there?" }
gates:
  - answer.p99 < 2s
