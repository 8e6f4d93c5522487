# The bundled chat service: chatstorm serve chat --port 8080 --set users=20000
target: http://127.0.0.1:8080
params: { count_at: $.likes.length }
headers: { X-User: "{{ user.id }}" }
actions:
  login: []
  connect:
    - { connect: /ws, fail_on: { type: error }, may_close: "{{ args.may_close | default(false) }}" }
    - expect: { type: hello }
  create_room:
    - { post: /rooms, json: { name: "{{ args.name }}" }, save: { room: $.id } }
  join:
    - put: /rooms/{{ args.room }}/membership
  leave:
    - delete: /rooms/{{ args.room }}/membership
  listen:
    - listen: "{{ args.room }}"
  post:
    - { post: "/rooms/{{ args.room }}/messages", json: { text: "{{ args.text }}" }, save: { message: $.id } }
  history:
    - { get: "/rooms/{{ args.room }}/messages?limit={{ args.count }}", audit: history }
  create_poll:
    - post: /rooms/{{ args.room }}/polls
      json: { question: Where shall we have lunch?, options: "{{ args.options }}" }
      save: { poll: $.id }
  vote:
    - send: { type: vote, poll: "{{ args.poll }}", choice: "{{ args.choice }}" }
  watch_poll:
    - { watch: "{{ args.counter }}", match: { type: poll }, at: "$.counts[{{ args.choice }}]" }
  like:
    - send: { type: like, message: "{{ args.message }}" }
  watch_likes:
    - { watch: "{{ args.counter }}", match: { type: likes }, at: "{{ count_at }}", from: "{{ args.from | default(0) }}" }
  mark_read:
    - post: /rooms/{{ args.room }}/read
  unread:
    - { get: /badges, save: { unread_rooms: $.rooms, unread_counts: $.counts } }
