name: each-action
about: Calls each action of an API file once, as the storms would.
needs: [login, connect, { create_room: room }, join, listen]
setup:
  - do: login
  - do: connect
  - { do: create_room, args: { name: "{{ run.id }}-room" } }
  - { do: join, args: { room: "{{ room }}" } }
  - { do: listen, args: { room: "{{ room }}" } }
  - { do: create_poll, args: { room: "{{ room }}", options: [Tea, Coffee] }, if: "'create_poll' in actions" }
groups:
  speaker:
    users: 1
    steps:
      - do: login
      - do: connect
      - { do: join, args: &room { room: "{{ setup.room }}" } }
      - { do: listen, args: *room }
      - barrier: joined
      - { do: post, args: { <<: *room, text: "Hello {{ stamp(setup.room) }}" }, if: "'post' in actions" }
      - barrier: posted
        share: { message: "{{ message | default('') }}" }
  listener:
    users: 1
    steps:
      - { do: login, on: laptop }
      - { do: connect, on: laptop }
      - { do: join, args: *room, on: laptop }
      - { do: listen, args: *room, on: laptop }
      - { do: add_device, on: phone, if: "'add_device' in actions" }
      - { do: connect, on: phone }
      - { do: join, args: *room, on: phone }
      - { do: listen, args: *room, on: phone }
      - barrier: joined
      - barrier: posted
      - { do: history, args: { <<: *room, count: 10 }, on: phone, if: "'history' in actions" }
      - if: "'create_poll' in actions and 'vote' in actions and 'watch_poll' in actions"
        steps:
          - { do: watch_poll, args: { poll: "{{ setup.poll }}", choice: 1, counter: votes }, on: laptop }
          - { do: vote, args: { poll: "{{ setup.poll }}", choice: 1 }, bump: votes, on: laptop }
      - if: "'post' in actions and 'like' in actions and 'watch_likes' in actions"
        steps:
          - { do: watch_likes, args: { <<: *room, message: "{{ shared.message[0] }}", counter: likes }, on: laptop }
          - { do: like, args: { <<: *room, message: "{{ shared.message[0] }}" }, bump: likes, on: laptop }
      - { do: unread, on: laptop, if: "'unread' in actions" }
      - { do: mark_read, args: *room, on: laptop, if: "'mark_read' in actions" }
  leaver:
    users: 1
    steps:
      - do: login
      - do: connect
      - { do: join, args: *room }
      - { do: listen, args: *room }
      - barrier: joined
      - if: "'leave' in actions"
        steps:
          - unlisten: "{{ setup.room }}"
          - { do: leave, args: *room }
