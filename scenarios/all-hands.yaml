name: all-hands
about: An @all to the room that holds the whole company. When the first, the median and the last get it.
params:
  members: 18000
  announcements: 10
  interval: 1s
  nodes: 1
  redis: "" # redis://HOST makes each node a process, with Redis Streams between them
variants:
  one-node: { nodes: 1 }
  three-nodes: { nodes: 3 }
target:
  reference: chat
  users: "{{ members }}"
  rooms: 0
  nodes: "{{ nodes }}"
  redis: "{{ redis }}"
scrape:
  url: /metrics
  every: 250ms
  series:
    cpu: process_cpu_seconds_total
    memory: process_resident_memory_bytes
    lag: { metric: event_loop_lag_seconds, by: node }
groups:
  president:
    users: 1
    headers: { X-User: "{{ user.id }}" }
    steps:
      - barrier: seated
      - wait: "{{ interval }}"
      - every: "{{ interval }}"
        times: "{{ announcements }}"
        steps:
          - post: /rooms/0/messages
            name: post
            json: { text: "@all {{ text(200) }} {{ stamp('everyone') }}" }
  staff:
    users: "{{ members - 1 }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - connect: /ws
      - expect: { type: hello }
      - listen: everyone
      - barrier: seated
headlines:
  first receiver: delivery_first.p50
  median receiver: delivery.p50
  last receiver: delivery_last.p50
gates:
  - delivery.delivered == {{ announcements * (members - 1) }}
