name: morning-storm
about: Everyone reconnects at once and asks for unread badges. Whether each badge is right, and how long they take.
needs: [login, connect, { create_room: room }, join, listen, post, mark_read, { unread: [unread_rooms, unread_counts] }]
params:
  size: small
  users: "{{ {'small': 200, 'full': 2000}[size] }}"
  ramp: "{{ {'small': '5s', 'full': '10s'}[size] }}"
  rooms: "{{ {'small': 10, 'full': 100}[size] }}"
  rooms_per_user: "{{ {'small': 3, 'full': 20}[size] }}"
  posters: "{{ {'small': 5, 'full': 20}[size] }}"
  badge_delay: 1s # how long a post may take to count in badges
  max_badge_p99: 2s
setup:
  # A server with the action `seeded_rooms` has its rooms and their history already.
  - if: &makes_rooms "'seeded_rooms' not in actions"
    steps:
      - assert: rooms >= rooms_per_user and rooms >= posters
        message: "`rooms` must be at least `rooms_per_user` and `posters`"
      - do: login
      - { do: connect, args: &until_restart { may_close: true } }
      - set: { storm_all: [] }
      - repeat: "{{ rooms }}"
        steps:
          - { do: create_room, args: { name: "{{ run.id }}-room-{{ round }}" } }
          # Each has its id, its number, and how many posts it will get overnight.
          - set: { storm_all: "{{ (storm_all + [{'id': room, 'number': round, 'unread': (round * 3) % 7}]) | list }}" }
groups:
  staff:
    users: "{{ users }}"
    ramp: "{{ ramp }}"
    setup:
      - do: login
      - { do: connect, args: *until_restart }
      - { do: seeded_rooms, if: "'seeded_rooms' in actions" }
      - if: *makes_rooms
        steps:
          - set:
              storm_own: "{{ ((setup.storm_all + setup.storm_all) | list)[user.index % rooms:][:rooms_per_user] }}"
              storm_rooms: "{{ storm_own | map(attribute='id') | list }}"
              storm_unread: "{{ storm_own | map(attribute='unread') | list }}"
          - { for_each: "{{ storm_rooms }}", steps: [{ do: join, args: &room { room: "{{ item }}" } }] }
          - barrier: joined
          - barrier: evening
          - { for_each: "{{ storm_rooms }}", steps: [{ do: mark_read, args: *room }] }
          # A server that caches the counts now has some to go stale.
          - { do: unread, if: user.index % 10 == 0 }
      - barrier: read
      - barrier: night
      - disconnect
      - barrier: away
    steps:
      - timed: connect_to_badges
        steps:
          - { do: connect, timeout: 1m }
          - set: { storm_asked: "{{ run.seconds }}" }
          - { do: unread, name: badges, timeout: 1m }
      - set: { storm_answered: "{{ run.seconds }}" }
      - for_each: "{{ storm_rooms }}"
        if: *makes_rooms
        steps: &enter
          - { do: join, args: *room, timeout: 1m }
          - { do: listen, args: *room, timeout: 1m }
      # Seeded rooms need no joining, and one `listen` takes them all.
      - { do: listen, args: { room: "{{ storm_rooms }}" }, if: "'seeded_rooms' in actions" }
      # Only now is it known which posts were in flight when this user asked.
      - barrier: quiet
      - wait: "0s..{{ users / 5000 }}s"
      - for_each: >-
          {{ wrong_badges(before=[storm_rooms, storm_unread], said=[unread_rooms, unread_counts],
                          done=shared.storm_done | default([]), asked=storm_asked - seconds(badge_delay),
                          begun=shared.storm_begun | default([]), answered=storm_answered + 0.02) }}
        steps:
          - assert: false
            message: >-
              user {{ user.id }}'s badge for room {{ storm_own[item.place].number if storm_own is defined else item.room }}
              said {{ item.said }}; it should be {{ item.right }}
  posters:
    users: "{{ posters }}"
    setup:
      - do: login
      - { do: seeded_rooms, if: "'seeded_rooms' in actions" }
      - if: *makes_rooms
        steps:
          - set:
              storm_own: "{{ setup.storm_all[user.index::posters] }}"
              storm_rooms: "{{ storm_own | map(attribute='id') | list }}"
          - { do: connect, args: *until_restart }
          - { for_each: "{{ storm_rooms }}", steps: *enter }
          - barrier: joined
          - { for_each: "{{ storm_rooms }}", steps: [{ do: post, args: { <<: *room, text: Good night } }] }
          - wait: "{{ badge_delay }}"
          - barrier: evening
      - barrier: read
      - wait: "{{ badge_delay }}"
      - if: "'restart' in actions"
        steps: [{ do: restart, if: user.index == 0 }, wait: 500ms]
      - barrier: night
      - disconnect
      - barrier: away
      - do: connect
      - { for_each: "{{ storm_rooms }}", steps: *enter }
      - if: *makes_rooms
        steps:
          - for_each: "{{ storm_own }}"
            steps:
              - repeat: "{{ item.unread }}"
                steps: [{ do: post, args: { room: "{{ item.id }}", text: "While you were out, {{ round }}" } }]
          - wait: "{{ badge_delay }}"
    steps:
      - set: { storm_begun: [], storm_done: [] }
      - every: 1s
        for: "{{ [seconds(ramp), 1] | max }}s"
        steps:
          # The list starts with the largest rooms, which talk the most.
          - set:
              storm_room: "{{ zipf(storm_rooms) }}"
              storm_begun: "{{ (storm_begun + [[storm_room, run.seconds]]) | list }}"
          - do: post
            name: post
            timeout: 1m
            args: { room: "{{ storm_room }}", text: "Good morning {{ stamp(storm_room) }}" }
          - set: { storm_done: "{{ (storm_done + [[storm_room, run.seconds]]) | list }}" }
      - barrier: quiet
        share: { storm_begun: "{{ storm_begun }}", storm_done: "{{ storm_done }}" }
