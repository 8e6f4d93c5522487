params: { room: lobby }
drain: 2s
groups:
  talker:
    users: 1
    steps:
      - connect: /chat
      - { send: { type: join, room: "{{ room }}" } }
      - { expect: { type: joined } }
      - { listen: "{{ room }}" }
      - barrier: ready
      - repeat: 3
        steps:
          - send: { type: say, room: "{{ room }}", text: "hi {{ stamp(room) }}" }
      - barrier: said
      - wait: 1s
      - repeat: 10
        steps:
          - send: { type: say, room: "{{ room }}", text: "hi {{ stamp(room) }}" }
      - wait: 3s
      - repeat: 2
        steps:
          - send: { type: say, room: "{{ room }}", text: "hi {{ stamp(room) }}" }
  commuters:
    users: 5
    steps:
      - connect: /chat
      - { send: { type: join, room: "{{ room }}" } }
      - { expect: { type: joined } }
      - { listen: "{{ room }}" }
      - barrier: ready
      - barrier: said
      - wait: 500ms
      - offline: 2s
      - get: /rooms/{{ room }}/messages
        audit: history
