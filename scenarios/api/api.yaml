# Your server's API, for the storms. Change each action to suit, and delete those that your server
# lacks: a storm that needs one of them is skipped.
#
#   chatstorm check api.yaml          finds mistakes in this file
#   chatstorm debug api.yaml          tries each action once, and shows every request and frame
#   chatstorm checkup --api api.yaml  runs the storms, and writes a scorecard
#
# The storms make accounts, rooms and messages, so aim them at a test server.
target: http://127.0.0.1:8080
# protocol: socketio
# params: { max_vote_delay: 2s } # A storm's budget or size, where yours differs.

# A header is left out until the values in it have been saved.
headers: { Authorization: "Bearer {{ token }}" }

actions:
  # Make this user's account and sign in. `run.id` is new for each run.
  login:
    - post: /signup
      json: { name: "{{ run.id }}-{{ user.id }}", password: a-test-password }
      save: { token: $.token }

  # Only if a second device needs a token or a name of its own.
  # add_device:
  #   - { post: /sessions, json: { name: "{{ run.id }}-{{ user.id }}", password: a-test-password }, save: { token: $.token } }

  # Open the live connection, and wait until it is ready.
  connect:
    - { connect: /live, fail_on: { type: error } }
    - expect: { type: hello }

  # Save the new room's id as `room`. Its maker is a member.
  create_room:
    - { post: /rooms, json: { name: "{{ args.name }}" }, save: { room: $.id } }

  # Both must wait until the server has done it. Joining must be harmless for a member.
  join:
    - post: /rooms/{{ args.room }}/join
  leave:
    - post: /rooms/{{ args.room }}/leave

  # Subscribe if your server needs that, and then listen on the room's id.
  listen:
    - { listen: "{{ args.room }}", match: { type: message }, at: $.text }

  # Save the message's id as `message`, if you have `like`.
  post:
    - { post: "/rooms/{{ args.room }}/messages", json: { text: "{{ args.text }}" }, save: { message: $.id } }

  # Fetch the latest messages.
  history:
    - { get: "/rooms/{{ args.room }}/messages?limit={{ args.count }}", audit: history }

  # `args.options` is a list of texts. Save as `poll` whatever the next two need.
  create_poll:
    - { post: "/rooms/{{ args.room }}/polls", json: { options: "{{ args.options }}" }, save: { poll: $.id } }
  # `args.choice` counts from 0.
  vote:
    - { post: "/polls/{{ args.poll }}/votes", json: { option: "{{ args.choice }}" } }
  # `at` is where a frame has that option's number of votes, or the list of its voters.
  watch_poll:
    - { watch: "{{ args.counter }}", match: { type: poll }, at: "$.votes[{{ args.choice }}]" }

  # These two also get `args.room`.
  like:
    - post: /messages/{{ args.message }}/likes
  watch_likes:
    - { watch: "{{ args.counter }}", match: { type: likes, message: "{{ args.message }}" }, at: $.count }

  mark_read:
    - post: /rooms/{{ args.room }}/read
  # Save two lists in the same order. A room that is left out has no unread messages.
  unread:
    - { get: /unread, save: { unread_rooms: "$.rooms[*].id", unread_counts: "$.rooms[*].unread" } }
