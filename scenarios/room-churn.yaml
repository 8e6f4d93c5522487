name: room-churn
about: People join and leave rooms that talk. Whether members miss anything, and whether anyone else overhears.
needs: [login, connect, { create_room: room }, join, leave, listen, post]
params:
  size: small
  visitors: "{{ {'small': 30, 'full': 1000}[size] }}"
  venues: "{{ {'small': 2, 'full': 10}[size] }}" # how many rooms
  visits: 3
  patter: 100ms # between the messages of a room
setup:
  - do: login
  - do: connect
  - set: { storm_rooms: [] }
  - repeat: "{{ venues }}"
    steps:
      - { do: create_room, args: { name: "{{ run.id }}-room-{{ round }}" } }
      - set: { storm_rooms: "{{ (storm_rooms + [room]) | list }}" }
groups:
  speakers:
    users: "{{ venues }}"
    setup: &settle
      - do: login
      - do: connect
      - set: { storm_room: "{{ setup.storm_rooms[user.index % venues] }}" }
      - { do: join, args: &room { room: "{{ storm_room }}" } }
      - { do: listen, args: *room }
    steps:
      - every: "{{ patter }}"
        for: "{{ 1 + 3.5 * visits }}s"
        steps: [{ do: post, args: { <<: *room, text: "Psst {{ stamp(storm_room) }}" } }]
  residents:
    users: "{{ 3 * venues }}"
    setup: *settle
  visitors:
    users: "{{ visitors }}"
    ramp: 1s
    setup: &outside [do: login, do: connect]
    steps:
      - repeat: "{{ visits }}"
        steps:
          - set: { storm_room: "{{ setup.storm_rooms[(user.index + round) % venues] }}" }
          - { do: join, args: *room, name: join }
          - { do: listen, args: *room }
          - wait: 1s..1.5s
          - unlisten: "{{ storm_room }}"
          - { do: leave, args: *room, name: leave }
          # A message may still come for one second after leaving. Any later one is a leak.
          - wait: 2s
  outsiders:
    users: 5
    setup: *outside
headlines:
  join p99: join.p99
  delivery p99: delivery.p99
budgets:
  lost deliveries:
    gate: delivery.lost == 0
    means: Members miss messages while people join and leave.
    cure: Answer a join only once that user's connections are subscribed, and change a room's member list in one step.
  leaked deliveries:
    gate: delivery.misdelivered == 0
    means: Outsiders or former members get a room's messages.
    cure: On leaving, unsubscribe all of that user's connections on every node, and send only to a room's present members.

reference:
  include: reference
  params: { size: full }
  target: { reference: chat, users: "{{ visitors + 4 * venues + 6 }}", hall: 0, rooms: 0 }
