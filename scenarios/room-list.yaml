name: room-list
about: Agents page through rooms, latest post first, while posts keep coming. Whether each page is right, and how long it takes.
needs: [login, connect, { create_room: room }, join, listen, post, { list_rooms: listed }]
params:
  size: small
  rooms: "{{ {'small': 200, 'full': 5000}[size] }}"
  own_rooms: "{{ rooms }}" # how many of them the storm makes
  page_size: 50
  agents: 3
  customers: 20
  duration: "{{ {'small': '8s', 'full': '15s'}[size] }}"
  max_page_p50: 100ms
setup:
  - assert: own_rooms > agents and rooms >= 2 * page_size
    message: "`own_rooms` must be above `agents`, and `rooms` must fill two pages"
  - do: login
  - do: connect
  - set: { storm_rooms: [] }
  - repeat: "{{ own_rooms }}"
    steps:
      - { do: create_room, args: { name: "{{ run.id }}-room-{{ round }}" } }
      - set: { storm_rooms: "{{ (storm_rooms + [room]) | list }}" }
groups:
  # Each agent has rooms in which nobody else posts, so it knows what their order must be.
  agents:
    users: "{{ agents }}"
    setup:
      - do: login
      - do: connect
      - for_each: "{{ setup.storm_rooms }}"
        steps: &enter
          - { do: join, args: &room { room: "{{ item }}" } }
          - { do: listen, args: *room }
      - set: { storm_own: "{{ setup.storm_rooms[user.index::agents + 1] }}", storm_latest: [] }
    steps:
      - every: 1s
        for: "{{ duration }}"
        steps:
          # The room that has just had a post may be anywhere. The earlier ones have had a second.
          - set:
              storm_room: "{{ choice(storm_own) }}"
              storm_still: "{{ storm_own | reject('eq', storm_room) | list }}"
              storm_order: "{{ storm_latest | reject('eq', storm_room) | list }}"
              storm_latest: "{{ ([storm_room] + storm_order) | list }}"
          - { do: post, args: { room: "{{ storm_room }}", text: How can we help? } }
          - { do: list_rooms, name: first_page, args: { page: 0, count: "{{ page_size }}" } }
          - &full_page
            assert: listed | length == page_size and listed | unique | length == page_size
            message: a page has {{ listed | length }} rooms, {{ listed | unique | length }} of them different; it should have {{ page_size }}
          - &own_on_page
            set: { storm_shown: "{{ listed | select('in', storm_still) | list }}" }
          - assert: storm_shown[:storm_order | length] == storm_order[:storm_shown | length]
            message: the first page has an agent's rooms as {{ storm_shown[:8] }}; by latest post they begin {{ storm_order[:8] }}
          - { do: list_rooms, name: middle_page, args: { page: "{{ rooms // page_size // 2 }}", count: "{{ page_size }}" } }
          - *full_page
          - *own_on_page
          - set: { storm_order: "{{ storm_order | select('in', listed) | list }}" }
          - assert: storm_shown[:storm_order | length] == storm_order
            message: the middle page has an agent's rooms as {{ storm_shown[:8] }}; by latest post they begin {{ storm_order[:8] }}
          - { do: change_status, name: set_status, if: "'change_status' in actions" }
      # Once nothing moves, the pages together must have each room once.
      - barrier: quiet
      - wait: 1s
      - set: { storm_seen: [] }
      - repeat: "{{ own_rooms // page_size + 20 }}"
        until: listed | length == 0 or storm_seen | length >= own_rooms
        steps:
          - { do: list_rooms, args: { page: "{{ round }}", count: "{{ page_size }}" } }
          - set: { storm_seen: "{{ (storm_seen + listed | select('in', setup.storm_rooms) | list) | list }}" }
      - assert: storm_seen | length == own_rooms and storm_seen | unique | length == own_rooms
        message: the pages list the storm's rooms {{ storm_seen | length }} times, and {{ storm_seen | unique | length }} of the {{ own_rooms }} appear
      - set: { storm_shown: "{{ (storm_seen | select('in', storm_own) | list)[:storm_latest | length] }}" }
      - assert: storm_shown == storm_latest
        message: the pages have an agent's rooms as {{ storm_shown }}; by latest post they are {{ storm_latest }}
  customers:
    users: "{{ customers }}"
    setup:
      - do: login
      - do: connect
      - set:
          storm_open: "{{ setup.storm_rooms[agents::agents + 1] }}"
          storm_own: "{{ (storm_open[user.index::customers] or storm_open)[:5] }}"
      - { for_each: "{{ storm_own }}", steps: *enter }
    steps:
      - every: 500ms
        for: "{{ duration }}"
        steps:
          - { do: post, name: post, args: { room: "{{ choice(storm_own) }}", text: "{{ text(80) }}" } }
      - barrier: quiet
headlines:
  first page p50: first_page.p50
  middle page p50: middle_page.p50
budgets:
  wrong pages:
    gate: errors.check == 0
    means: A page of the room list lacks a room, repeats one, or is out of order.
    cure: Move a room in the same step that stores its post, and break ties by id so that pages never overlap.
  first page, median:
    gate: first_page.p50 <= {{ max_page_p50 }}
    means: Every page sorts all the rooms.
    cure: &in_order Keep the rooms in the list's order, in a composite index or a sorted set, and read only the page's rows.
  middle page, median:
    gate: middle_page.p50 <= {{ max_page_p50 }}
    means: A deep page sorts or reads all the rooms before it.
    cure: *in_order
gates:
  - errors.total == errors.check

reference:
  include: reference
  params:
    size: full
    rooms: "{{ {'small': 1000, 'full': 100000}[size] }}"
    own_rooms: 120
    design: filesort
    mariadb: "" # mysql://USER@HOST/DATABASE, in place of SQLite
    redis: "" # redis://HOST, in place of the sorted set in memory
  variants:
    filesort: { design: filesort }
    sorted-set: { design: sorted-set }
    index: { design: index }
  over_budget: { filesort: ["first page, median", "middle page, median"] }
  target:
    reference: chat
    room_list: "{{ design }}"
    rooms: "{{ rooms }}"
    users: "{{ agents + customers + 1 }}"
    hall: 0
    mariadb: "{{ mariadb }}"
    redis: "{{ redis }}"
  actions:
    change_status:
      - put: /rooms/{{ random(rooms) }}/status
        json: { status: "{{ choice(['new', 'in-progress', 'done']) }}" }
  scrape:
    url: /metrics
    every: 250ms
    series: { cpu: process_cpu_seconds_total, memory: process_resident_memory_bytes }
  gates:
    - middle_page.count >= {{ agents * seconds(duration) | int }}
    # The sort costs more with every room. Under 50,000 it is too cheap to ask anything.
    - index.first_page.p50 * {{ rooms // 50000 }} < filesort.first_page.p50
    - sorted-set.middle_page.p50 * {{ rooms // 50000 }} < filesort.middle_page.p50
