name: support-desk
about: Operators, written with Goose, find the longest-waiting room, answer it and close it, while customers write in.
params: { operators: 5, customers: 200, rooms: 1000, duration: 20s, design: index }
target:
  reference: chat
  room_list: "{{ design }}"
  rooms: "{{ rooms }}"
  users: "{{ operators + customers }}"
  hall: 0
scrape:
  url: /metrics
  series: { cpu: process_cpu_seconds_total }
groups:
  operators:
    users: "{{ operators }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - connect: /ws
      - expect: { type: hello }
        save: { my_rooms: $.rooms }
      - listen: "{{ my_rooms }}"
      - barrier: open
    goose:
      scenarios: Operator
      for: "{{ duration }}"
      latencies: [list_page, open_room, set_status]
      actions:
        join:
          - put: /rooms/{{ args.room }}/membership
            name: join_room
            if: args.room not in my_rooms
          - expect: { type: joined, room: "{{ args.room }}" }
            if: args.room not in my_rooms
          - set: { my_rooms: "{{ my_rooms + [args.room] }}" }
            if: args.room not in my_rooms
          - listen: "{{ args.room }}"
        answer:
          - send: { type: post, ref: answer, room: "{{ args.room }}", text: "How can we help? {{ stamp(args.room) }}" }
          - expect: { type: ok, ref: answer }
            name: answer
  customers:
    users: "{{ customers }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - connect: /ws
      - expect: { type: hello }
        save: { my_rooms: $.rooms }
      - listen: "{{ my_rooms }}"
      - barrier: open
      - every: 5s
        for: "{{ duration }}"
        steps:
          - set: { room: "{{ choice(my_rooms) }}" }
          - send: { type: post, room: "{{ room }}", text: "{{ text(60) }} {{ stamp(room) }}" }
headlines:
  rooms answered: answer.count
  list page p99: list_page.p99
  delivery p99: delivery.p99
gates:
  - answer.count > 0
  # Each room that was opened got exactly one answer.
  - answer.count == open_room.count
