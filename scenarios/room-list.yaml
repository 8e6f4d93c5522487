name: room-list
about: A support desk pages through its rooms by status and latest post, while both keep changing.
params:
  rooms: 100000
  agents: 3
  customers: 20
  duration: 15s
  design: filesort
  mariadb: "" # mysql://USER@HOST/DATABASE, in place of SQLite
  redis: "" # redis://HOST, in place of the sorted set in memory
variants:
  filesort: { design: filesort }
  sorted-set: { design: sorted-set }
  index: { design: index }
target:
  reference: chat
  room_list: "{{ design }}"
  rooms: "{{ rooms }}"
  users: "{{ agents + customers }}"
  hall: 0
  mariadb: "{{ mariadb }}"
  redis: "{{ redis }}"
scrape:
  url: /metrics
  every: 250ms
  series: { cpu: process_cpu_seconds_total, memory: process_resident_memory_bytes }
groups:
  agents:
    users: "{{ agents }}"
    steps:
      - every: 1s
        for: "{{ duration }}"
        steps:
          - get: /room-list
            name: first_page
            save: { room: "$.rooms[0].id" }
          # A page has 50 rooms.
          - get: "/room-list?page={{ rooms // 100 }}"
            name: middle_page
            check: last_post
          - put: "/rooms/{{ room }}/status"
            name: set_status
            json: { status: "{{ choice(['in-progress', 'done']) }}" }
  customers:
    users: "{{ customers }}"
    headers: { X-User: "{{ user.id }}" }
    steps:
      - get: /rooms
        save: { my_rooms: $.rooms }
      - every: 500ms
        for: "{{ duration }}"
        steps:
          - post: "/rooms/{{ choice(my_rooms) }}/messages"
            name: post
            json: { text: "{{ text(80) }}" }
headlines:
  first page p50: first_page.p50
  middle page p50: middle_page.p50
gates:
  - middle_page.count >= {{ agents * seconds(duration) | int }}
  # The sort costs more with every room. Under 50,000 it is too cheap to ask anything.
  - index.first_page.p50 * {{ rooms // 50000 }} < filesort.first_page.p50
  - sorted-set.middle_page.p50 * {{ rooms // 50000 }} < filesort.middle_page.p50
