name: office-day
about: A whole company online. People and bots post, like, read, search and upload, at ten times the pace.
params:
  connections: 15000
  speed: 10 # at 1, 15,000 people and their bots post 4.8 million messages in a month of office hours
  duration: 30s
  rooms: 150000
  rooms_per_user: 50
  messages: 300000
  nodes: 1
  redis: ""
  mariadb: ""
  s3: ""
target:
  reference: chat
  # A fifth more have accounts and are not online. The bots use some of those.
  users: "{{ connections + connections // 5 + 1 }}"
  hall: 0
  rooms: "{{ rooms }}"
  rooms_per_user: "{{ rooms_per_user }}"
  messages: "{{ messages }}"
  search: words-or-trigrams
  nodes: "{{ nodes }}"
  redis: "{{ redis }}"
  mariadb: "{{ mariadb }}"
  s3: "{{ s3 }}"
scrape:
  url: /metrics
  series:
    cpu: process_cpu_seconds_total
    memory: process_resident_memory_bytes
    lag: { metric: event_loop_lag_seconds, by: node }
    posts: chat_posts_total
groups:
  people:
    users: "{{ connections }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - connect: /ws
      - expect: { type: hello }
        save: { my_rooms: $.rooms }
      - listen: "{{ my_rooms }}"
      - barrier: at-work
      # Once in 500 s on average, and a few people far more often: this draw has a mean of 26.7.
      - every: "{{ 500 * 26.7 / pareto(10, 1.5, 500) / speed }}s"
        for: "{{ duration }}"
        steps:
          # The list starts with the largest rooms, which talk the most.
          - set: { room: "{{ zipf(my_rooms) }}" }
          - pick:
              - weight: 20
                steps:
                  - send: { type: post, room: "{{ room }}", text: "{{ text(pareto(20, 1.2, 2000)) }} {{ stamp(room) }}" }
              - weight: 62
                steps:
                  - get: "/rooms/{{ room }}/messages"
                    name: history
                  - send: { type: read, room: "{{ room }}" }
              - weight: 10
                steps:
                  - get: "/rooms/{{ room }}/messages"
                    name: history
                    save: { latest: "$.messages[0].id" }
                  - post: "/messages/{{ latest }}/likes"
                    name: like
              - weight: 6.2
                steps:
                  - get: "/search?q={{ zipf(['会議', '資料', 'リリース', '議事録', 'ミーティ', 'u7']) }}"
                    name: search
              - weight: 1.8
                steps:
                  - post: /files
                    name: upload
                    random_bytes: "{{ pareto(50000, 1.2, 20000000) }}"
  bots:
    users: "{{ connections // 100 + 1 }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - get: /rooms
        save: { my_rooms: $.rooms }
      - barrier: at-work
      - every: "{{ 65 / speed }}s"
        for: "{{ duration }}"
        steps:
          - set: { room: "{{ choice(my_rooms) }}" }
          - post: "/rooms/{{ room }}/messages"
            name: bot_post
            json: { text: "Build finished {{ stamp(room) }}" }
headlines:
  messages delivered: delivery.delivered
  delivery p99: delivery.p99
  server memory: server.memory.max
gates:
  - traffic.connections == {{ connections }}
  - delivery.lost == 0
