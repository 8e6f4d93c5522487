name: bench-talk
about: Every user sends on a schedule, to the others in its room, to nobody, or to be answered.
params: { job: rooms, users: 4000, room_size: 4, size: 100, rounds: 40, interval_ms: 50, together: false }
groups:
  members:
    users: "{{ users }}"
    steps:
      - set: { room: "{{ user.index // room_size }}" }
      - connect: /?room={{ room }}
      - listen: "{{ room }}"
      - barrier: ready
      - every: "{{ interval_ms }}ms"
        times: "{{ rounds }}"
        together: "{{ together }}"
        steps:
          - send: { text: "{{ 'x' * (size - 59) }}{{ stamp(room) }}" }
            if: job == 'rooms'
          - send: { from: "{{ user.id }}", round: "{{ round }}", text: "{{ 'x' * (size - 35) }}" }
            if: job == 'send'
          - send: { type: ask, id: "{{ round }}" }
            if: job == 'ask'
          - expect: { type: answer, id: "{{ round }}" }
            name: answer
            if: job == 'ask'
