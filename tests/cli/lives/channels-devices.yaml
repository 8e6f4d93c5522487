params: { room: lobby }
groups:
  members:
    users: 5
    steps:
      - { connect: /chat, as: laptop }
      - { send: { type: join, room: "{{ room }}" }, on: laptop }
      - { expect: { type: joined }, on: laptop }
      - { listen: "{{ room }}", on: laptop }
      - { connect: /chat, as: phone }
      - { send: { type: join, room: "{{ room }}" }, on: phone }
      - { expect: { type: joined }, on: phone }
      - { listen: "{{ room }}", on: phone }
      - barrier: ready
      - every: 100ms
        times: 5
        steps:
          - send: { type: say, room: "{{ room }}", text: "hi {{ stamp(room) }}" }
            on: phone
          - send: { type: say, room: "{{ room }}", text: "hi {{ stamp(room) }}" }
            on: laptop
