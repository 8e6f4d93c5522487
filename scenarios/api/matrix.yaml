# A Matrix homeserver, by the client-server API: chatstorm checkup --api matrix --target URL
#
# The storms register accounts and leave them behind, so aim them at a test server that has open
# registration and raised rate limits. Rooms are not encrypted.
target: http://127.0.0.1:8008
params:
  # The most events of one room in a reply to /sync. Synapse allows up to 100 by default.
  timeline_limit: 100
  hits_at: $.search_categories.room_events.results
  # Sizes and paces for one Synapse process on SQLite. Every event, a join included, costs it a
  # /sync for each member, so 200 cannot join a room within the set-up's timeout. For a larger
  # server, raise them with --set.
  members: 50
  voters: 50
  users: 100
  interval: 1s
  chatter: 1s
  patter: 500ms
  customers: 3
headers: { Authorization: "Bearer {{ token }}" }

actions:
  login:
    - post: /_matrix/client/v3/register
      json: { username: "storm-{{ run.id }}-{{ user.id }}", password: &password "{{ run.id }}-Test-pass-1", auth: { type: m.login.dummy } }
      save: { token: $.access_token, account: $.user_id }
    - set: { since: "", joined: [] }
  # Each device has its own token, and its own place in the stream.
  add_device:
    - post: /_matrix/client/v3/login
      json: { type: m.login.password, identifier: { type: m.id.user, user: "{{ account }}" }, password: *password }
      save: { token: $.access_token }
    - set: { since: "" }

  # A device syncs from nothing only once. When it comes back, the long poll goes on from its place.
  connect:
    - set: { filter: { room: { timeline: { limit: "{{ timeline_limit }}" }, state: { lazy_load_members: true } } } }
    - { get: "/_matrix/client/v3/sync?filter={{ filter }}", if: not since, save: { since: $.next_batch } }
    - background:
        - repeat: forever
          steps:
            - set: { gap_from: "{{ since }}" }
            - get: /_matrix/client/v3/sync?filter={{ filter }}&since={{ since }}&timeout=30000
              name: sync
              audit: true
              timeout: 2m
              save: { since: $.next_batch, synced: { at: $.rooms.join, default: {} } }
            # A `limited` timeline has only the newest events, and says where the rest end.
            - for_each: "{{ synced | items | selectattr('1.timeline.limited') | list }}"
              steps:
                - get: /_matrix/client/v3/rooms/{{ item[0] }}/messages?dir=f&from={{ gap_from }}&to={{ item[1].timeline.prev_batch }}&limit=1000
                  name: gap
                  audit: history
                  timeout: 2m

  create_room:
    - { post: /_matrix/client/v3/createRoom, json: { name: "{{ args.name }}", preset: public_chat }, save: { room: $.room_id } }
  # Membership belongs to the account, so a client does not join again when it comes back.
  join:
    - if: args.room not in joined
      steps:
        - { post: "/_matrix/client/v3/rooms/{{ args.room }}/join", json: {} }
        - set: { joined: "{{ (joined + [args.room]) | list }}" }
  leave:
    - { post: "/_matrix/client/v3/rooms/{{ args.room }}/leave", json: {} }
    - set: { joined: "{{ joined | reject('eq', args.room) | list }}" }
  listen:
    - listen: "{{ args.room }}"

  post:
    - put: /_matrix/client/v3/rooms/{{ args.room }}/send/m.room.message/{{ uuid() }}
      json: { msgtype: m.text, body: "{{ args.text }}" }
      save: { message: $.event_id }
  history:
    - { get: "/_matrix/client/v3/rooms/{{ args.room }}/messages?dir=b&limit={{ args.count }}", audit: history }

  # Polls are a proposal, MSC3381, so their events have its names. The server keeps no tally:
  # every client gets each vote, and counts.
  create_poll:
    - set: { answers: [] }
    - for_each: "{{ args.options }}"
      steps: [set: { answers: "{{ (answers + [{'id': 'answer-' ~ answers | length, 'org.matrix.msc1767.text': item}]) | list }}" }]
    - put: /_matrix/client/v3/rooms/{{ args.room }}/send/org.matrix.msc3381.poll.start/{{ uuid() }}
      json:
        org.matrix.msc1767.text: Which one?
        org.matrix.msc3381.poll.start:
          kind: org.matrix.msc3381.poll.disclosed
          question: { org.matrix.msc1767.text: "Which one?" }
          answers: "{{ answers }}"
      save: { poll_event: $.event_id }
    - set: { poll: { room: "{{ args.room }}", event: "{{ poll_event }}" } }
  vote:
    - put: /_matrix/client/v3/rooms/{{ args.poll.room }}/send/org.matrix.msc3381.poll.response/{{ uuid() }}
      json:
        m.relates_to: { rel_type: m.reference, event_id: "{{ args.poll.event }}" }
        org.matrix.msc3381.poll.response: { answers: ["answer-{{ args.choice }}"] }
  # /sync has its events under `events`, and /messages under `chunk`.
  watch_poll:
    - watch: "{{ args.counter }}"
      own: true
      count: >-
        $..['events', 'chunk'][?@.content['m.relates_to'].event_id == '{{ args.poll.event }}'
        && @.content['org.matrix.msc3381.poll.response'].answers[0] == 'answer-{{ args.choice }}']

  like:
    - put: /_matrix/client/v3/rooms/{{ args.room }}/send/m.reaction/{{ uuid() }}
      json: { m.relates_to: { rel_type: m.annotation, event_id: "{{ args.message }}", key: 👍 } }
  watch_likes:
    - watch: "{{ args.counter }}"
      own: true
      count: $..['events', 'chunk'][?@.type == 'm.reaction' && @.content['m.relates_to'].event_id == '{{ args.message }}']

  # A receipt names an event, and marks all up to it as read.
  mark_read:
    - { get: "/_matrix/client/v3/rooms/{{ args.room }}/messages?dir=b&limit=1", save: { latest: "$.chunk[0].event_id" } }
    - { post: "/_matrix/client/v3/rooms/{{ args.room }}/receipt/m.read/{{ latest }}", json: {} }
  # Only /sync has the counts. `full_state` makes it list every room at once, and ignore `timeout`.
  # That is random because Synapse answers a repeated request from a cache, for two minutes.
  unread:
    - set:
        counts_only:
          presence: &nothing { not_types: ["*"] }
          account_data: *nothing
          room: { timeline: *nothing, state: *nothing, ephemeral: *nothing, account_data: *nothing }
    - get: /_matrix/client/v3/sync?filter={{ counts_only }}&since={{ since }}&full_state=true&timeout={{ random(1000000) }}
      save: { counted: { at: $.rooms.join, default: {} } }
    - set:
        unread_rooms: "{{ counted | list }}"
        unread_counts: "{{ counted | items | map(attribute='1.unread_notifications.notification_count') | list }}"

  search:
    - post: /_matrix/client/v3/search
      json: { search_categories: { room_events: { search_term: "{{ args.query }}", order_by: recent } } }
      save: { found: "$.search_categories.room_events.results[*].result.content.body" }

  upload:
    - post: /_matrix/media/v3/upload
      headers: { Content-Type: application/octet-stream }
      random_bytes: "{{ args.bytes }}"
      save: { file: { regex: 'mxc://([^"]+)' } }
  # A compressed reply would not state the file's length.
  download:
    - get: /_matrix/client/v1/media/download/{{ args.file | safe }}
      headers: { Accept-Encoding: identity }
      save: { downloaded: { header: Content-Length } }

  # Only sliding sync, the proposal MSC4186, has pages of rooms. The server picks a page's rooms,
  # and the client sorts them.
  list_rooms:
    - post: /_matrix/client/unstable/org.matrix.simplified_msc3575/sync
      json:
        lists:
          all:
            ranges: [["{{ args.page * args.count }}", "{{ (args.page + 1) * args.count - 1 }}"]]
            required_state: [[m.room.name, ""]]
            timeline_limit: 1
      save: { paged: { at: $.rooms, default: {} } }
    - set: { listed: "{{ paged | items | sort(attribute='1.bump_stamp', reverse=true) | map('first') | list }}" }