headlines:
  connect-to-badges median: connect_to_badges.p50
  connect-to-badges p99: connect_to_badges.p99
  post p99: post.p99
budgets:
  wrong badges:
    gate: errors.check == 0
    means: Unread counts differ from what others posted since the user last read.
    cure: Count from each member's last read message. Do not cache the counts, because every post makes them stale.
  connect to badges, p99:
    gate: connect_to_badges.p99 <= {{ max_badge_p99 }}
    means: When everyone comes back at once, counting unread messages swamps the database.
    cure: Keep each room's last message and each member's last read, and count only where the two differ.
gates:
  - errors.total == errors.check
  - connect_to_badges.count == {{ users }}

reference:
  include: reference
  params:
    size: full
    users: "{{ {'small': 200, 'full': 10000}[size] }}"
    rooms_per_user: 50
    unread_share: 0.1 # of each user's rooms, before the storm
    rooms: "{{ {'small': 1000, 'full': 26000}[size] }}"
    messages: "{{ {'small': 20000, 'full': 1000000}[size] }}"
    badge_delay: 20ms
    round_trip: 1ms # to the database
    design: count
  variants:
    count: { design: count }
    summary: { design: summary }
    watermark: { design: watermark }
    cache: { design: cache }
  over_budget:
    count: ["connect to badges, p99"]
    summary: ["connect to badges, p99"]
    cache: [wrong badges]
  target:
    reference: chat
    unread: "{{ design }}"
    db_round_trip: "{{ round_trip }}"
    users: "{{ users + posters + 1 }}"
    hall: 0
    rooms: "{{ rooms }}"
    rooms_per_user: "{{ rooms_per_user }}"
    messages: "{{ messages }}"
    unread_share: "{{ unread_share }}"
  actions:
    seeded_rooms: [{ get: /seeded, save: { storm_rooms: $.rooms, storm_unread: $.unread } }]
    restart: [post: /admin/restart]
    join: []
  scrape:
    url: /metrics
    every: 250ms
    series:
      cpu: process_cpu_seconds_total
      queries: chat_unread_queries_total
      rows_written: chat_rows_written_total
      posts: chat_posts_total
  headlines:
    queries run: server.queries.total
    rows written per post: server.rows_written.total / server.posts.total
  gates:
    - count.server.queries.total == {{ users * (rooms_per_user + 1) }}
    - summary.server.queries.total == {{ users }}
    - watermark.server.queries.total {{ '<' if unread_share < 1 else '==' }} count.server.queries.total
    - summary.server.rows_written.total > watermark.server.rows_written.total
