name: catch-up
about: Phones lose their signal while a room talks. Whether every device ends with every message.
needs: [login, connect, { create_room: room }, join, listen, post, history]
params:
  size: small
  travellers: "{{ {'small': 20, 'full': 500}[size] }}" # with one device, and as many with two
  gap: 3s # how long a phone is offline
  pace: 400ms # between a speaker's messages
setup:
  - do: login
  - do: connect
  - { do: create_room, args: { name: "{{ run.id }}-catch-up" } }
groups:
  # With the laptops' messages there are 40 in all, so one page of 50 holds any gap.
  speakers:
    users: 2
    setup: &enter
      - do: login
      - &one_device
        steps:
          - do: connect
          - { do: join, args: &room { room: "{{ setup.room }}" } }
          - { do: listen, args: *room }
    steps:
      - every: "{{ pace }}"
        times: 15
        steps: [{ do: post, args: &message { <<: *room, text: "Are you there? {{ stamp(setup.room) }}" } }]
  phone-only:
    users: "{{ travellers }}"
    setup: *enter
    steps:
      - wait: &soon "{{ pace }}..{{ 6 * seconds(pace) }}s"
      - offline: "{{ gap }}"
    reconnect:
      steps: [*one_device, { do: history, args: &page { <<: *room, count: 50 } }]
  phone-and-laptop:
    users: "{{ travellers }}"
    setup:
      - { do: login, on: laptop }
      - &laptop
        steps:
          - { do: connect, on: laptop }
          - { do: join, args: *room, on: laptop }
          - { do: listen, args: *room, on: laptop }
      - { do: add_device, on: phone, if: "'add_device' in actions" }
      - &phone
        steps:
          - { do: connect, on: phone }
          - { do: join, args: *room, on: phone }
          - { do: listen, args: *room, on: phone }
    steps:
      # What is typed on the laptop is owed to the phone too.
      - wait: *soon
      - { do: post, args: *message, on: laptop, if: user.index < 10 }
      - { offline: "{{ gap }}", on: phone, if: user.index % 2 == 0 }
    reconnect:
      steps:
        - *laptop
        - { do: history, args: *page, on: laptop }
        - *phone
        - { do: history, args: *page, on: phone }
headlines:
  time to catch up, p99: catch_up.p99
  delivery p99: delivery.p99
budgets:
  missing messages:
    gate: delivery.lost == 0
    means: A device that was offline, or a user's second device, never gets some messages.
    cure: Store each message before sending it, serve history from that store, and send to every connection of a user.
  messages that came only as history:
    gate: delivery.backfilled == 0
    means: A device that was connected missed messages live, and saw them only on fetching history.
    cure: Keep a set of connections for each user, and send to all of them, the sender's other devices included.

reference:
  include: reference
  params: { size: full }
  target: { reference: chat, users: "{{ 2 * travellers + 3 }}", hall: 0, rooms: 0 }
