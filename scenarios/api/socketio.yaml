# A Socket.IO application, as a pattern to copy. Socket.IO has no chat API of its own, so change the
# events and their fields to yours, and delete the actions that your server lacks.
#
#   chatstorm debug socketio.yaml          tries each action once, and shows every event
#   chatstorm checkup --api socketio.yaml  runs the storms, and writes a scorecard
target: http://127.0.0.1:3000
protocol: socketio

actions:
  # `run.id` is new for each run, so names never collide.
  login:
    - { post: /login, json: { name: "{{ run.id }}-{{ user.id }}" }, save: { token: $.token } }
  # The server reads `auth` as `socket.handshake.auth`. Add `namespace: chat` for `io.of("/chat")`.
  connect:
    - { connect: /, auth: { token: "{{ token }}" } }

  # `ack: true` waits for the handler's callback. `check` tells its refusal from its success, and
  # `save` reads its argument. If your server answers with an event, `expect` that event instead.
  create_room:
    - { emit: "room:create", data: { name: "{{ args.name }}" }, ack: true, check: &ok { ok: true }, save: { room: $.id } }
  # Each device joins, and joins again after a drop, so this is the place for `socket.join(room)`.
  join:
    - { emit: "room:join", data: &room { room: "{{ args.room }}" }, ack: true, check: *ok }
  leave:
    - { emit: "room:leave", data: *room, ack: true, check: *ok }

  # `event` matches an event's name, and paths start at its data. `history` names the events that
  # may repeat earlier messages.
  listen:
    - { listen: "{{ args.room }}", match: { event: message }, at: $.text, history: { event: history } }
  post:
    - { emit: "message:send", data: { <<: *room, text: "{{ args.text }}" }, ack: true, check: *ok, save: { message: $.id } }
  # This server answers with the event `history`. Over HTTP, write `{ get: PATH, audit: history }`.
  history:
    - { emit: "room:history", data: { <<: *room, limit: "{{ args.count }}" }, ack: true, check: *ok }

  create_poll:
    - { emit: "poll:create", data: { <<: *room, options: "{{ args.options }}" }, ack: true, check: *ok, save: { poll: $.id } }
  # `args.choice` counts from 0.
  vote:
    - { emit: "poll:vote", data: { poll: "{{ args.poll }}", option: "{{ args.choice }}" }, ack: true, check: *ok }
  # `at` is where the event has that option's number of votes, or the list of its voters.
  watch_poll:
    - { watch: "{{ args.counter }}", match: { event: tally, poll: "{{ args.poll }}" }, at: "$.votes[{{ args.choice }}]" }

  like:
    - { emit: "message:like", data: { message: "{{ args.message }}" }, ack: true, check: *ok }
  watch_likes:
    - { watch: "{{ args.counter }}", match: { event: likes, message: "{{ args.message }}" }, at: $.count }

  mark_read:
    - { emit: "room:read", data: *room, ack: true, check: *ok }
  # Two lists in the same order. A room that is left out has no unread messages.
  unread:
    - emit: "room:unread"
      data: {}
      ack: true
      check: *ok
      save: { unread_rooms: "$.rooms[*].id", unread_counts: "$.rooms[*].unread" }
