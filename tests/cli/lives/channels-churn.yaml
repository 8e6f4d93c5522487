groups:
  talkers:
    users: 4
    steps:
      - connect: /chat
      - set: { room: "room{{ user.index % 2 }}" }
      - { send: { type: join, room: "{{ room }}" } }
      - { expect: { type: joined } }
      - { listen: "{{ room }}" }
      - barrier: ready
      - every: 100ms
        times: 40
        steps:
          - send: { type: say, room: "{{ room }}", text: "hi {{ stamp(room) }}" }
  visitors:
    users: 8
    steps:
      - connect: /chat
      - barrier: ready
      - repeat: 4
        steps:
          - set: { room: "room{{ random(2) }}" }
          - { send: { type: join, room: "{{ room }}" } }
          - { expect: { type: joined } }
          - { listen: "{{ room }}" }
          - get: /rooms/{{ room }}/messages
            audit: history
          - wait: 200ms..800ms
          - send: { type: say, room: "{{ room }}", text: "hi {{ stamp(room) }}" }
          - unlisten: "{{ room }}"
          - send: { type: leave, room: "{{ room }}" }
          - expect: { type: left }
          - wait: 0s..1500ms
