name: morning-storm
about: Everyone reconnects at ten o'clock and asks for unread badges. Three exact ways to count them.
params:
  users: 10000
  ramp: 10s
  rooms_per_user: 50
  unread_share: 0.1 # of each user's rooms, before the storm
  rooms: 26000
  messages: 1000000
  posters: 20
  design: count
variants:
  count: { design: count }
  summary: { design: summary }
  watermark: { design: watermark }
target:
  reference: chat
  unread: "{{ design }}"
  users: "{{ users + posters }}"
  hall: 0
  rooms: "{{ rooms }}"
  rooms_per_user: "{{ rooms_per_user }}"
  messages: "{{ messages }}"
  unread_share: "{{ unread_share }}"
scrape:
  url: /metrics
  every: 250ms
  series:
    cpu: process_cpu_seconds_total
    queries: chat_unread_queries_total
    rows_written: chat_rows_written_total
    posts: chat_posts_total
groups:
  staff:
    users: "{{ users }}"
    ramp: "{{ ramp }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - timed: connect_to_badges
        steps:
          - connect: /ws
            timeout: 1m
          - expect: { type: hello }
            save: { my_rooms: $.rooms }
          - listen: "{{ my_rooms }}"
          - get: /badges
            name: badges
            timeout: 1m
  posters:
    users: "{{ posters }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - get: /rooms
        save: { my_rooms: $.rooms }
      - every: 1s
        for: "{{ [seconds(ramp), 1] | max }}s"
        steps:
          # The list starts with the largest rooms, which talk the most.
          - set: { room: "{{ zipf(my_rooms) }}" }
          - post: "/rooms/{{ room }}/messages"
            name: post
            timeout: 1m
            json: { text: "Good morning {{ stamp(room) }}" }
headlines:
  queries run: server.queries.total
  connect-to-badges p99: connect_to_badges.p99
  post p99: post.p99
  rows written per post: server.rows_written.total / server.posts.total
gates:
  - connect_to_badges.count == {{ users }}
  - count.server.queries.total == {{ users * (rooms_per_user + 1) }}
  - summary.server.queries.total == {{ users }}
  - watermark.server.queries.total {{ '<' if unread_share < 1 else '==' }} count.server.queries.total
  - summary.server.rows_written.total > watermark.server.rows_written.total
