name: matrix-sync
about: A Matrix room whose members follow /sync while all of them talk. It registers its users, so pass a test server as --target.
params: { members: 20, messages: 10, interval: 2s, page: 50 }
target: http://127.0.0.1:8008
groups:
  host:
    users: 1
    steps:
      - &register
        post: /_matrix/client/v3/register
        json: { password: "{{ text(32) }}", auth: { type: m.login.dummy } }
        name: register
        timeout: 1m
        save: { token: $.access_token }
      - post: /_matrix/client/v3/createRoom
        headers: &login { Authorization: "Bearer {{ token }}" }
        json: { preset: public_chat }
        name: create
        timeout: 1m
        save: { room: $.room_id }
      - barrier: created
        share: { room: "{{ room }}" }
  members:
    users: "{{ members }}"
    http_connections: per_user
    steps:
      - *register
      - barrier: created
      - set:
          room: "{{ shared.room[0] }}"
          filter: { room: { timeline: { limit: "{{ page }}" } } }
      - post: /_matrix/client/v3/rooms/{{ room }}/join
        headers: *login
        json: {}
        name: join
        timeout: 1m
      - barrier: joined
      - get: /_matrix/client/v3/sync?filter={{ filter }}
        headers: *login
        name: first_sync
        timeout: 1m
        save: { next: $.next_batch }
      - listen: room
      - background:
          - repeat: forever
            steps:
              - set: { since: "{{ next }}" }
              - get: /_matrix/client/v3/sync?filter={{ filter }}&since={{ since }}&timeout=30000
                headers: *login
                name: sync
                audit: true
                timeout: 1m
                save:
                  next: $.next_batch
                  gaps: $.rooms.join.*[?@.limited == true].prev_batch
              # A reply holds only the newest `page` events, and says where the rest end.
              - get: /_matrix/client/v3/rooms/{{ room }}/messages?dir=f&from={{ since }}&to={{ gaps[0] }}&limit=1000
                if: gaps
                headers: *login
                name: gap
                audit: true
      - barrier: syncing
      - every: "{{ interval }}"
        times: "{{ messages }}"
        steps:
          - put: /_matrix/client/v3/rooms/{{ room }}/send/m.room.message/{{ round }}
            headers: *login
            json: { msgtype: m.text, body: "{{ stamp('room') }}" }
            name: send
gates:
  # What fills a gap comes after newer events, by design.
  - delivery.reordered <= gap.count * 1000
